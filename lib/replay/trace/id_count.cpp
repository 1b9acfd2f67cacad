#include "replay/trace/id_count.h"

#include <algorithm>

namespace mlog {

int64_t IdCount::next(uint32_t thread) {
  if (!passed_over_.empty()) {
    passed_over_.erase(passed_over_.begin(), passed_over_.lower_bound(last_ - kLost));
    const auto late = std::ranges::find_if(passed_over_, [thread](const auto& id) { return id.second != thread; });
    if (late != passed_over_.end()) return passed_over_.extract(late).key();
  }
  ++last_;
  if (traded_.empty()) return last_;
  const auto traded = traded_.extract(last_);
  if (traded.empty()) return last_;
  return traded.mapped();
}

void IdCount::run_ahead(int64_t counted, int64_t real, uint32_t thread) {
  if (thread == 0) {
    traded_[real] = counted;
    return;
  }
  passed_over_[counted] = thread;
  while (++last_ < real) passed_over_[last_] = thread;
}

void IdCount::restart_at(int64_t id) {
  last_ = id;
  traded_.clear();
  passed_over_.clear();
}

}  // namespace mlog

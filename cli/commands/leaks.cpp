#include <algorithm>

#include "commands/commands.h"
#include "leaks/words.h"
#include "session/session.h"
#include "shared_options.h"
#include "summary/worst.h"

namespace mlog {
namespace {

class LeaksCommand final : public QueryCommand {
 public:
  CommandInfo info() const override {
    return {"leaks",
            "[FILE]",
            "what is piling up",
            "Lists the kernels whose buffers outlive their steps, and judges each: growing, stable (weights, caches) "
            "or undecided. It also says whether the process's other RAM grows, and why. "
            "Frees at exit do not hide a leak, and a log that is cut off does not invent one.",
            {{"Is anything growing?", "memlog leaks run.pb"},
             {"What step 42 left behind, buffer by buffer", "memlog leaks --step 42 --buffers < run.pb"}}};
  }

  int run() override {
    const SessionPtr session =
        Session::open_process_with_most(log_.open(path_), {.filters = filters_, .needs_peaks = false}, largest_leak_of);
    session->selection().need_each_step();
    format_.print(leaks_answer(*session, rows_, buffers_));
    return kExitOk;
  }

 private:
  void declare_own(Options& options) override {
    options.flag("--buffers", buffers_, "List single buffers, with id, step, shape and later name");
  }

  bool buffers_ = false;
};

}  // namespace

std::unique_ptr<Command> make_leaks_command() { return std::make_unique<LeaksCommand>(); }

}  // namespace mlog

#include "replay/steps/step_limit.h"

#include <algorithm>

#include "replay/agent/job_code.h"
#include "replay/steps/loop_choice.h"

namespace mlog {
namespace {

// A loop that may be one over layers is taken for the steps only once it is longer than models are deep.
constexpr int64_t kIterationsOfUnclearLoop = 200;

}  // namespace

class StepLimit::Counter {
 public:
  Counter(Names& names, int64_t limit, bool by_markers) : code_(names), limit_(limit), by_markers_(by_markers) {}

  void add(const Record& record) {
    if (record.kind == (by_markers_ ? RecordKind::kStepBoundary : RecordKind::kStep)) {
      ++announced_;
      if (announced_ > limit_) done_ = {limit_};
    } else if (record.kind == RecordKind::kOpBegin) {
      const JobCode::Site site = code_.site(record.op_site);
      loops_.on_op(site.loop, site.traits, progress_);
    } else if (record.kind == RecordKind::kTraceAllocation || record.kind == RecordKind::kTensorAllocation) {
      // A buffer with both counts twice, which hardly changes how loops compare.
      progress_.work = {progress_.work.allocations + 1,
                        std::min(progress_.work.bytes + record.requested_bytes, kMaxBytes)};
    }
  }

  void add(const AgentFact& fact) {
    if (const auto* site = std::get_if<fact::OpSite>(&fact)) code_.define(*site);
    if (const auto* graph = std::get_if<fact::Graph>(&fact)) code_.define(*graph);
    if (const auto* loop = std::get_if<fact::Loop>(&fact)) loops_.define(*loop);
    if (const auto* end = std::get_if<fact::EndOfData>(&fact)) loops_.cancel_iteration(end->loop);
    if (const auto* iteration = std::get_if<fact::Iteration>(&fact)) begin(*iteration);
  }

  const std::optional<StepsDone>& done() const { return done_; }
  bool is_full() const { return done_.has_value(); }
  bool has_steps() const { return announced_ > 0 || is_in_clear_loop_; }

 private:
  void begin(const fact::Iteration& iteration) {
    const LoopRecord* loop = loops_.begin_iteration(iteration, progress_);
    if (loop == nullptr || by_markers_ || announced_ > 0) return;
    const std::optional<ChosenLoop> chosen = choose_loop(loops_.records());
    if (!chosen || std::ranges::count(chosen->parts, loop) == 0) return;
    is_in_clear_loop_ = chosen->is_clear;
    const int64_t wanted = chosen->is_clear ? limit_ : std::max(limit_, kIterationsOfUnclearLoop);
    if (chosen->iterations() > wanted) done_ = {chosen->iterations() - 1, chosen->loop().source};
  }

  JobCode code_;
  LoopTracker loops_;
  Progress progress_;
  int64_t limit_;
  bool by_markers_;
  int64_t announced_ = 0;
  bool is_in_clear_loop_ = false;
  std::optional<StepsDone> done_;
};

StepLimit::StepLimit(int64_t steps, bool by_markers) : steps_(steps), by_markers_(by_markers) { switch_to(1); }
StepLimit::~StepLimit() = default;

void StepLimit::switch_to(uint32_t process) {
  std::unique_ptr<Counter>& counter = processes_[process];
  if (!counter) counter = std::make_unique<Counter>(names_, steps_, by_markers_);
  current_ = counter.get();
}

size_t StepLimit::admit(std::span<const Record> records) {
  for (size_t i = 0; i < records.size(); ++i) {
    if (is_over_ || current_->is_full()) return i;
    current_->add(records[i]);
    if (current_->is_full()) {
      see_if_over();
      return i;
    }
  }
  return records.size();
}

bool StepLimit::admit(const Notice& notice) {
  if (is_over_) return false;
  if (const auto* next = std::get_if<ProcessSwitch>(&notice)) {
    switch_to(next->process);
    return true;
  }
  if (current_->is_full()) return false;
  if (const auto* fact = std::get_if<AgentFact>(&notice)) current_->add(*fact);
  if (current_->is_full()) see_if_over();
  return !current_->is_full();
}

// A process without steps, as a parameter server is, would never get there.
void StepLimit::see_if_over() {
  if (!reached_) reached_ = current_->done();
  is_over_ = std::ranges::all_of(
      processes_, [](const auto& process) { return process.second->is_full() || !process.second->has_steps(); });
}

}  // namespace mlog

#include "record/step_limit.h"

#include <algorithm>
#include <array>
#include <utility>

#include "memlog.pb.h"
#include "replay/replay.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// In a job that may yet train, a loop that does not is no reason to stop. But the job must end if it never gets there.
int64_t fewest_steps_to_stop_at(Certainty certainty) {
  constexpr int64_t kMoreThanLayersOrAnEvaluation = 1000;
  constexpr int64_t kMoreThanADatasetsExamples = 100'000;
  if (certainty == Certainty::kSure) return 0;
  return certainty == Certainty::kProvisional ? kMoreThanLayersOrAnEvaluation : kMoreThanADatasetsExamples;
}

// A record or a fact at which a step may begin.
struct Beginning {
  SpanKind kind;
  uint64_t series = 0;  // Tells apart the loops, and the calls with different first kernels.
  int64_t step_id = 0;
};

// The number of the step that begins there, if one does. It is the last thing that `steps` have seen.
std::optional<int64_t> step_at(const Beginning& beginning, const Steps& steps) {
  if (steps.list.empty() || steps.certainty == Certainty::kMayBeInput) return std::nullopt;
  const Span& last = steps.spans[steps.list.back().span];
  if (last.kind != beginning.kind) return std::nullopt;
  const bool has_id = beginning.kind == SpanKind::kSession || beginning.kind == SpanKind::kCall;
  if (has_id ? last.step_id == beginning.step_id : last.first == steps.end_time) return std::ssize(steps.list);
  // A call is known for the loop's only when it is half over. The recording is to end before it, so its first kernel
  // has to do.
  const Span& newest = steps.spans.back();
  const auto began_alike = [&](const Step& step) { return steps.spans[step.span].first_kernel == newest.first_kernel; };
  if (steps.source != StepSource::kMainLoop || newest.step_id != beginning.step_id ||
      std::ranges::none_of(steps.list, began_alike)) {
    return std::nullopt;
  }
  return std::ssize(steps.list) + 1;
}

}  // namespace

// A snapshot at every beginning would take quadratic time. So none is taken until there have been more beginnings
// than the limit, and each then tells how many more of its own series can be passed over.
class StepLimit::Process {
 public:
  Process(int64_t limit, bool by_markers) : limit_(limit), by_markers_(by_markers) { recent_ids_.fill(kUnknownStepId); }

  size_t admit(std::span<const Record> records) {
    size_t replayed = 0;
    for (size_t i = 0; i < records.size(); ++i) {
      const std::optional<Beginning> beginning = beginning_at(records[i]);
      if (!beginning || !count_and_see_if_due(*beginning)) continue;
      replay_.on_records(records.subspan(replayed, i + 1 - replayed));
      replayed = i + 1;
      look_at(*beginning);
      if (done_) return i;
    }
    replay_.on_records(records.subspan(replayed));
    return records.size();
  }

  void add(const Notice& notice) {
    const auto* fact = std::get_if<AgentFact>(&notice);
    // The others have no bearing on the steps, and a failure may be huge.
    if (fact != nullptr || std::holds_alternative<XlaPlan>(notice)) replay_.on_notice(notice);
    if (fact == nullptr) return;
    const ::memlog::Record& message = *fact->message;
    if (message.has_halt()) finish_at(steps_so_far(), 0);
    if (!message.has_iteration()) return;
    const Beginning beginning{SpanKind::kIteration, message.iteration().loop()};
    if (count_and_see_if_due(beginning) || message.iteration().waits()) look_at(beginning);
  }

  int64_t steps_left() const { return done_ ? -1 : steps_left_; }
  const std::optional<StepsDone>& done() const { return done_; }
  int64_t snapshots_taken() const { return snapshots_taken_; }

  bool has_steps() {
    if (has_steps_) return true;
    const Steps steps = steps_so_far();
    has_steps_ =
        by_markers_ ? steps.source == StepSource::kMarkers : !steps.list.empty() && steps.certainty == Certainty::kSure;
    return has_steps_;
  }

 private:
  struct Series {
    int64_t length = 0;
    int64_t passed_over = 0;  // Up to this length.
    int64_t last_step = 0;    // That a snapshot found to begin in it.
    int looks_in_vain = 0;    // Since then.
  };

  std::optional<Beginning> beginning_at(const Record& record) {
    if (record.kind == RecordKind::kStepBoundary) return Beginning{SpanKind::kMarker};
    const bool is_kernels = record.kind == RecordKind::kTensorAllocation || record.kind == RecordKind::kTensorOutput ||
                            record.kind == RecordKind::kRawAllocation || record.kind == RecordKind::kKernelBegin;
    const int64_t id = record.step_id;
    if ((!is_kernels && record.kind != RecordKind::kStep) || is_special_step_id(id)) return std::nullopt;
    const bool is_known = std::exchange(recent_ids_.at(IntegerHash()(id) % recent_ids_.size()), id) == id;
    if (is_known && is_kernels) return std::nullopt;
    if (is_function_call_id(id)) return Beginning{SpanKind::kCall, fingerprint_of(record.name), id};
    return Beginning{SpanKind::kSession, 0, id};
  }

  bool count_and_see_if_due(const Beginning& beginning) {
    if (by_markers_ && beginning.kind != SpanKind::kMarker) return false;
    Series& series = series_[{beginning.kind, beginning.series}];
    ++series.length;
    // Steps run on from one loop to the next, so the iterations of all count together.
    const int64_t count = beginning.kind == SpanKind::kIteration ? ++iterations_ : series.length;
    return count > limit_ && series.length > series.passed_over;
  }

  void finish_at(const Steps& steps, int64_t unwanted) {
    const Phase* loop = steps.phases.main_loop();
    done_ = {std::ssize(steps.list) - unwanted, loop == nullptr ? "" : loop->source};
  }

  void look_at(const Beginning& beginning) {
    const Steps steps = steps_so_far();
    const std::optional<int64_t> step = step_at(beginning, steps);
    const bool is_sure = steps.certainty == Certainty::kSure;
    const int64_t wanted = std::max(limit_, fewest_steps_to_stop_at(steps.certainty));
    if (step && *step > wanted) return finish_at(steps, std::ssize(steps.list) - (*step - 1));
    steps_left_ = is_sure ? std::max<int64_t>(0, limit_ - std::ssize(steps.list)) : limit_;
    // A series that is not the steps may yet become them. It gets a look each time that it has grown by an eighth.
    constexpr int64_t kLengthForEachSkipped = 8;
    constexpr int kMostLooksInVain = 8;
    Series& series = series_[{beginning.kind, beginning.series}];
    const bool has_advanced = step && std::exchange(series.last_step, *step) != *step;
    series.looks_in_vain = has_advanced ? 0 : series.looks_in_vain + 1;
    const int64_t steps_left = wanted - step.value_or(std::ssize(steps.list));
    int64_t skipped = series.length / kLengthForEachSkipped;
    if (step && is_sure && has_advanced) {
      skipped = steps_left;
    } else if (series.looks_in_vain <= kMostLooksInVain) {
      skipped = std::min(skipped, steps_left);
    }
    series.passed_over = series.length + skipped;
  }

  Steps steps_so_far() {
    ++snapshots_taken_;
    return std::move(replay_.snapshot().front().steps);
  }

  int64_t limit_;
  bool by_markers_;
  Replay replay_{{}, std::make_shared<Names>()};
  std::map<std::pair<SpanKind, uint64_t>, Series> series_;
  int64_t iterations_ = 0;
  int64_t steps_left_ = limit_;  // As of the latest look.
  // A newer step id takes an older one's place. One that is taken for new again only costs a look.
  std::array<int64_t, 1024> recent_ids_{};
  int64_t snapshots_taken_ = 0;
  bool has_steps_ = false;
  std::optional<StepsDone> done_;
};

StepLimit::StepLimit(int64_t steps, bool by_markers) : steps_(steps), by_markers_(by_markers) { switch_to(1); }
StepLimit::~StepLimit() = default;

void StepLimit::switch_to(uint32_t process) {
  std::unique_ptr<Process>& known = processes_[process];
  if (!known) known = std::make_unique<Process>(steps_, by_markers_);
  current_ = known.get();
}

size_t StepLimit::admit(std::span<const Record> records) {
  if (is_over_ || current_->done()) return 0;
  const size_t admitted = current_->admit(records);
  if (current_->done()) see_if_over();
  return admitted;
}

bool StepLimit::admit(const Notice& notice) {
  if (is_over_) return false;
  if (const auto* next = std::get_if<ProcessSwitch>(&notice)) {
    switch_to(next->process);
    return true;
  }
  if (current_->done()) return false;
  current_->add(notice);
  if (current_->done()) see_if_over();
  return !current_->done();
}

int64_t StepLimit::steps_left(uint32_t process) const {
  if (is_over_) return -1;
  const auto known = processes_.find(process);
  return known == processes_.end() ? steps_ : known->second->steps_left();
}

int64_t StepLimit::snapshots_taken() const {
  int64_t sum = 0;
  for (const auto& [number, process] : processes_) sum += process->snapshots_taken();
  return sum;
}

// A process without steps, as a parameter server is, would never get there.
void StepLimit::see_if_over() {
  if (!reached_) reached_ = current_->done();
  is_over_ = std::ranges::all_of(
      processes_, [](const auto& process) { return process.second->done() || !process.second->has_steps(); });
}

}  // namespace mlog

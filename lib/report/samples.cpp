#include "report/samples.h"

#include <algorithm>
#include <numeric>

#include "model/account.h"
#include "peak/peak.h"

namespace mlog {
namespace {

// From a step's first record until just before the next step's, or until the end of the run.
TimeWindow own_stretch_of(const Steps& steps, StepIndex step) {
  const Time first = steps.window_of(step).first;
  if (step + 1 == steps.list.size()) return {first, steps.end_time};
  return {first, steps.window_of(step + 1).first - 1};
}

// Sorting them out takes a look at every sample, so it waits until there are about as many buffers.
constexpr size_t kMostEndedBuffers = 1 << 16;

void add_sample(SampledWindow& sampled, const Moment& moment, Bytes folded) {
  std::vector<LevelSample>& samples = sampled.samples;
  // An allocation may end the buffer that had its id or its address, at the same time.
  if (samples.back().time == moment.time) {
    samples.back().bytes = moment.live_bytes + folded;
    samples.back().folded = folded;
    return;
  }
  samples.push_back({moment.time, samples.back().changes + 1, moment.live_bytes + folded, folded});
  if (samples.size() <= std::max(sampled.most + 1, 2 * sampled.cells.size())) return;
  // The newest may yet change.
  const LevelSample newest = samples.back();
  samples.pop_back();
  thin_samples(samples, sampled.cells);
  samples.push_back(newest);
  sampled.is_thinned = true;
}

class SampleTracer final : public BufferObserver {
 public:
  explicit SampleTracer(std::vector<SampledAllocator> allocators);

  void on_allocate(const Buffer& buffer, const Moment& moment) override { sample(buffer.allocator, moment); }
  void on_free(const Buffer& buffer, const Moment& moment) override { end(buffer, moment); }
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& /*survivor*/, const Moment& moment) override {
    end(freed, moment);
  }

  void on_folded_level(AllocatorId allocator, Bytes highest, const Moment& moment) override;
  // `lifetimes` are of the pass that it followed, and have the buffers that were never freed.
  std::vector<SampledAllocator> finish(const Lifetimes& lifetimes);

 private:
  struct Trace {
    SampledAllocator sampled;
    Bytes level = 0;
    std::vector<size_t> waiting{};  // The windows that have not begun, the earliest last.
    std::vector<size_t> open{};
    std::vector<Buffer> ended{};  // Not yet known to be live at a sample that stays.

    void begin_windows(Time now);
    void sort_out_ended();
  };

  Trace* trace_of(AllocatorId allocator);
  void sample(AllocatorId allocator, const Moment& moment, std::optional<Bytes> folded = std::nullopt);
  void end(const Buffer& buffer, const Moment& moment);

  std::vector<Trace> traces_;
};

SampleTracer::SampleTracer(std::vector<SampledAllocator> allocators) {
  for (SampledAllocator& allocator : allocators) {
    Trace& trace = traces_.emplace_back(Trace{std::move(allocator)});
    const std::vector<SampledWindow>& windows = trace.sampled.windows;
    trace.waiting.resize(windows.size());
    std::iota(trace.waiting.begin(), trace.waiting.end(), 0);
    std::ranges::sort(trace.waiting, std::greater(), [&](size_t i) { return windows[i].window.first; });
  }
}

void SampleTracer::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  // A name holds for the buffer's whole life, and a size only from now on.
  if (before.bytes == after.bytes) return;
  Buffer old = before;
  old.freed = moment.time;
  old.superseded = true;
  end(old, moment);
}

void SampleTracer::on_folded_level(AllocatorId allocator, Bytes highest, const Moment& moment) {
  sample(allocator, moment, std::max<Bytes>(highest - moment.live_bytes, 0));
}

SampleTracer::Trace* SampleTracer::trace_of(AllocatorId allocator) {
  const auto trace = std::ranges::find(traces_, allocator, [](const Trace& each) { return each.sampled.allocator; });
  if (trace == traces_.end()) return nullptr;
  return &*trace;
}

// In folded steps, the level is known only at the moments that come with their `folded` bytes.
void SampleTracer::sample(AllocatorId allocator, const Moment& moment, std::optional<Bytes> folded) {
  Trace* trace = trace_of(allocator);
  if (trace == nullptr) return;
  std::vector<SampledWindow>& windows = trace->sampled.windows;
  trace->begin_windows(moment.time);
  std::erase_if(trace->open, [&](size_t i) { return windows[i].window.last < moment.time; });
  for (const size_t i : trace->open) {
    if (!moment.is_folded || folded) add_sample(windows[i], moment, folded.value_or(0));
  }
  trace->level = moment.live_bytes;
}

void SampleTracer::end(const Buffer& buffer, const Moment& moment) {
  Trace* trace = trace_of(buffer.allocator);
  if (trace == nullptr) return;
  sample(buffer.allocator, moment);
  trace->ended.push_back(buffer);
  if (trace->ended.size() == kMostEndedBuffers) trace->sort_out_ended();
}

std::vector<SampledAllocator> SampleTracer::finish(const Lifetimes& lifetimes) {
  for (const Buffer& buffer : lifetimes.buffers) {
    Trace* trace = trace_of(buffer.allocator);
    if (trace != nullptr && buffer.freed == kNever) trace->sampled.buffers.push_back(buffer);
  }
  std::vector<SampledAllocator> allocators;
  for (Trace& trace : traces_) {
    trace.begin_windows(kNever);
    for (SampledWindow& sampled : trace.sampled.windows) {
      if (sampled.is_thinned) thin_samples(sampled.samples, sampled.cells);
    }
    trace.sort_out_ended();
    allocators.push_back(std::move(trace.sampled));
  }
  return allocators;
}

DetailedStep& detailed_step_of(std::vector<DetailedStep>& detailed_steps, const Steps& steps,
                               std::optional<StepIndex> step) {
  const auto known = std::ranges::find(detailed_steps, step, &DetailedStep::step);
  if (known != detailed_steps.end()) return *known;
  TimeWindow window{1, kNever};
  if (step) {
    window = steps.window_of(*step);
  } else if (!steps.list.empty()) {
    window.last = steps.window_of(0).first - 1;
  }
  window.last = std::min(window.last, steps.end_time);
  return detailed_steps.emplace_back(DetailedStep{step, window});
}

// The one whose allocated bytes are the median. The first step warms up and the last has the exit, so neither counts.
std::optional<StepIndex> typical_step(const Steps& steps, const Account& account, std::optional<StepIndex> other_than) {
  const std::vector<SpanFigures> figures = figures_by_step(steps, account);
  std::vector<std::pair<Bytes, StepIndex>> ranked;
  for (StepIndex step = 1; step + 1 < figures.size(); ++step) {
    if (step != other_than && steps.has_every_event(step)) ranked.emplace_back(figures[step].allocated, step);
  }
  if (ranked.empty()) return std::nullopt;
  std::ranges::sort(ranked);
  return ranked[ranked.size() / 2].second;
}

constexpr size_t kMostAllocators = 6;
// Three for each pixel, so that a zoom shows more. The smaller allocators are seldom looked at.
constexpr size_t kCellsOfFirstAllocator = 3000;
constexpr size_t kCellsOfOtherAllocators = 600;
// The page has room for no more of either.
constexpr size_t kMostChosenSteps = 50;
constexpr size_t kMostEventsOfStep = 50'000;
constexpr size_t kCellsOfHugeStep = 8000;

// At each sample of the whole run, every variable is matched with a buffer.
size_t affordable_cells(size_t wanted, size_t variables) {
  constexpr size_t kMatchesInAll = 1'500'000;
  constexpr size_t kLeastCells = 200;
  return std::clamp(kMatchesInAll / std::max<size_t>(variables, 1), kLeastCells, wanted);
}

std::optional<SpanIndex> span_of_first_failure(const Run& run, AllocatorId allocator) {
  for (const LoggedFailure& logged : run.failures) {
    if (failed_on(logged, allocator, run)) return logged.span;
  }
  return std::nullopt;
}

}  // namespace

Cells even_cells(TimeWindow window, size_t count) {
  const Time length = std::max<Time>(window.last - window.first + 1, 1);
  const Time cell_count = std::clamp<Time>(static_cast<Time>(count), 1, length);
  Cells cells;
  for (Time cell = 0; cell < cell_count; ++cell) cells.push_back(window.first + cell * length / cell_count);
  return cells;
}

Cells cells_of_run(const Steps& steps, size_t count) {
  if (steps.list.empty()) return even_cells({1, steps.end_time}, count);
  // Steps of equal widths are what is shown first, and get the most.
  const size_t by_events = count / 4;
  const size_t by_steps = std::max<size_t>(count - by_events, 1);
  Cells cells = even_cells({1, steps.end_time}, by_events);
  const size_t stride = (steps.list.size() + by_steps - 1) / by_steps;
  for (StepIndex step = 0; step < steps.list.size(); step += stride) {
    const Cells own = even_cells(own_stretch_of(steps, step), by_steps / steps.list.size());
    cells.insert(cells.end(), own.begin(), own.end());
  }
  std::ranges::sort(cells);
  cells.erase(std::unique(cells.begin(), cells.end()), cells.end());
  return cells;
}

void thin_samples(std::vector<LevelSample>& samples, const Cells& cells) {
  if (samples.empty()) return;
  const auto cell_of = [&](size_t i) { return std::ranges::upper_bound(cells, samples[i].time) - cells.begin(); };
  std::vector<LevelSample> kept{samples.front()};
  for (size_t next = 1; next < samples.size();) {
    const auto cell = cell_of(next);
    const Time cell_end = cell < std::ssize(cells) ? cells[static_cast<size_t>(cell)] : kNever;
    size_t highest = next;
    for (; next < samples.size() && samples[next].time < cell_end; ++next) {
      if (samples[next].bytes > samples[highest].bytes) highest = next;
    }
    kept.push_back(samples[highest]);
    const bool last_one_holds = next == samples.size() || cell_of(next) > cell + 1;
    if (last_one_holds && highest != next - 1) kept.push_back(samples[next - 1]);
  }
  samples = std::move(kept);
}

size_t highest_sample(const std::vector<LevelSample>& samples) {
  return static_cast<size_t>(std::ranges::max_element(samples, {}, &LevelSample::bytes) - samples.begin());
}

std::vector<Time> SampledAllocator::sample_times() const {
  std::vector<Time> times;
  for (const SampledWindow& sampled : windows) {
    const auto known = std::ssize(times);
    for (const LevelSample& sample : sampled.samples) times.push_back(sample.time);
    std::inplace_merge(times.begin(), times.begin() + known, times.end());
  }
  times.erase(std::unique(times.begin(), times.end()), times.end());
  return times;
}

void SampleTracer::Trace::begin_windows(Time now) {
  while (!waiting.empty() && sampled.windows[waiting.back()].window.first <= now) {
    SampledWindow& begun = sampled.windows[waiting.back()];
    begun.samples.push_back({begun.window.first - 1, 0, level});
    open.push_back(waiting.back());
    waiting.pop_back();
  }
}

void SampleTracer::Trace::sort_out_ended() {
  const std::vector<Time> times = sampled.sample_times();
  for (const Buffer& buffer : ended) {
    const auto first = std::ranges::lower_bound(times, buffer.counted_from);
    if (first != times.end() && buffer.live_at(*first)) sampled.buffers.push_back(buffer);
  }
  ended.clear();
}

std::vector<SampledAllocator> sample_again(const Session& session, std::vector<SampledAllocator> wanted) {
  if (wanted.empty()) return {};
  SampleTracer tracer(std::move(wanted));
  return tracer.finish(session.replay_again({&tracer}).lifetimes);
}

// A phase that has no steps of its own, as validation has not, is in the one before it.
std::vector<StepIndex> chosen_steps(const Steps& steps, const Selection& selection) {
  std::vector<StepIndex> chosen;
  for (SpanIndex span = 0; selection.limits_steps() && span < steps.spans.size(); ++span) {
    const std::optional<StepIndex> step = selection.has_span(span) ? steps.index_at(span) : std::nullopt;
    if (step && steps.has_every_event(*step) && (chosen.empty() || chosen.back() != *step)) chosen.push_back(*step);
  }
  return chosen;
}

std::vector<DetailedStep> choose_detailed_steps(const Steps& steps, const Account& account, const Selection& selection,
                                                std::optional<SpanIndex> failure, size_t most_chosen) {
  std::vector<StepIndex> chosen = chosen_steps(steps, selection);
  chosen.resize(std::min(chosen.size(), most_chosen));
  std::vector<DetailedStep> detailed_steps;
  if (!chosen.empty()) detailed_step_of(detailed_steps, steps, chosen.front());
  const std::optional<StepIndex> at_peak = peak_step(account, steps);
  detailed_step_of(detailed_steps, steps, at_peak).has_peak = true;
  if (failure) detailed_step_of(detailed_steps, steps, steps.index_at(*failure)).has_failure = true;
  for (const StepIndex step : chosen) detailed_step_of(detailed_steps, steps, step).is_chosen = true;
  if (!chosen.empty()) return detailed_steps;
  if (const std::optional<StepIndex> typical = typical_step(steps, account, at_peak)) {
    detailed_step_of(detailed_steps, steps, typical).is_typical = true;
  }
  return detailed_steps;
}

bool failed_on(const LoggedFailure& logged, AllocatorId allocator, const Run& run) {
  return logged.run == run.number && logged.failure.allocator == (*run.names)[allocator];
}

ReportPlan plan_report(const Run& run, const Selection& selection) {
  selection.need_some_events();
  ReportPlan plan{&run.steps};
  for (const AllocatorId allocator : selection.allocators()) {
    const Account& account = run.accounts[allocator];
    if (account.peak.bytes == 0 || plan.allocators.size() == kMostAllocators) continue;
    const size_t cells = plan.allocators.empty() ? kCellsOfFirstAllocator : kCellsOfOtherAllocators;
    plan.allocators.push_back({allocator, affordable_cells(cells, run.agent.variables.size()),
                               choose_detailed_steps(run.steps, account, selection,
                                                     span_of_first_failure(run, allocator), kMostChosenSteps)});
  }
  plan.chosen_steps = std::ssize(chosen_steps(run.steps, selection));
  return plan;
}

std::vector<SampledAllocator> ReportPlan::sampling() const {
  std::vector<SampledAllocator> all;
  for (const AllocatorPlan& plan : allocators) {
    std::vector<SampledWindow> windows{{{1, kNever}, plan.cells, cells_of_run(*steps, plan.cells)}};
    for (const DetailedStep& detailed_step : plan.detailed_steps) {
      windows.push_back({detailed_step.window, kMostEventsOfStep, even_cells(detailed_step.window, kCellsOfHugeStep)});
    }
    all.push_back({plan.allocator, std::move(windows)});
  }
  return all;
}

}  // namespace mlog

#include "report/samples.h"

#include <algorithm>
#include <numeric>

namespace mlog {

Cells even_cells(TimeWindow window, size_t count) {
  const Time length = std::max<Time>(window.last - window.first + 1, 1);
  const Time cell_count = std::clamp<Time>(static_cast<Time>(count), 1, length);
  Cells cells;
  for (Time cell = 0; cell < cell_count; ++cell) cells.push_back(window.first + cell * length / cell_count);
  return cells;
}

TimeWindow own_stretch_of(const Steps& steps, StepIndex step) {
  const Time first = steps.window_of(step).first;
  if (step + 1 == steps.list.size()) return {first, steps.end_time};
  return {first, steps.window_of(step + 1).first - 1};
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

namespace {

// Sorting them out takes a look at every sample, so it waits until there are about as many buffers.
constexpr size_t kMostEndedBuffers = 1 << 16;

void add_sample(SampledWindow& sampled, const Moment& moment) {
  std::vector<LevelSample>& samples = sampled.samples;
  // An allocation may end the buffer that had its id or its address, at the same time.
  if (samples.back().time == moment.time) {
    samples.back().bytes = moment.live_bytes;
    return;
  }
  samples.push_back({moment.time, samples.back().changes + 1, moment.live_bytes});
  if (samples.size() <= std::max(sampled.most + 1, 2 * sampled.cells.size())) return;
  // The newest may yet change.
  const LevelSample newest = samples.back();
  samples.pop_back();
  thin_samples(samples, sampled.cells);
  samples.push_back(newest);
  sampled.is_thinned = true;
}

}  // namespace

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

SampleTracer::Trace* SampleTracer::trace_of(AllocatorId allocator) {
  const auto trace = std::ranges::find(traces_, allocator, [](const Trace& each) { return each.sampled.allocator; });
  if (trace == traces_.end()) return nullptr;
  return &*trace;
}

void SampleTracer::sample(AllocatorId allocator, const Moment& moment) {
  Trace* trace = trace_of(allocator);
  if (trace == nullptr) return;
  std::vector<SampledWindow>& windows = trace->sampled.windows;
  trace->begin_windows(moment.time);
  std::erase_if(trace->open, [&](size_t i) { return windows[i].window.last < moment.time; });
  for (const size_t i : trace->open) add_sample(windows[i], moment);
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

}  // namespace mlog

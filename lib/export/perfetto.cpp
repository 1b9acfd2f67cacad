#include "export/perfetto.h"

#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "render/json.h"
#include "view/subject.h"

namespace mlog {

PerfettoWriter::PerfettoWriter(const Run& run, const Selection& selection, Bytes min_bytes, Output& output)
    : run_(run),
      selection_(selection),
      min_bytes_(min_bytes),
      output_(output),
      live_(run.accounts.size()),
      step_clocks_(run.steps.list.size()) {
  for (StepIndex step = 0; step < step_clocks_.size(); ++step) {
    const TimeWindow window = step_window(run, step);
    coming_edges_.push_back({window.first, &step_clocks_[step].first});
    coming_edges_.push_back({window.last == kNever ? kNever : window.last + 1, &step_clocks_[step].second});
  }
  std::ranges::sort(coming_edges_, std::greater(), &StepEdge::time);
  output_ << R"({"displayTimeUnit": "ms", "traceEvents": [)";
  write_event(R"("ph": "M", "name": "process_name", "args": {"name": "TensorFlow memory"})");
}

void PerfettoWriter::on_allocate(const Buffer& buffer, const Moment& moment) {
  advance(buffer, moment);
  write_lifetime(buffer, true);
}

void PerfettoWriter::on_free(const Buffer& buffer, const Moment& moment) {
  advance(buffer, moment);
  write_lifetime(buffer, false);
}

void PerfettoWriter::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  on_free(before, moment);
  write_lifetime(after, true);
}

// Each change gets a microsecond of its own, or a viewer would drop a brief peak. Without timestamps that is the clock.
void PerfettoWriter::advance(const Buffer& buffer, const Moment& moment) {
  const int64_t micros = std::clamp<int64_t>(moment.time_micros, 0, INT64_MAX / 2);
  if (first_micros_ == 0) first_micros_ = micros;
  clock_ = std::max(clock_ + 1, micros - first_micros_);
  for (; !coming_edges_.empty() && coming_edges_.back().time <= moment.time; coming_edges_.pop_back())
    *coming_edges_.back().clock = clock_;

  const bool was_in_window = std::exchange(in_window_, selection_.window().contains(moment.time));
  if (in_window_ && !was_in_window && selection_.limits_steps()) {
    for (const AllocatorId allocator : selection_.allocators()) write_counter(allocator);
    ++clock_;
  }
  live_[index(buffer.allocator)] = moment.live_bytes;
  if (in_window_ && selection_.has_allocator(buffer.allocator)) write_counter(buffer.allocator);
}

void PerfettoWriter::write_counter(AllocatorId allocator) {
  if (!run_.account(allocator).has_buffers) return;
  write_event(fmt::format(R"("ph": "C", "ts": {}, "name": {}, "args": {{"bytes": {}}})", clock_,
                          json_string((*run_.names)[allocator]), live_[index(allocator)]));
}

// Lifetimes overlap, so they are async pairs.
void PerfettoWriter::write_lifetime(const Buffer& buffer, bool begins) {
  if (buffer.bytes < min_bytes_ || !selection_.has_allocator(buffer.allocator) ||
      !selection_.has_kernel(buffer.kernel) || !selection_.has_span(buffer.owner))
    return;
  const Names& names = *run_.names;
  std::string fields = fmt::format(R"("ph": "{}", "ts": {}, "cat": "buffer", "id": "{:#x}", "name": {})",
                                   begins ? 'b' : 'e', clock_, buffer.born, json_string(names[buffer.kernel]));
  if (begins) {
    fields += fmt::format(R"(, "args": {{"bytes": {}, "allocator": {}, "tensor": {}}})", buffer.bytes,
                          json_string(names[buffer.allocator]), json_scalar(tensor_value(names, &buffer)));
  }
  write_event(fields);
}

// Slices on one thread must nest, so a step that overlaps another takes a lane of its own.
void PerfettoWriter::write_steps() {
  using Lane = std::pair<int64_t, size_t>;  // When it is free again, and its number.
  std::priority_queue<Lane, std::vector<Lane>, std::greater<>> lanes;
  for (StepIndex step = 0; step < step_clocks_.size(); ++step) {
    if (!selection_.has_step(step)) continue;
    const auto [begin, end] = step_clocks_[step];
    size_t lane = lanes.size() + 1;
    if (!lanes.empty() && lanes.top().first <= begin) {
      lane = lanes.top().second;
      lanes.pop();
    } else {
      write_event(R"("ph": "M", "name": "thread_name", "args": {"name": "steps"})", lane);
    }
    lanes.emplace(end, lane);
    write_event(fmt::format(R"("ph": "X", "ts": {}, "dur": {}, "cat": "step", "name": "step {}")", begin, end - begin,
                            run_.steps.list[step].number),
                lane);
  }
}

void PerfettoWriter::write_event(const std::string& fields, size_t thread) {
  output_ << (std::exchange(first_event_, false) ? "\n{" : ",\n{") << fields
          << fmt::format(R"(, "pid": 1, "tid": {}}})", thread);
}

void PerfettoWriter::finish() {
  ++clock_;
  for (const StepEdge& edge : coming_edges_) *edge.clock = clock_;
  for (const Buffer& buffer : run_.buffers) {
    if (buffer.freed == kNever) write_lifetime(buffer, false);
  }
  write_steps();
  output_ << "\n]}\n";
}

}  // namespace mlog

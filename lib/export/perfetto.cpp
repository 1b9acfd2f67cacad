#include <fmt/format.h>

#include <algorithm>
#include <queue>

#include "answer/labels.h"
#include "export/export.h"
#include "render/document.h"

namespace mlog {
namespace {

// Writes Chrome's trace JSON during a second pass: a counter an allocator, steps as slices, and buffer lifetimes.
class PerfettoWriter final : public BufferObserver {
 public:
  // All but the output are from the first pass.
  PerfettoWriter(const Names& names, const Steps& steps, const Accounts& accounts, const Selection& selection,
                 Bytes min_bytes, Output& output);

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override;
  void on_folded_level(AllocatorId allocator, Bytes highest, const Moment& moment) override {
    advance({.allocator = allocator},
            {moment.time, moment.span, moment.last_possible_step, moment.time_micros, highest});
    live_[allocator.index] = moment.live_bytes;
  }
  // Ends the lifetimes of those `buffers` that were never freed.
  void finish(std::span<const Buffer> buffers);

 private:
  struct StepEdge {
    Time time;
    int64_t* clock;  // Where its timestamp goes.
  };

  void advance(const Buffer& buffer, const Moment& moment);
  void write_counter(AllocatorId allocator);
  bool is_shown(const Buffer& buffer) const;
  std::string lifetime_fields(const Buffer& buffer, char phase) const;
  void begin_lifetime(const Buffer& buffer);
  void end_lifetime(const Buffer& buffer);
  void write_steps();
  void write_event(const std::string& fields, size_t thread = 1);

  const Names& names_;
  const Steps& steps_;
  const Accounts& accounts_;
  const Selection& selection_;
  Bytes min_bytes_;
  Output& output_;
  bool first_event_ = true;
  bool in_window_ = false;
  int64_t first_micros_ = 0;
  int64_t clock_ = 0;
  std::vector<Bytes> live_;                               // By allocator.
  std::vector<std::pair<int64_t, int64_t>> step_clocks_;  // When each step began and ended.
  std::vector<StepEdge> coming_edges_;                    // Latest first.
};

PerfettoWriter::PerfettoWriter(const Names& names, const Steps& steps, const Accounts& accounts,
                               const Selection& selection, Bytes min_bytes, Output& output)
    : names_(names),
      steps_(steps),
      accounts_(accounts),
      selection_(selection),
      min_bytes_(min_bytes),
      output_(output),
      live_(accounts.all.size()),
      step_clocks_(steps.list.size()) {
  for (StepIndex step = 0; step < step_clocks_.size(); ++step) {
    const TimeWindow window = steps.window_of(step);
    coming_edges_.push_back({window.first, &step_clocks_[step].first});
    Time after = window.last;
    if (after != kNever) ++after;
    coming_edges_.push_back({after, &step_clocks_[step].second});
  }
  std::ranges::sort(coming_edges_, std::greater(), &StepEdge::time);
  output_ << R"({"displayTimeUnit": "ms", "traceEvents": [)";
  write_event(R"("ph": "M", "name": "process_name", "args": {"name": "TensorFlow memory"})");
}

void PerfettoWriter::on_allocate(const Buffer& buffer, const Moment& moment) {
  advance(buffer, moment);
  begin_lifetime(buffer);
}

void PerfettoWriter::on_free(const Buffer& buffer, const Moment& moment) {
  advance(buffer, moment);
  end_lifetime(buffer);
}

void PerfettoWriter::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  advance(after, moment);
  // A slice cannot change its name, but a new size is not worth a second one.
  if (before.kernel == after.kernel && is_shown(before) == is_shown(after)) return;
  end_lifetime(before);
  begin_lifetime(after);
}

void PerfettoWriter::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) {
  on_free(freed, moment);
  begin_lifetime(survivor);
}

// Each change gets a microsecond of its own, or a viewer would drop a brief peak. Without timestamps that is the clock.
void PerfettoWriter::advance(const Buffer& buffer, const Moment& moment) {
  const int64_t micros = std::clamp<int64_t>(moment.time_micros, 0, INT64_MAX / 2);
  if (first_micros_ == 0) first_micros_ = micros;
  clock_ = std::max(clock_ + 1, micros - first_micros_);
  while (!coming_edges_.empty() && coming_edges_.back().time <= moment.time) {
    *coming_edges_.back().clock = clock_;
    coming_edges_.pop_back();
  }

  const bool was_in_window = in_window_;
  in_window_ = selection_.has_time(moment.time);
  if (in_window_ && !was_in_window && selection_.limits_steps()) {
    for (const AllocatorId allocator : selection_.allocators()) write_counter(allocator);
    ++clock_;
  }
  live_[buffer.allocator.index] = moment.live_bytes;
  if (in_window_ && !moment.is_folded && selection_.has_allocator(buffer.allocator)) write_counter(buffer.allocator);
}

void PerfettoWriter::write_counter(AllocatorId allocator) {
  if (!accounts_[allocator].has_buffers) return;
  write_event(fmt::format(R"("ph": "C", "ts": {}, "name": {}, "args": {{"bytes": {}}})", clock_,
                          json_string(names_[allocator]), live_[allocator.index]));
}

bool PerfettoWriter::is_shown(const Buffer& buffer) const {
  return buffer.bytes >= min_bytes_ && selection_.has_allocator(buffer.allocator) && selection_.has_kernel_of(buffer) &&
         selection_.has_span(buffer.owner);
}

// Lifetimes overlap, so they are async pairs.
std::string PerfettoWriter::lifetime_fields(const Buffer& buffer, char phase) const {
  return fmt::format(R"("ph": "{}", "ts": {}, "cat": "buffer", "id": "{:#x}", "name": {})", phase, clock_, buffer.born,
                     json_string(names_[buffer.kernel]));
}

void PerfettoWriter::begin_lifetime(const Buffer& buffer) {
  if (!is_shown(buffer)) return;
  write_event(fmt::format(R"({}, "args": {{"bytes": {}, "allocator": {}, "tensor": {}}})", lifetime_fields(buffer, 'b'),
                          buffer.bytes, json_string(names_[buffer.allocator]),
                          json_scalar(tensor_value(names_, &buffer))));
}

void PerfettoWriter::end_lifetime(const Buffer& buffer) {
  if (is_shown(buffer)) write_event(lifetime_fields(buffer, 'e'));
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
                            steps_.list[step].number),
                lane);
  }
}

void PerfettoWriter::write_event(const std::string& fields, size_t thread) {
  if (!first_event_) output_ << ",";
  first_event_ = false;
  output_ << "\n{" << fields << fmt::format(R"(, "pid": 1, "tid": {}}})", thread);
}

void PerfettoWriter::finish(std::span<const Buffer> buffers) {
  ++clock_;
  for (const StepEdge& edge : coming_edges_) *edge.clock = clock_;
  for (const Buffer& buffer : buffers) {
    if (buffer.freed == kNever) end_lifetime(buffer);
  }
  write_steps();
  output_ << "\n]}\n";
}

}  // namespace

void write_perfetto(const Session& session, Bytes min_bytes, Output& output) {
  const Run& run = session.run();
  PerfettoWriter writer(*run.names, run.steps, run.accounts, session.selection(), min_bytes, output);
  session.replay_again({&writer});
  writer.finish(run.lifetimes.buffers);
}

}  // namespace mlog

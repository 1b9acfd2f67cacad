#pragma once

#include <vector>

#include "analyze/selection.h"
#include "write/output.h"

namespace mlog {

// Writes Chrome's trace JSON during a second pass: a counter an allocator, steps as slices, and buffer lifetimes.
class PerfettoWriter final : public BufferObserver {
 public:
  // `run` and `selection` are from the first pass.
  PerfettoWriter(const Run& run, const Selection& selection, Bytes min_bytes, Output& output);

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void finish();

 private:
  struct StepEdge {
    Time time;
    int64_t* clock;  // Where its timestamp goes.
  };

  void advance(const Buffer& buffer, const Moment& moment);
  void write_counter(AllocatorId allocator);
  void write_lifetime(const Buffer& buffer, bool begins);
  void write_steps();
  void write_event(const std::string& fields, size_t thread = 1);

  const Run& run_;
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

}  // namespace mlog

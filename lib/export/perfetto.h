#pragma once

#include <span>
#include <vector>

#include "io/output.h"
#include "model/buffer.h"
#include "session/selection.h"

namespace mlog {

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

}  // namespace mlog

#pragma once

#include "model/buffer.h"
#include "render/writers.h"
#include "session/selection.h"
#include "session/session.h"

namespace mlog {

// Writes each allocation and free as a second pass over the log meets it.
class TimelineWriter final : public BufferObserver {
 public:
  struct Limits {
    Bytes min_bytes = 0;
    size_t events = 0;  // 0: all.
  };

  // `log` and `selection` are from the first pass.
  TimelineWriter(const ReplayedLog& log, const Selection& selection, Limits limits, OutputFormat format,
                 const Screen& screen, Output& output);

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override {
    on_amend(freed, survivor, moment);
  }
  void finish() { rows_.finish(); }

 private:
  struct Change {
    std::string_view event;
    Bytes bytes;
    SpanIndex span;
    bool is_correction = false;
  };

  void add(const Change& change, const Buffer& buffer, const Moment& moment);

  const Names& names_;
  const Steps& steps_;
  const Selection& selection_;
  Limits limits_;
  RowStream rows_;
  size_t written_ = 0;
};

}  // namespace mlog

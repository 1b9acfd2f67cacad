#pragma once

#include "render/row_stream.h"
#include "view/subject.h"

namespace mlog {

// Writes each allocation and free as a second pass over the log meets it.
class TimelineWriter final : public BufferObserver {
 public:
  struct Limits {
    Bytes min_bytes = 0;
    std::optional<size_t> events;
  };

  // `run` and `selection` are from the first pass.
  TimelineWriter(const Run& run, const Selection& selection, Limits limits, RowStream& rows)
      : run_(run), selection_(selection), limits_(limits), rows_(rows) {}

  static std::vector<RowStream::StreamColumn> columns(const Run& run);

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;

 private:
  void add(bool allocation, const Buffer& buffer, SpanIndex span, Bytes live_bytes);

  const Run& run_;
  const Selection& selection_;
  Limits limits_;
  RowStream& rows_;
  size_t written_ = 0;
};

}  // namespace mlog

#pragma once

#include "model/notice.h"
#include "model/record.h"

namespace mlog {

// Takes a log's content in order. Calls may come from different threads, but never two at once.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void on_records(std::span<const Record> records) = 0;
  virtual void on_notice(Notice notice) = 0;

  void on_record(const Record& record) { on_records({&record, 1}); }
};

}  // namespace mlog

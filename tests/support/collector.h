#pragma once

#include <vector>

#include "model/notice.h"

namespace mlog {

// Keeps a log's notices.
class Collector final : public RecordSink {
 public:
  void on_records(std::span<const Record> /*records*/) override {}
  void on_notice(Notice notice) override { notices.push_back(std::move(notice)); }

  std::vector<Notice> notices;
};

}  // namespace mlog

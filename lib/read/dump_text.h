// The text that the BFC allocator prints when a request fails, in every layout since TensorFlow 0.8.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "read/record_sink.h"

namespace mlog {

// A quick test that lets through every line that DumpParser uses.
bool may_belong_to_dump(std::string_view line);

// Lines are known by their message alone, since a paste may be quoted, indented or lack any part.
class DumpParser {
 public:
  DumpParser(std::string process, RecordSink& sink) : process_(std::move(process)), sink_(sink) {}

  void add_line(std::string_view line, int64_t number);
  void deliver_if_complete();
  void finish();

 private:
  // A dump's parts in printing order. A line of an earlier part begins a new dump.
  enum class Part : uint8_t { kHeader, kTitle, kBins, kChunks, kSizeClasses, kPool, kStats, kPicture };

  bool read_chunk(std::string_view line);
  bool read_header(std::string_view line);
  bool read_summary(std::string_view line);
  bool read_statistic(std::string_view line);
  bool read_failed_tensor(std::string_view line);
  Failure& enter(Part part);
  void set_aside_header_unless(std::string_view allocator);
  void begin_dump_of(std::string_view allocator);
  void deliver();

  std::string process_;
  RecordSink& sink_;
  int64_t line_ = 0;
  std::optional<Failure> failure_;
  Part part_ = Part::kHeader;
  bool region_begins_ = false;
  bool delivered_any_ = false;
  bool after_stats_heading_ = false;
  std::vector<Failure> waiting_;  // Headers whose dump is still to come.
  std::vector<FailedTensor> held_errors_;
  // Of the last failure, to know the line that repeats it when retries are off.
  std::string last_allocator_;
  std::optional<Figure> last_request_;
};

}  // namespace mlog

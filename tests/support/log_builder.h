#pragma once

#include <string>
#include <string_view>

#include "leaks/leaks.h"
#include "replay/replay.h"

namespace mlog {

// Writes small text logs in TensorFlow's words.
class LogBuilder {
 public:
  LogBuilder& on(std::string allocator);
  // Announced by a step record if positive.
  LogBuilder& step(int64_t id);
  LogBuilder& in_step(int64_t id);

  LogBuilder& allocate(std::string_view kernel, int64_t id, Bytes bytes, uint64_t address = 0);
  LogBuilder& output(std::string_view kernel, int64_t id, Bytes bytes, uint64_t address = 0);
  LogBuilder& free(int64_t id);
  LogBuilder& raw_allocate(std::string_view operation, int64_t id, Bytes bytes);
  LogBuilder& raw_free(std::string_view operation, int64_t id, bool deferred = false);
  // A message from the BFC allocator.
  LogBuilder& bfc(std::string_view message);
  LogBuilder& line(std::string_view text);
  // A line of the agent's, in protobuf's text format.
  LogBuilder& fact(std::string_view text);
  // The lines that follow have this thread id.
  LogBuilder& in_thread(int id);

  const std::string& text() const { return text_; }
  Run replay(const ReplayOptions& options = {}) const;

 private:
  std::string logger() const;
  LogBuilder& record(std::string_view type, const std::string& fields);
  LogBuilder& tensor(std::string_view type, std::string_view kernel, int64_t id, Bytes bytes, uint64_t address);

  std::string allocator_ = "cpu";
  int64_t step_ = 1;
  int thread_ = 0;
  std::string text_;
};

// Of a file in testdata/, decompressed.
std::string first_bytes_of(const std::string& name, size_t size);

// Both are of the allocator with the highest peak.
const Account& top_account(const Run& run);
Bytes peak_bytes(const Run& run);
Leaks all_leaks(const Run& run);
// The count of one warning; 0 if the run lacks it.
int64_t warned(const Run& run, Anomaly anomaly);

}  // namespace mlog

// The rare things that a log says beside its records, and the sink that takes both. memlog.proto explains each.
#pragma once

#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/sizes.h"
#include "base/variant.h"
#include "model/failure.h"
#include "model/ids.h"
#include "model/record.h"
#include "model/warning.h"

namespace memlog {
class Record;
}

namespace mlog {

struct CaptureStart {
  std::vector<std::string> command;
};

struct CaptureEnd {
  int exit_code = 0;
  int signal = 0;
  int64_t stopped_after_steps = 0;
  int64_t lost_workers = 0;
  Bytes peak_rss = 0;

  int shell_status() const {
    if (signal == 0) return exit_code;
    return 128 + (signal & 127);
  }
  // By someone else, and perhaps behind a shell.
  bool is_sigkill() const { return shell_status() == 128 + SIGKILL && stopped_after_steps == 0; }
};

struct ProcessEnd {
  std::optional<int> exit_code;  // Absent: it was killed.
  bool by_sigkill = false;       // As far as is known.
};

struct ProcessSwitch {
  uint32_t process = 1;
};

struct Capture {
  CaptureStart start;
  std::optional<CaptureEnd> end{};

  // The job ended by itself, well or not, and the recording goes on to that point.
  bool finished() const { return end && end->signal == 0; }
};

// How a program that XLA compiled uses its block of temporaries. memlog.proto explains each field, under XlaBlock.

struct XlaValue {
  std::string op_name{};
  std::string used_by{};
  std::string opcode{};
  Dtype dtype{};
  std::optional<std::vector<int64_t>> shape{};
  Bytes bytes = 0;
  uint32_t made_at = 0;
  uint32_t freed_at = 0;
  Bytes borrowed_bytes = 0;
  std::string source{};
  std::string layer{};
  size_t frame = 0;  // In a dump: the innermost of those that led to it. They count from 1.
};

// A dump has these, and a recording only each value's line.
struct XlaFrame {
  size_t file = 0;
  int line = 0;
  size_t caller = 0;
};

struct XlaPlan {
  std::string module;
  Bytes bytes = 0;
  bool shares_size = false;
  std::vector<XlaValue> values{};
  bool is_from_cache = false;
  std::vector<std::string> files{};
  std::vector<XlaFrame> frames{};
};

// What the agent reports from inside a job, other than each op's begin and end. It is the message as it was read, so
// that a new kind of fact needs nothing here. Its numbers are unchecked. To read it, include memlog.pb.h.
struct AgentFact {
  std::shared_ptr<const ::memlog::Record> message;
};

struct AllocatorLimit {
  std::string allocator;
  Bytes bytes = 0;
};

// A record of a kind newer than this program, kept whole so that `convert` loses nothing.
struct UnknownRecord {
  std::string bytes;
};

using AnyNotice = std::variant<Defect, Failure, RaisedError, MemoryWarning, CaptureStart, CaptureEnd, ProcessSwitch,
                               AgentFact, XlaPlan, AllocatorLimit, UnknownRecord>;
extern template struct CompiledOnce<AnyNotice>;
using Notice = CompiledOnce<AnyNotice>;

// Takes a log's content in order. Calls may come from different threads, but never two at once.
class RecordSink {
 public:
  virtual ~RecordSink() = default;
  virtual void on_records(std::span<const Record> records) = 0;
  virtual void on_notice(Notice notice) = 0;

  void on_record(const Record& record) { on_records({&record, 1}); }
};

}  // namespace mlog

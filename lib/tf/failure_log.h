// One failure is told of several times: in a dump, in an error, and again as the error is passed up. The parsers only
// report each message. This joins them, and sets aside those that the job survived.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "model/failure.h"
#include "model/notice.h"
#include "model/record.h"

namespace mlog {

// The allocator says "this is not a failure" only this many times in a process.
constexpr int64_t kMostReassurances = 10;
// While an error travels up to Python, other threads still allocate, but not this much.
constexpr int64_t kAllocationsOfAJobThatGoesOn = 100;

// With its trace on, the allocator prints its whole dump also when it refuses scratch memory that a kernel can do
// without. This tells those dumps from the failures, by what follows each.
class RefusalJudge {
 public:
  void on_records(const RecordCounts& counts);
  void note_times(std::span<const Record> records);
  // Where records are left out, the time until the next is no wait.
  void forget_times();
  // Dumps count from 0.
  void on_dump();
  void on_reassurance();
  void note_trace() { is_traced_ = true; }

  // Of a dump that no error follows.
  bool is_refusal(size_t dump, bool job_failed) const;
  bool was_reassured(size_t dump) const { return dumps_[dump].reassured; }
  size_t dump_count() const { return dumps_.size(); }

 private:
  struct Dump {
    int64_t allocations_before = 0;
    bool reassured = false;
    bool past_reassurances = false;
    bool has_waited = false;
  };

  void give_reassurance_to_last_dump();

  std::vector<Dump> dumps_;
  int64_t reassurances_ = 0;
  bool reassurance_waits_ = false;  // For its dump, which a reader delivers only once it has seen what follows.
  int64_t allocations_ = 0;         // Counted only after the first dump.
  bool is_traced_ = false;
  int64_t last_traced_at_ = 0;  // In microseconds.
  bool follows_dump_ = false;   // No line of the trace has come since the last.
};

// Whose code a line of a log, or a file in a traceback, comes from.
Framework framework_in_line(std::string_view line);

// Not a library's, nor Python's own, nor a copy that AutoGraph has rewritten.
bool is_users_file(std::string_view path);

// The allocator rounds a request up.
bool are_same_request(const Figure& one, const Figure& other);

// What the error says was asked for: to the byte, if its tensor's shape and dtype tell.
std::optional<Figure> request_in(const RaisedError& error);

// While an error travels up to Python, no more lines than this are printed, apart from a dump and memory records.
constexpr int64_t kLinesOfOneFailure = 1000;

// Makes failures of the dumps, errors and warnings in a log, and at its end sets aside those that were none.
class FailureLog {
 public:
  struct Settled {
    std::vector<LoggedFailure> failures;
    Shortages shortages;
  };

  void on_records(std::span<const Record> records);
  // For those that a folded recording has left out.
  void on_records(const RecordCounts& counts);
  // These two return whether they tell of a new failure.
  bool add(Failure dump);
  bool add(const RaisedError& error);
  void add(const MemoryWarning& warning);
  void add(const AllocatorLimit& limit);
  void begin_job();

  // They keep their positions until settle().
  std::vector<LoggedFailure>& candidates() { return candidates_; }
  bool is_empty() const { return candidates_.empty() && shortages_.empty(); }
  std::optional<Bytes> limit_of(const std::string& allocator) const;

  // `exit_status` is a shell's, if the log has the job's end.
  Settled settle(bool is_traced, std::optional<int> exit_status);

 private:
  // How far the log has come.
  struct Progress {
    int64_t job = 0;
    // These two are counted only after the first candidate.
    int64_t records = 0;
    int64_t allocations = 0;
  };
  struct Standing {
    std::optional<size_t> dump;  // Its number with the RefusalJudge.
    Progress last_told{};
    int64_t last_line = 0;
    bool is_far_from_last = false;  // From the candidate before it.
  };

  void count(const RecordCounts& counts);
  LoggedFailure& begin_failure(Failure failure, std::optional<size_t> dump);
  bool is_dump_of_last_error(const Failure& dump) const;
  bool add_doubtful(const RaisedError& error);
  std::optional<Bytes> limit_of_device(const std::string& allocator) const;
  bool job_went_on_after(size_t candidate) const;
  bool is_over(size_t candidate, const RaisedError& error) const;
  std::vector<size_t> real_candidates(bool job_failed);
  std::vector<LoggedFailure> without_echoes(std::span<const size_t> real);

  std::vector<LoggedFailure> candidates_;
  std::vector<Standing> standings_;
  RefusalJudge refusals_;
  Shortages shortages_;
  std::map<std::string, Shortages> warned_;  // By process.
  std::map<std::string, Bytes> limits_;      // By allocator.
  Progress now_;
};

}  // namespace mlog

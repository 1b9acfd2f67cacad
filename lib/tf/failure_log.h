// Makes failures of the dumps, errors and warnings in a log, and at its end sets aside those that the job survived.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/failure.h"
#include "model/notice.h"
#include "model/record.h"
#include "tf/refusal_judge.h"
#include "tf/same_failure.h"

namespace mlog {

int64_t count_memory_warnings(const Shortages& shortages);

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
  // The error that a recorded job's end amounts to, if any.
  std::optional<RaisedError> error_in(const CaptureEnd& end) const;
  // Throws FormatError if the candidates take too much memory.
  void check_size() const;

  // They keep their positions until settle().
  std::vector<LoggedFailure>& candidates() { return candidates_; }
  bool is_empty() const { return candidates_.empty() && shortages_.empty() && recent_warnings_.empty(); }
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
    bool is_echo = false;  // It is the same failure as the candidate before it, if that proves to be one.
    Bytes bytes = 0;       // That it takes to keep.
  };

  void count(const RecordCounts& counts);
  LoggedFailure& begin_failure(Failure failure, std::optional<size_t> dump);
  void note_size(size_t candidate);
  bool tells_of(size_t candidate, const FailureMark& later, int64_t line) const;
  void begin_with(const RaisedError& error);
  void add_to_known(size_t candidate, const RaisedError& error);
  bool add_certain(const RaisedError& error);
  bool add_doubtful(const RaisedError& error);
  std::optional<Bytes> limit_of_device(const std::string& allocator) const;
  bool job_went_on_after(size_t candidate) const;
  std::optional<MemoryWarning> withdraw_warning_of(const FailureMark& later, int64_t line);
  void count_warnings_but(size_t kept);
  Shortages warnings_of(const std::string& process) const;
  std::vector<size_t> real_candidates(bool job_failed);
  std::vector<LoggedFailure> without_echoes(std::span<const size_t> real);

  std::vector<LoggedFailure> candidates_;
  std::vector<Standing> standings_;
  RefusalJudge refusals_;
  std::deque<MemoryWarning> recent_warnings_;  // Not counted yet, since what follows may show what they were.
  Shortages shortages_;
  std::map<std::string, Shortages> warned_;  // By process.
  std::map<std::string, Bytes> limits_;      // By allocator.
  Progress now_;
  Bytes bytes_kept_ = 0;
  bool pool_has_just_grown_ = false;
};

}  // namespace mlog

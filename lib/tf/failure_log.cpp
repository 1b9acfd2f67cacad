#include "tf/failure_log.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "tf/allocators.h"
#include "tf/failure_limits.h"

namespace mlog {
namespace {

// Enough for the processes of one job that fail together. Looking at all would be quadratic.
constexpr size_t kRecentFailures = 64;
constexpr size_t kRecentWarnings = 16;
// A stream with a new label on each warning must not fill memory.
constexpr size_t kMostWarningProcesses = 1024;

bool is_doubtful(const LoggedFailure& logged) { return logged.error && logged.error->is_doubtful(); }

bool has_failed_op_of(const RaisedError& error, const LoggedFailure& logged) {
  if (!logged.error || error.op.empty() || logged.failure.op_name.empty()) return false;
  return logged.error->shape == error.shape && is_same_op(error.op, logged.failure.op_name);
}

void count_in(Shortages& shortages, const MemoryWarning& warning) {
  WarningTally& tally = shortages[warning.kind];
  tally.last_fall = warning.bytes < tally.last.bytes ? tally.last_fall + 1 : 1;
  tally.longest_fall = std::max(tally.longest_fall, tally.last_fall);
  tally.smallest = tally.count == 0 ? warning.bytes : std::min(tally.smallest, warning.bytes);
  ++tally.count;
  tally.largest = std::max(tally.largest, warning.bytes);
  tally.last = warning;
}

// Without a dump, the error is all that is known of a failure.
Failure failure_behind(const RaisedError& error) {
  Failure failure;
  failure.allocator = error.allocator;
  failure.process = error.process;
  failure.line = error.line;
  failure.from_text = true;
  return failure;
}

Bytes bytes_in_chunks(const Failure& dump) {
  Bytes bytes = 0;
  for (const Chunk& chunk : dump.chunks)
    bytes = std::min(bytes + std::clamp<Bytes>(chunk.size, 0, kMaxBytes), kMaxBytes);
  return bytes;
}

int64_t last_line_of(const Failure& dump) {
  return dump.line + std::ssize(dump.bins) + std::ssize(dump.chunks) + std::ssize(dump.size_classes);
}

}  // namespace

int64_t count_memory_warnings(const Shortages& shortages) {
  int64_t count = 0;
  for (const auto& [kind, tally] : shortages) count += is_of_memory(kind) ? tally.count : 0;
  return count;
}

void FailureLog::on_records(std::span<const Record> records) {
  RecordCounts counts;
  // Most logs have no failure, and must not pay for the counting.
  if (!candidates_.empty()) {
    for (const Record& record : records) counts.add(record);
    now_.records += std::ssize(records) - counts.memory_records - counts.trace_events;
  }
  refusals_.note_times(records);
  if (!records.empty()) pool_has_just_grown_ = records.back().kind == RecordKind::kTraceRegion;
  count(counts);
}

void FailureLog::on_records(const RecordCounts& counts) {
  refusals_.forget_times();
  count(counts);
}

void FailureLog::count(const RecordCounts& counts) {
  refusals_.on_records(counts);
  if (candidates_.empty()) return;
  now_.records += counts.memory_records + counts.trace_events;
  now_.allocations += counts.traced_allocations + counts.tensor_allocations;
}

LoggedFailure& FailureLog::begin_failure(Failure failure, std::optional<size_t> dump) {
  standings_.push_back({dump, now_, last_line_of(failure)});
  LoggedFailure& logged = candidates_.emplace_back(LoggedFailure{std::move(failure)});
  logged.number = std::ssize(candidates_);
  logged.limit_at_start = limit_of_device(logged.failure.allocator);
  // XLA's dump rounds the limit. A pool that was taken whole has it to the byte.
  const bool is_rounded = logged.failure.limit && logged.failure.limit->tolerance > 0;
  if (is_rounded && logged.limit_at_start == bytes_in_chunks(logged.failure))
    logged.failure.limit = Figure{*logged.limit_at_start};
  logged.warned = warnings_of(logged.failure.process);
  return logged;
}

void FailureLog::note_size(size_t candidate) {
  bytes_kept_ -= std::exchange(standings_[candidate].bytes, bytes_to_keep(candidates_[candidate]));
  bytes_kept_ += standings_[candidate].bytes;
}

void FailureLog::check_size() const { check_failure_bytes(bytes_kept_); }

void FailureLog::begin_job() {
  count_warnings_but(0);
  warned_.clear();
  ++now_.job;
}

// XLA's allocator aborts when it adds to a pool that the driver had cut short. Its last words may be lost.
std::optional<RaisedError> FailureLog::error_in(const CaptureEnd& end) const {
  const auto is_drivers = [](const LoggedFailure& logged) { return logged.has_error(ErrorKind::kDriver); };
  if (end.shell_status() != 128 + SIGABRT || !pool_has_just_grown_) return std::nullopt;
  if (!warnings_of("").contains(Shortage::kDriverRefused) && std::ranges::none_of(candidates_, is_drivers))
    return std::nullopt;
  return RaisedError{.kind = ErrorKind::kPoolAbort};
}

bool FailureLog::add(Failure dump) {
  refusals_.on_dump();
  // A healthy GPU job may print thousands of dumps, so those that are settled give their memory back.
  if (!candidates_.empty() && !candidates_.back().error && refusals_.is_refusal(refusals_.dump_count() - 2, false)) {
    candidates_.back().failure.chunks = std::vector<Chunk>();
    candidates_.back().live = std::vector<Buffer>();
    note_size(candidates_.size() - 1);
  }
  dump.chunks.shrink_to_fit();
  const bool is_new = candidates_.empty() || !tells_of(candidates_.size() - 1, mark_of(dump), dump.line);
  if (is_new) {
    begin_failure(std::move(dump), refusals_.dump_count() - 1);
  } else {
    standings_.back().dump = refusals_.dump_count() - 1;
    standings_.back().last_line = last_line_of(dump);
    candidates_.back().failure = std::move(dump);
  }
  note_size(candidates_.size() - 1);
  return is_new;
}

bool FailureLog::tells_of(size_t candidate, const FailureMark& later, int64_t line) const {
  const Standing& standing = standings_[candidate];
  return is_same_failure(mark_of(candidates_[candidate], standing.dump.has_value()), later,
                         {.lines = line - standing.last_line,
                          .has_records = standing.last_told.records != now_.records,
                          .job_went_on = job_went_on_after(candidate),
                          .is_other_job = standing.last_told.job != now_.job});
}

bool FailureLog::add(const RaisedError& error) {
  if (error.is_doubtful()) return add_doubtful(error);
  // Each of several GPUs may have warned of the request.
  RaisedError named = error;
  while (const std::optional<MemoryWarning> warning = withdraw_warning_of(mark_of(error), error.line)) {
    if (error.allocator.empty()) named.allocator = warning->allocator;
  }
  return add_certain(named);
}

bool FailureLog::add_certain(const RaisedError& error) {
  const size_t oldest = candidates_.size() - std::min(candidates_.size(), kRecentFailures);
  const FailureMark mark = mark_of(error);
  bool is_known = false;
  for (size_t i = candidates_.size(); i-- > oldest;) {
    LoggedFailure& logged = candidates_[i];
    // The exception's line is also that of the same op's earlier failures.
    if ((is_known && !has_failed_op_of(error, logged)) || !tells_of(i, mark, error.line)) continue;
    add_to_known(i, error);
    standings_[i].last_told = now_;
    is_known = true;
  }
  if (!is_known) begin_with(error);
  return !is_known;
}

bool FailureLog::add_doubtful(const RaisedError& error) {
  const bool is_echo = !candidates_.empty() && tells_of(candidates_.size() - 1, mark_of(error), error.line);
  // A dump alone may yet prove harmless, and so may a doubtful error of another kind.
  if (is_echo && candidates_.back().error) {
    const RaisedError& known = *candidates_.back().error;
    const bool repeats = known.kind == error.kind || (known.is_drivers() && error.is_drivers());
    // A paste may end after "Graph execution error", and have the traceback all the same.
    if (repeats || error.kind == ErrorKind::kUnknownWords) {
      add_to_known(candidates_.size() - 1, error);
      return false;
    }
  }
  begin_with(error);
  standings_.back().is_echo = is_echo;
  return true;
}

void FailureLog::begin_with(const RaisedError& error) {
  begin_failure(failure_behind(error), std::nullopt).error = error;
  note_size(candidates_.size() - 1);
}

void FailureLog::add_to_known(size_t candidate, const RaisedError& error) {
  LoggedFailure& logged = candidates_[candidate];
  Standing& standing = standings_[candidate];
  // Not all of it anew: a dump may be long, and its error may come very often.
  const Bytes before = bytes_to_keep(logged.error);
  add_to_failure(error, logged);
  const Bytes gain = bytes_to_keep(logged.error) - before;
  standing.bytes += gain;
  bytes_kept_ += gain;
  standing.last_line = std::max(standing.last_line, error.line);
}

std::optional<MemoryWarning> FailureLog::withdraw_warning_of(const FailureMark& later, int64_t line) {
  const auto same = std::find_if(recent_warnings_.rbegin(), recent_warnings_.rend(), [&](const MemoryWarning& each) {
    return is_same_failure(mark_of(each), later, {.lines = line - each.line});
  });
  if (same == recent_warnings_.rend()) return std::nullopt;
  std::optional<MemoryWarning> warning = std::move(*same);
  recent_warnings_.erase(std::prev(same.base()));
  return warning;
}

void FailureLog::count_warnings_but(size_t kept) {
  for (; recent_warnings_.size() > kept; recent_warnings_.pop_front()) {
    const MemoryWarning& warning = recent_warnings_.front();
    count_in(shortages_, warning);
    if (warned_.size() < kMostWarningProcesses) count_in(warned_[warning.process], warning);
  }
}

Shortages FailureLog::warnings_of(const std::string& process) const {
  Shortages shortages;
  if (const auto warned = warned_.find(process); warned != warned_.end()) shortages = warned->second;
  for (const MemoryWarning& warning : recent_warnings_) {
    if (warning.process == process) count_in(shortages, warning);
  }
  return shortages;
}

void FailureLog::add(const MemoryWarning& warning) {
  std::optional<MemoryWarning> first;
  if (warning.restates) first = withdraw_warning_of(mark_of(warning), warning.line);
  // The later words say what the memory was for, and the earlier ones may have the only size.
  MemoryWarning& kept = recent_warnings_.emplace_back(first.value_or(warning));
  kept.kind = warning.kind;
  kept.restates = warning.restates;
  count_warnings_but(kRecentWarnings);
  if (warning.kind == Shortage::kScratchRefused && !first) refusals_.on_reassurance();
  // People put the error first, and the compiler's warning under it.
  constexpr int64_t kLinesFromErrorToWarning = 4;
  if (warning.kind != Shortage::kOverBudget || candidates_.empty()) return;
  LoggedFailure& last = candidates_.back();
  if (!last.has_error(ErrorKind::kXla) || last.warned.contains(warning.kind)) return;
  if (warning.line <= last.failure.line + kLinesFromErrorToWarning) count_in(last.warned, warning);
}

void FailureLog::add(const AllocatorLimit& limit) {
  if (limit.bytes > 0 && is_valid_size(limit.bytes)) limits_[limit.allocator] = limit.bytes;
}

std::optional<Bytes> FailureLog::limit_of(const std::string& allocator) const {
  const auto told = limits_.find(allocator);
  if (told == limits_.end()) return std::nullopt;
  return told->second;
}

// An error that names no allocator is of one of the GPUs, and they are nearly always alike.
std::optional<Bytes> FailureLog::limit_of_device(const std::string& allocator) const {
  if (!allocator.empty()) return limit_of(pool_allocator_beside(allocator));
  constexpr size_t kMostDevices = 64;
  std::optional<Bytes> largest;
  if (limits_.size() > kMostDevices) return largest;
  for (const auto& [name, bytes] : limits_) {
    if (allocator_traits(name).on_device()) largest = std::max(largest.value_or(0), bytes);
  }
  return largest;
}

bool FailureLog::job_went_on_after(size_t candidate) const {
  const int64_t allocations = now_.allocations - standings_[candidate].last_told.allocations;
  const std::optional<RaisedError>& error = candidates_[candidate].error;
  if (error && error->is_kill()) return allocations > 0;
  return allocations >= kAllocationsOfAJobThatGoesOn;
}

// Counts the refusals among the others as warnings.
std::vector<size_t> FailureLog::real_candidates(bool job_failed) {
  std::vector<size_t> real;
  for (size_t i = 0; i < candidates_.size(); ++i) {
    if (is_doubtful(candidates_[i]) && (!job_failed || job_went_on_after(i))) continue;
    const std::optional<size_t> dump = standings_[i].dump;
    if (!dump || candidates_[i].error || !refusals_.is_refusal(*dump, job_failed)) {
      real.push_back(i);
    } else if (!refusals_.was_reassured(*dump)) {
      count_in(shortages_, {.bytes = candidates_[i].failure.request.value_or(Figure{}).bytes});
    }
  }
  return real;
}

// Leaves out the doubtful errors that other failures of their run account for.
std::vector<LoggedFailure> FailureLog::without_echoes(std::span<const size_t> real) {
  std::map<int64_t, bool> has_known_words;
  std::map<int64_t, bool> has_named_kill;
  for (const size_t candidate : real) {
    const LoggedFailure& logged = candidates_[candidate];
    if (!logged.has_error(ErrorKind::kUnknownWords)) has_known_words[logged.run] = true;
    if (logged.error && logged.error->is_kill_for_memory()) has_named_kill[logged.run] = true;
  }
  std::vector<LoggedFailure> kept;
  for (const size_t candidate : real) {
    LoggedFailure& logged = candidates_[candidate];
    const bool follows_failure = !kept.empty() && kept.back().run == logged.run && standings_[candidate].is_echo;
    if (logged.has_error(ErrorKind::kUnknownWords) && has_known_words[logged.run]) continue;
    if (logged.has_error(ErrorKind::kKilled) && has_named_kill[logged.run]) continue;
    if (follows_failure) continue;
    kept.push_back(std::move(logged));
    kept.back().number = std::ssize(kept);
  }
  return kept;
}

FailureLog::Settled FailureLog::settle(bool is_traced, std::optional<int> exit_status) {
  if (is_traced) refusals_.note_trace();
  count_warnings_but(0);
  std::vector<size_t> real = real_candidates(exit_status != 0);
  // A reader delivers the last failure of each process only at the end of the text, unless records follow.
  if (now_.records == 0) {
    std::ranges::stable_sort(real, {}, [&](size_t candidate) {
      return std::pair(standings_[candidate].last_told.job, candidates_[candidate].failure.line);
    });
  }
  return {without_echoes(real), shortages_};
}

}  // namespace mlog

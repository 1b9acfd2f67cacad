#include "tf/failure_log.h"

#include <algorithm>

#include "base/pattern.h"
#include "tf/allocators.h"
#include "tf/bfc.h"
#include "tf/dtype.h"
#include "tf/log_topics.h"

namespace mlog {
namespace {

bool equal_where_known(const std::string& one, const std::string& other) {
  return one == other || one.empty() || other.empty();
}

bool is_of_same_memory(const RaisedError& error, const LoggedFailure& logged) {
  const bool was_killed = logged.error && logged.error->is_kill();
  if (error.is_kill() || was_killed) return error.is_kill() && was_killed;
  // A program that did not compile never runs.
  if (error.is_on_tpu() && logged.error && logged.error->is_on_tpu() && logged.error->kind != error.kind) return false;
  const std::string& allocator = logged.failure.allocator;
  const bool was_on_host = logged.has_error(ErrorKind::kHostAllocation);
  if (error.kind == ErrorKind::kHostAllocation) return was_on_host || !allocator_traits(allocator).on_device();
  return !was_on_host && equal_where_known(allocator, error.allocator);
}

bool may_be_same_victim(const RaisedError& kill, const RaisedError& earlier) {
  return !kill.in_use || !earlier.in_use || kill.in_use->bytes == earlier.in_use->bytes;
}

void fill_in(std::string& text, const std::string& other) {
  if (text.empty()) text = other;
}

void fill_in(std::optional<Figure>& figure, const std::optional<Figure>& other) {
  if (other && (!figure || other->tolerance < figure->tolerance)) figure = other;
}

// The allocator names an op with the scopes of the calls around it. An eager op has only its type.
bool is_same_op(std::string_view one, std::string_view other) { return one.ends_with(other) || other.ends_with(one); }

// Whether nothing in the error contradicts the failure.
bool may_tell_of(const RaisedError& error, const LoggedFailure& logged) {
  if (!is_of_same_memory(error, logged)) return false;
  // The kernel and the scheduler have labels of their own.
  if (error.is_kill()) return logged.error && may_be_same_victim(error, *logged.error);
  if (!equal_where_known(logged.failure.process, error.process)) return false;
  const std::optional<Figure> request = request_in(error);
  if (logged.failure.request) return !request || are_same_request(*request, *logged.failure.request);
  if (!logged.error) return true;

  const RaisedError& earlier = *logged.error;
  if (error.shape && earlier.shape) return error.shape == earlier.shape;
  const std::optional<Figure> earlier_request = request_in(earlier);
  if (request && earlier_request) return are_same_request(*request, *earlier_request);
  if (error.needs.total && earlier.needs.total) return are_same_request(*error.needs.total, *earlier.needs.total);
  return is_same_op(error.op, earlier.op);
}

// Keeps whatever either says.
void add_error(const RaisedError& error, LoggedFailure& logged) {
  fill_in(logged.failure.allocator, error.allocator);
  if (!logged.error) {
    logged.error = error;
    return;
  }
  RaisedError& known = *logged.error;
  // Ops that fail together share a dump's size, but not a line.
  if (!is_same_op(error.op, known.op)) return;
  // The exception comes last, and knows best. Slurm's word, in turn, says which limit the kernel enforced.
  const bool is_vague = error.kind == ErrorKind::kUnknownWords && known.kind != ErrorKind::kUnknownWords;
  if (error.framework != Framework::kUnknown) known.framework = error.framework;
  if (!error.source.empty() && (!is_vague || known.source.empty())) known.source = error.source;
  if (error.kind == ErrorKind::kSlurmKill && known.kind != error.kind) {
    known.kind = error.kind;
    known.quote = error.quote;
    known.line = error.line;
  }
  // Of the kernel's several lines, the one with the size also names the process.
  if (error.kind == ErrorKind::kKernelKill && known.kind == error.kind && error.in_use && !known.in_use) {
    known.quote = error.quote;
    known.line = error.line;
  }
  if (error.kind == ErrorKind::kCopy && !known.shape) known.kind = error.kind;
  if (!is_vague) fill_in(known.quote, error.quote);
  fill_in(known.op, error.op);
  fill_in(known.program, error.program);
  fill_in(known.request, error.request);
  fill_in(known.limit, error.limit);
  fill_in(known.in_use, error.in_use);
  fill_in(known.free, error.free);
  fill_in(known.largest_free, error.largest_free);
  fill_in(known.needs.total, error.needs.total);
  fill_in(known.needs.arguments, error.needs.arguments);
  fill_in(known.needs.results, error.needs.results);
  fill_in(known.needs.temporaries, error.needs.temporaries);
  if (!known.shape) {
    known.shape = error.shape;
    known.dtype = error.dtype;
  }
  if (error.buffers.size() >= known.buffers.size()) known.buffers = error.buffers;
  known.says_fragmented = known.says_fragmented || error.says_fragmented;
  known.epochs_done = std::max(known.epochs_done, error.epochs_done);
}

// Enough for the processes of one job that fail together. Looking at all would be quadratic.
constexpr size_t kRecentFailures = 64;
// A stream with a new label on each warning must not fill memory.
constexpr size_t kMostWarningProcesses = 1024;

bool is_doubtful(const LoggedFailure& logged) { return logged.error && logged.error->is_doubtful(); }

void count_in(Shortages& shortages, const MemoryWarning& warning) {
  WarningTally& tally = shortages[warning.kind];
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

void RefusalJudge::on_records(const RecordCounts& counts) {
  if (reassurance_waits_) give_reassurance_to_last_dump();
  if (dumps_.empty()) return;
  allocations_ += counts.traced_allocations;
  if (allocations_ > 0) is_traced_ = true;
}

// JAX goes on after a failure, until the job asks for a result. Only the allocator's wait shows that it was one.
void RefusalJudge::note_times(std::span<const Record> records) {
  const auto is_traced = [](const Record& record) { return family_of(record.kind) == RecordFamily::kTrace; };
  if (follows_dump_) {
    const auto next = std::ranges::find_if(records, is_traced);
    follows_dump_ = next == records.end();
    if (!follows_dump_ && last_traced_at_ > 0 && next->time_micros > last_traced_at_)
      dumps_.back().has_waited = std::chrono::microseconds(next->time_micros - last_traced_at_) >= kWaitOfRealFailure;
  }
  // A line of the trace is followed by no more records than this that name its buffer.
  constexpr size_t kMostNamings = 3;
  for (const Record& record : records.last(std::min(records.size(), kMostNamings + 1))) {
    if (is_traced(record)) last_traced_at_ = record.time_micros;
  }
}

void RefusalJudge::forget_times() {
  follows_dump_ = false;
  last_traced_at_ = 0;
}

void RefusalJudge::on_dump() {
  follows_dump_ = true;
  dumps_.push_back({.allocations_before = allocations_,
                    .reassured = reassurance_waits_,
                    .past_reassurances = reassurances_ >= kMostReassurances});
  reassurance_waits_ = false;
}

void RefusalJudge::on_reassurance() {
  if (reassurance_waits_) give_reassurance_to_last_dump();
  ++reassurances_;
  reassurance_waits_ = true;
}

void RefusalJudge::give_reassurance_to_last_dump() {
  if (!dumps_.empty()) dumps_.back().reassured = true;
  reassurance_waits_ = false;
}

bool RefusalJudge::is_refusal(size_t dump, bool job_failed) const {
  const Dump& seen = dumps_[dump];
  if (!is_traced_) return false;
  if (seen.reassured) return true;
  if (!seen.past_reassurances || seen.has_waited) return false;
  const int64_t allocations_after = allocations_ - seen.allocations_before;
  if (job_failed && dump + 1 == dumps_.size()) return allocations_after >= kAllocationsOfAJobThatGoesOn;
  return allocations_after > 0;
}

// The two share XLA, and until 2023 JAX's build had it in a folder named after TensorFlow.
Framework framework_in_line(std::string_view line) {
  static const Pattern jax(
      R"(jaxlib|\bjax[./\\]|JaxRuntimeError|XlaRuntimeError|UnfilteredStackTrace|external/org_tensorflow)"
      R"(|\bp?jit[_(])");
  static const Pattern tensorflow(R"(tensorflow(_core)?[./\\]|local_(xla|tsl)|ResourceExhaustedError|\[Op:)");
  static const Pattern xla_by_itself(R"(external/(xla|tsl)/|pjrt_)");
  if (jax.found_in(line)) return Framework::kJax;
  if (tensorflow.found_in(line)) return Framework::kTensorFlow;
  if (xla_by_itself.found_in(line)) return Framework::kJax;
  return Framework::kUnknown;
}

bool is_users_file(std::string_view path) {
  static const Pattern library(
      R"((site|dist)-packages|(?i:[/\\]lib(64)?[/\\]python\d|(python\d*|conda\d?|envs\\[^\\]+)\\lib\\))"
      R"(|^<(frozen|string|embedded|decorator)|__autograph_generated_file|(^|[/\\])tmp\w{6,8}\.py)"
      R"(|tensorflow(_core)?[/\\]python[/\\]|jax[/\\]_src[/\\]|keras[/\\](src|engine|layers|backend))");
  return !path.empty() && !library.found_in(path);
}

bool are_same_request(const Figure& one, const Figure& other) {
  return one.lowest() - kChunkAlignment < other.highest() && other.lowest() - kChunkAlignment < one.highest();
}

std::optional<Figure> request_in(const RaisedError& error) {
  if (const std::optional<Bytes> bytes = tensor_bytes(error.shape, dtype_width(error.dtype))) return Figure{*bytes};
  return error.request;
}

void FailureLog::on_records(std::span<const Record> records) {
  RecordCounts counts;
  // Most logs have no failure, and must not pay for the counting.
  if (!candidates_.empty()) {
    for (const Record& record : records) counts.add(record);
    now_.records += std::ssize(records) - counts.memory_records - counts.trace_events;
  }
  refusals_.note_times(records);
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
  if (logged.failure.limit && logged.limit_at_start == bytes_in_chunks(logged.failure))
    fill_in(logged.failure.limit, Figure{*logged.limit_at_start});
  if (const auto warned = warned_.find(logged.failure.process); warned != warned_.end()) logged.warned = warned->second;
  return logged;
}

void FailureLog::begin_job() {
  warned_.clear();
  ++now_.job;
}

bool FailureLog::add(Failure dump) {
  refusals_.on_dump();
  // A healthy GPU job may print thousands of dumps, so those that are settled give their memory back.
  if (!candidates_.empty() && !candidates_.back().error && refusals_.is_refusal(refusals_.dump_count() - 2, false)) {
    candidates_.back().failure.chunks = std::vector<Chunk>();
    candidates_.back().live = std::vector<Buffer>();
  }
  if (!is_dump_of_last_error(dump)) {
    begin_failure(std::move(dump), refusals_.dump_count() - 1);
    return true;
  }
  standings_.back() = {refusals_.dump_count() - 1, now_, last_line_of(dump)};
  candidates_.back().failure = std::move(dump);
  return false;
}

// People paste the exception first, and what the allocator printed under it.
bool FailureLog::is_dump_of_last_error(const Failure& dump) const {
  if (candidates_.empty() || !dump.request) return false;
  const Standing& standing = standings_.back();
  if (standing.dump || standing.last_told.job != now_.job || standing.last_told.records != now_.records) return false;
  const std::optional<RaisedError>& error = candidates_.back().error;
  if (!error || !request_in(*error)) return false;
  // A copy of the whole dump would have all its chunks.
  Failure header;
  header.allocator = dump.allocator;
  header.process = dump.process;
  header.request = dump.request;
  return may_tell_of(*error, {std::move(header)});
}

bool FailureLog::add(const RaisedError& error) {
  if (error.is_doubtful()) return add_doubtful(error);
  const size_t oldest = candidates_.size() - std::min(candidates_.size(), kRecentFailures);
  bool is_known = false;
  for (size_t i = candidates_.size(); i-- > oldest;) {
    LoggedFailure& logged = candidates_[i];
    if (is_doubtful(logged) || !may_tell_of(error, logged) || is_over(i, error)) continue;
    // The exception's line is also that of the same op's earlier failures.
    const bool is_same_error = logged.error && logged.error->shape == error.shape && !error.op.empty() &&
                               !logged.failure.op_name.empty() && is_same_op(error.op, logged.failure.op_name);
    if (is_known && !is_same_error) continue;
    add_error(error, logged);
    standings_[i].last_told = now_;
    standings_[i].last_line = std::max(standings_[i].last_line, error.line);
    is_known = true;
  }
  if (!is_known) begin_failure(failure_behind(error), std::nullopt).error = error;
  return !is_known;
}

bool FailureLog::add_doubtful(const RaisedError& error) {
  if (!candidates_.empty() && candidates_.back().error && !job_went_on_after(candidates_.size() - 1)) {
    LoggedFailure& last = candidates_.back();
    const bool repeats = last.has_error(error.kind);
    // A paste may end after "Graph execution error", and have the traceback all the same.
    if (repeats || error.kind == ErrorKind::kUnknownWords) {
      add_error(error, last);
      // Of several such lines, the exception is the last.
      if (repeats && last.error) {
        last.error->quote = error.quote;
        last.error->line = error.line;
      }
      return false;
    }
  }
  const bool is_far = !candidates_.empty() && is_over(candidates_.size() - 1, error);
  begin_failure(failure_behind(error), std::nullopt).error = error;
  standings_.back().is_far_from_last = is_far;
  return true;
}

void FailureLog::add(const MemoryWarning& warning) {
  count_in(shortages_, warning);
  if (warned_.size() < kMostWarningProcesses) count_in(warned_[warning.process], warning);
  if (warning.kind == Shortage::kScratchRefused) refusals_.on_reassurance();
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

// Whether the candidate lies too far back for the error to be one more message about it.
bool FailureLog::is_over(size_t candidate, const RaisedError& error) const {
  const Standing& standing = standings_[candidate];
  if (standing.last_told.job != now_.job) return true;
  if (standing.last_told.records == now_.records) {
    return !request_in(error) && error.line - standing.last_line > kLinesOfOneFailure;
  }
  // Other ops run on until the exception is raised, and that is the first to name the op.
  const std::optional<RaisedError>& known = candidates_[candidate].error;
  return known && (known->is_kill() || !known->op.empty()) && job_went_on_after(candidate);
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
    const bool follows_failure =
        !kept.empty() && kept.back().run == logged.run && !standings_[candidate].is_far_from_last;
    if (logged.has_error(ErrorKind::kUnknownWords) && has_known_words[logged.run]) continue;
    if (logged.has_error(ErrorKind::kKilled) && has_named_kill[logged.run]) continue;
    if (is_doubtful(logged) && follows_failure) continue;
    kept.push_back(std::move(logged));
    kept.back().number = std::ssize(kept);
  }
  return kept;
}

FailureLog::Settled FailureLog::settle(bool is_traced, std::optional<int> exit_status) {
  if (is_traced) refusals_.note_trace();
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

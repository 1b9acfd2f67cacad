#include "tf/same_failure.h"

#include <algorithm>
#include <string>

#include "base/pattern.h"
#include "base/text.h"
#include "tf/allocators.h"
#include "tf/bfc.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

bool equal_where_known(std::string_view one, std::string_view other) {
  return one == other || one.empty() || other.empty();
}

bool have_same_request(const FailureMark& one, const FailureMark& other) {
  return one.request && other.request && are_same_request(*one.request, *other.request);
}

bool may_have_same_request(const FailureMark& one, const FailureMark& other) {
  return !one.request || !other.request || have_same_request(one, other);
}

// Whoever passes an error on puts words and a status of their own before it.
bool have_same_words(const RaisedError& one, const RaisedError& other) {
  static const Pattern passed_on(
      R"(^.*(RESOURCE_EXHAUSTED|INTERNAL|UNKNOWN|Internal|Resource exhausted|[a-z](Error|Exception)): )");
  const std::string first = passed_on.replace_all(one.quote, "");
  const std::string second = passed_on.replace_all(other.quote, "");
  return contains(first, second) || contains(second, first);
}

// What an error says that there was none of.
enum class Scarcity : uint8_t { kPool, kHost, kKill, kTpuProgram, kTpuBuffer, kCode, kSecondRegion };

Scarcity scarcity_of(const RaisedError& error) {
  if (error.is_kill()) return Scarcity::kKill;
  if (error.kind == ErrorKind::kHostAllocation) return Scarcity::kHost;
  if (error.kind == ErrorKind::kTpuCompiler) return Scarcity::kTpuProgram;
  if (error.kind == ErrorKind::kTpuBuffer) return Scarcity::kTpuBuffer;
  if (error.kind == ErrorKind::kCpuCompiler) return Scarcity::kCode;
  return error.kind == ErrorKind::kPoolAbort ? Scarcity::kSecondRegion : Scarcity::kPool;
}

bool is_of_same_memory(const FailureMark& earlier, const FailureMark& later) {
  const Scarcity first = earlier.error != nullptr ? scarcity_of(*earlier.error) : Scarcity::kPool;
  const Scarcity second = later.error != nullptr ? scarcity_of(*later.error) : Scarcity::kPool;
  if (first == second) return equal_where_known(earlier.allocator, later.allocator);
  if (first != Scarcity::kPool && second != Scarcity::kPool) return false;
  // Any pool may be on the host or on a TPU, and a message may not say so.
  const bool is_first_pool = first == Scarcity::kPool;
  const Scarcity other = is_first_pool ? second : first;
  if (other == Scarcity::kHost) return !allocator_traits((is_first_pool ? earlier : later).allocator).on_device();
  const bool is_tpus = other == Scarcity::kTpuProgram || other == Scarcity::kTpuBuffer;
  return is_tpus && equal_where_known(earlier.allocator, later.allocator);
}

// A doubtful error has no figures to go by, so it belongs to whatever has just failed. But a job that catches its
// errors goes on, and meets others.
bool is_in_wake_of(const FailureMark& earlier, const RaisedError& error, const MessageGap& gap) {
  if (earlier.warning != nullptr || gap.job_went_on) return false;
  if (!gap.has_records && gap.lines > kLinesOfOneFailure) return false;
  if (!error.is_drivers() || !error.follows_output) return true;
  return earlier.error != nullptr && earlier.error->is_drivers() && have_same_words(*earlier.error, error);
}

bool restates(const FailureMark& earlier, const FailureMark& later, const MessageGap& gap) {
  if (earlier.warning == nullptr || earlier.warning->restates || !later.warning->restates) return false;
  if (gap.lines > kLinesOfOneWarning) return false;
  const Shortage kind = later.warning->kind;
  // Without a pool, it is the driver that refuses a kernel its scratch memory.
  if (kind == Shortage::kScratchRefused && earlier.warning->kind == Shortage::kDriverRefused)
    return have_same_request(earlier, later);
  return earlier.warning->kind == kind && (kind == Shortage::kScratchRefused || may_have_same_request(earlier, later));
}

bool is_still_failing(const FailureMark& earlier, const FailureMark& later, const MessageGap& gap) {
  if (!gap.has_records) return later.request || gap.lines <= kLinesOfOneFailure;
  // Other ops run on until the exception is raised, and that is the first to name the op.
  const bool was_raised = earlier.error != nullptr && (earlier.error->is_kill() || !earlier.error->op.empty());
  return !was_raised || !gap.job_went_on;
}

bool is_error_of(const FailureMark& earlier, const FailureMark& later, const MessageGap& gap) {
  // XLA may say "this is not a failure" of a request that is fatal.
  if (earlier.warning != nullptr) {
    const bool is_near = gap.lines <= kLinesOfOneFailure;
    return earlier.warning->kind == Shortage::kScratchRefused && is_near && have_same_request(earlier, later);
  }
  if (!is_still_failing(earlier, later, gap)) return false;
  if (earlier.error == nullptr || (earlier.has_dump && earlier.request)) return may_have_same_request(earlier, later);
  const RaisedError& first = *earlier.error;
  const RaisedError& second = *later.error;
  if (second.is_kill()) return !first.in_use || !second.in_use || first.in_use->bytes == second.in_use->bytes;
  if (first.shape && second.shape) return first.shape == second.shape;
  if (earlier.request && later.request) return have_same_request(earlier, later);
  if (first.needs.total && second.needs.total) return are_same_request(*first.needs.total, *second.needs.total);
  return is_same_op(first.op, second.op);
}

void fill_in(std::string& text, const std::string& other) {
  if (text.empty()) text = other;
}

void fill_in(std::optional<Figure>& figure, const std::optional<Figure>& other) {
  if (other && (!figure || other->tolerance < figure->tolerance)) figure = other;
}

void fill_in(ProgramSizes& needs, const ProgramSizes& other) {
  for (const auto part : {&ProgramSizes::total, &ProgramSizes::arguments, &ProgramSizes::results,
                          &ProgramSizes::temporaries, &ProgramSizes::constants, &ProgramSizes::shared}) {
    fill_in(needs.*part, other.*part);
  }
}

// Whether the later error's kind and words take the place of the earlier's.
bool says_more(const RaisedError& error, const RaisedError& known) {
  if (error.kind == ErrorKind::kUnknownWords && known.kind != error.kind) return false;
  if (known.kind == ErrorKind::kAllocator) return true;
  // Slurm's word says which limit the kernel enforced. Of the kernel's lines, the one with the size names the process.
  if (error.kind == ErrorKind::kSlurmKill) return known.kind != error.kind;
  if (error.kind == ErrorKind::kKernelKill) return known.kind == error.kind && error.in_use && !known.in_use;
  if (known.kind == ErrorKind::kDriverGraph) return false;
  // Of several such lines, the exception is the last.
  return error.is_doubtful() && !(error.follows_output && have_same_words(error, known));
}

}  // namespace

bool are_same_request(const Figure& one, const Figure& other) {
  return one.lowest() - kChunkAlignment < other.highest() && other.lowest() - kChunkAlignment < one.highest();
}

bool is_same_op(std::string_view one, std::string_view other) { return one.ends_with(other) || other.ends_with(one); }

std::optional<Figure> request_in(const RaisedError& error) {
  if (const std::optional<Bytes> bytes = tensor_bytes(error.shape, dtype_width(error.dtype))) return Figure{*bytes};
  return error.request;
}

FailureMark mark_of(const Failure& dump) {
  return {.has_dump = true, .allocator = dump.allocator, .process = dump.process, .request = dump.request};
}

FailureMark mark_of(const RaisedError& error) {
  return {.error = &error, .allocator = error.allocator, .process = error.process, .request = request_in(error)};
}

FailureMark mark_of(const MemoryWarning& warning) {
  FailureMark mark{.warning = &warning, .allocator = warning.allocator, .process = warning.process};
  if (warning.bytes > 0) mark.request = Figure{warning.bytes, warning.tolerance};
  return mark;
}

FailureMark mark_of(const LoggedFailure& logged, bool has_dump) {
  FailureMark mark = mark_of(logged.failure);
  mark.has_dump = has_dump;
  if (!logged.error) return mark;
  mark.error = &*logged.error;
  if (!mark.request) mark.request = request_in(*logged.error);
  return mark;
}

bool is_same_failure(const FailureMark& earlier, const FailureMark& later, const MessageGap& gap) {
  if (gap.is_other_job) return false;
  if (later.error != nullptr && later.error->is_doubtful()) return is_in_wake_of(earlier, *later.error, gap);
  if (earlier.error != nullptr && earlier.error->is_doubtful()) return false;
  // The kernel and the scheduler have labels of their own.
  const bool is_kill = later.error != nullptr && later.error->is_kill();
  if (!is_kill && !equal_where_known(earlier.process, later.process)) return false;
  if (!is_of_same_memory(earlier, later)) return false;
  if (later.warning != nullptr) return restates(earlier, later, gap);
  if (later.error != nullptr) return is_error_of(earlier, later, gap);
  // The allocator prints one dump for each failure. People paste it under the exception.
  return !earlier.has_dump && earlier.error != nullptr && !gap.has_records && have_same_request(earlier, later);
}

void add_to_failure(const RaisedError& error, LoggedFailure& logged) {
  fill_in(logged.failure.allocator, error.allocator);
  if (!logged.error) {
    logged.error = error;
    return;
  }
  RaisedError& known = *logged.error;
  // Ops that fail together share a dump's size, but not a line.
  if (!is_same_op(error.op, known.op)) return;
  // The exception comes last, and knows best.
  const bool is_vague = error.kind == ErrorKind::kUnknownWords && known.kind != ErrorKind::kUnknownWords;
  if (error.framework != Framework::kUnknown) known.framework = error.framework;
  if (!error.source.empty() && (!is_vague || known.source.empty())) known.source = error.source;
  if (says_more(error, known)) {
    known.kind = error.kind;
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
  fill_in(known.needs, error.needs);
  if (!known.shape) {
    known.shape = error.shape;
    known.dtype = error.dtype;
  }
  if (error.buffers.size() >= known.buffers.size()) known.buffers = error.buffers;
  known.says_fragmented = known.says_fragmented || error.says_fragmented;
  known.clues = joined_clues(known.clues, error.clues);
}

JobClues joined_clues(JobClues earlier, const JobClues& later) {
  earlier.activity = std::max(earlier.activity, later.activity);
  for (const auto count :
       {&JobClues::epochs_done, &JobClues::earlier_fits, &JobClues::input_length, &JobClues::shuffle_buffer}) {
    earlier.*count = std::max(earlier.*count, later.*count);
  }
  for (const auto flag : {&JobClues::in_first_epoch, &JobClues::in_notebook, &JobClues::on_rocm}) {
    earlier.*flag = earlier.*flag || later.*flag;
  }
  if (earlier.epochs_done > 0) earlier.in_first_epoch = false;
  MemorySettings& settings = earlier.settings;
  if (!settings.fraction) settings.fraction = later.settings.fraction;
  for (const auto flag :
       {&MemorySettings::uses_new_fraction_name, &MemorySettings::grows_pool, &MemorySettings::unifies_memory,
        &MemorySettings::replaces_allocator, &MemorySettings::turns_graphs_off}) {
    settings.*flag = settings.*flag || later.settings.*flag;
  }
  return earlier;
}

}  // namespace mlog

#include "oom/diagnosis.h"

#include <algorithm>
#include <map>

#include "base/containers.h"
#include "tf/allocators.h"
#include "tf/bfc.h"
#include "tf/dtype.h"
#include "tf/same_failure.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

// An exact figure takes the place of none, or of a rounded one that agrees with it.
void prefer_exact(std::optional<Figure>& figure, std::optional<Bytes> exact) {
  if (!exact) return;
  if (!figure || (figure->tolerance > 0 && figure->admits(*exact))) figure = Figure{*exact};
}

std::optional<Figure> request_of(const LoggedFailure& logged, std::optional<Bytes> given) {
  std::optional<Figure> request = logged.failure.request;
  if (given) request = Figure{*given};
  if (!logged.error) return request;
  const RaisedError& error = *logged.error;
  const std::optional<Figure> raised = request_in(error);
  if (raised && raised->tolerance == 0) prefer_exact(request, raised->bytes);
  if (!request) request = raised;
  if (request && !error.dtype.known()) {
    // The oldest errors give no dtype, but only one width can agree with the rounded request.
    for (int width = 1; width <= kWidestElement; width *= 2) prefer_exact(request, tensor_bytes(error.shape, width));
  }
  return request;
}

// TensorFlow's start-up line is in whole MiB, rounded down.
bool is_start_rounded(const LoggedFailure& logged) {
  return logged.limit_at_start.value_or(0) % kMiB == 0 && allocator_traits(logged.failure.allocator).on_device();
}

std::optional<Figure> stated_limit(const LoggedFailure& logged) {
  if (std::optional<Figure> limit = logged.failure.limit) {
    if (!is_start_rounded(logged)) prefer_exact(limit, logged.limit_at_start);
    return limit;
  }
  if (logged.error && logged.error->limit) return logged.error->limit;
  const bool is_of_pool = !logged.error || logged.has_error(ErrorKind::kKernel) || logged.has_error(ErrorKind::kCopy) ||
                          logged.has_error(ErrorKind::kXla) || logged.has_error(ErrorKind::kAllocator) ||
                          logged.has_error(ErrorKind::kPoolAbort);
  if (!is_of_pool || !logged.limit_at_start) return std::nullopt;
  return Figure{*logged.limit_at_start, is_start_rounded(logged) ? kMiB : 0};
}

// The driver keeps cuda_malloc_async's pool, which is as large as what it holds and what the device has left.
void settle_async_pool(Diagnosis& result) {
  const std::optional<Figure>& device_free = result.failure().device_free;
  if (device_free && result.in_use) result.pool = std::min(kMaxBytes, result.in_use->bytes + device_free->bytes);
}

// Where a pool is filled from both ends, a request cannot have the other end's free chunks.
void settle_largest_free(Diagnosis& result) {
  if (result.layout.complete) result.largest_free = result.layout.largest_free;
  std::optional<Figure> stated = result.failure().largest_usable;
  if (!stated) stated = result.error().largest_free;
  if (stated && (!result.largest_free || *result.largest_free > stated->highest())) result.largest_free = stated->bytes;
}

void settle_figures(Diagnosis& result, const GivenFigures& given) {
  const Failure& failure = result.failure();
  const PoolLayout& layout = result.layout;
  result.request = request_of(*result.logged, given.request);
  result.limit = stated_limit(*result.logged);
  if (given.limit) result.limit = Figure{*given.limit};
  result.in_use = failure.in_use ? failure.in_use : result.error().in_use;
  if (const std::optional<Figure>& free = result.error().free) result.free = free->bytes;
  settle_async_pool(result);
  settle_largest_free(result);
  if (failure.pool) result.pool = failure.pool->bytes;
  if (layout.complete) {
    prefer_exact(result.in_use, layout.in_use);
    result.pool = layout.in_use + layout.free;
    if (layout.free > 0) {
      result.fragmentation = static_cast<double>(layout.free - layout.largest_free) / static_cast<double>(layout.free);
    }
  }
  if (!result.in_use) return;
  if (!result.limit && !result.pool) result.free_in_bins = free_chunks_in_bins(failure);
  if (result.limit) result.free = std::max<Bytes>(0, result.limit->bytes - result.in_use->bytes);
  if (result.pool) result.pool_free = std::max<Bytes>(0, *result.pool - result.in_use->bytes);
}

std::optional<double> used_share_of(const Diagnosis& result) {
  Bytes whole = result.limit ? result.limit->bytes : result.pool.value_or(0);
  if (result.in_use && result.free_in_bins.count > 0) whole = result.in_use->bytes + result.free_in_bins.bytes;
  if (result.in_use && whole > 0) return static_cast<double>(result.in_use->bytes) / static_cast<double>(whole);
  const std::string& bar = result.failure().usage_bar;
  if (bar.empty()) return std::nullopt;
  return 1 - static_cast<double>(std::ranges::count(bar, '_')) / static_cast<double>(bar.size());
}

// XLA warns as it compiles, and the program may run all the same. The warning is about this failure only if it came
// just before, or if the request could be most of that program.
void settle_program(Diagnosis& result) {
  constexpr int64_t kLinesFromCompilingToRunning = 50;
  result.program = result.error().needs.total;
  const auto warned = result.logged->warned.find(Shortage::kOverBudget);
  if (warned == result.logged->warned.end() || result.error().is_kill()) return;
  const MemoryWarning& warning = warned->second.last;
  const bool is_recent = result.failure().line <= warning.line + kLinesFromCompilingToRunning;
  const bool is_most_of_it = result.request && result.request->bytes >= warning.bytes / 2;
  if (warning.bytes <= warning.budget || (!is_recent && !is_most_of_it)) return;
  result.budget = warning.budget;
  if (!result.program) result.program = Figure{warning.bytes};
}

// XLA counts a donated buffer among both the arguments and the results, and once in the total.
Bytes shared_results_of(const ProgramSizes& needs) {
  if (needs.shared) return needs.shared->bytes;
  if (!needs.total || !needs.arguments || !needs.results) return 0;
  Figure excess{-needs.total->bytes, needs.total->tolerance};
  for (const auto& part : {needs.arguments, needs.results, needs.temporaries, needs.constants}) {
    excess = {excess.bytes + part.value_or(Figure{}).bytes, excess.tolerance + part.value_or(Figure{}).tolerance};
  }
  if (excess.lowest() <= 0) return 0;
  return excess.highest() >= needs.results->lowest() ? needs.results->bytes : excess.bytes;
}

JobClues clues_of(const Diagnosis& result) {
  const RaisedError& error = result.error();
  JobClues clues = joined_clues(result.failure().clues, error.clues);
  clues.activity = std::max({clues.activity, activity_of_op(result.op()), activity_of_function(error.program)});
  if (result.framework() == Framework::kJax)
    clues.activity = std::max(clues.activity, activity_of_function(result.op()));
  for (const ListedBuffer& buffer : error.buffers)
    clues.activity = std::max(clues.activity, activity_of_op(buffer.name));
  if (result.run.activity != JobActivity::kUnknown) clues.activity = result.run.activity;
  // Records show the steps themselves.
  if (result.run.step) clues.in_first_epoch = false;
  if (result.logged->warned.contains(Shortage::kUnifiedRefused)) clues.settings.unifies_memory = true;
  return clues;
}

// A traceback has a file's whole path, and the agent names it from the script's folder.
std::string recorded_name_of(const std::string& source, const Names& names) {
  const std::string_view path = std::string_view(source).substr(0, source.rfind(':'));
  size_t longest = 0;
  if (!path.starts_with('/')) return source;
  for (const Place& place : names.places()) {
    const std::string_view file = std::string_view(place.source).substr(0, place.source.rfind(':'));
    const bool is_its_end =
        file.size() < path.size() && path.ends_with(file) && path[path.size() - file.size() - 1] == '/';
    if (is_its_end) longest = std::max(longest, file.size());
  }
  return longest == 0 ? source : source.substr(path.size() - longest);
}

// A binary dump has each chunk's request. For a text dump, the records must.
std::optional<Bytes> exactly_requested(const LoggedFailure& logged) {
  IntegerMap<uint64_t, Bytes> recorded;
  for (const Buffer& buffer : logged.live) recorded[buffer.address] = buffer.requested;
  Bytes total = 0;
  for (const Chunk& chunk : logged.failure.chunks) {
    if (!chunk.in_use) continue;
    Bytes requested = chunk.requested_size;
    if (logged.failure.from_text) {
      if (!recorded.contains(chunk.address)) return std::nullopt;
      requested = recorded[chunk.address];
    }
    total += std::min(chunk.size, requested);
  }
  return total;
}

std::optional<Figure> padding_of(const Diagnosis& result) {
  if (!result.in_use) return std::nullopt;
  if (result.layout.complete) {
    if (const auto requested = exactly_requested(*result.logged)) return Figure{result.layout.in_use - *requested};
  }
  // What is left is the rounded sum of each bin.
  const Failure& failure = result.failure();
  if (!failure.requested_in_use || !bins_cover_pool(failure)) return std::nullopt;
  return Figure{std::max<Bytes>(0, result.in_use->bytes - failure.requested_in_use->bytes),
                result.in_use->tolerance + failure.requested_in_use->tolerance};
}

// However the figures were rounded.
bool surely_had_room(const Diagnosis& result) {
  if (!result.request || !result.in_use) return false;
  if (result.limit) return result.request->highest() <= result.limit->lowest() - result.in_use->highest();
  return result.request->highest() <= (result.layout.complete ? result.layout.free : result.free_in_bins.bytes);
}

FailureVerdict verdict_of(const Diagnosis& result) {
  if (!result.request) return FailureVerdict::kUnknown;
  // A TPU says what is free, and neither its limit nor what is in use.
  if (const std::optional<Figure>& free = result.error().free; free && !result.limit) {
    if (result.request->bytes > free->bytes) return FailureVerdict::kExhausted;
    const bool had_room = result.request->bytes < free->bytes || result.error().says_fragmented;
    return had_room ? FailureVerdict::kFragmented : FailureVerdict::kUnknown;
  }
  if (result.limit) {
    const Bytes least = result.request->lowest();
    if (least > result.limit->highest()) return FailureVerdict::kRequestExceedsLimit;
    if (result.in_use && least > result.limit->highest() - result.in_use->lowest()) return FailureVerdict::kExhausted;
  }
  // Where the chunks are missing, the failure itself shows that none was large enough.
  if (surely_had_room(result) && result.largest_free.value_or(0) < result.request->highest()) {
    return FailureVerdict::kFragmented;
  }
  return FailureVerdict::kUnknown;
}

std::vector<MissingFact> missing_facts(const Diagnosis& result) {
  if (result.request && result.error().free) return {MissingFact::kExactSizes};
  std::vector<MissingFact> missing;
  if (surely_had_room(result)) missing.push_back(MissingFact::kRequestThatFailed);
  if (!result.request) missing.push_back(MissingFact::kRequest);
  if (!result.limit) missing.push_back(MissingFact::kLimit);
  if (!result.in_use) missing.push_back(MissingFact::kInUse);
  if (missing.empty()) missing.push_back(MissingFact::kExactSizes);
  return missing;
}

std::vector<SizeClass> size_classes_of(const Failure& failure, const PoolLayout& layout) {
  std::vector<SizeClass> classes = failure.size_classes;
  if (layout.complete) {
    std::map<Bytes, int64_t> counts;
    for (const Chunk& chunk : failure.chunks) {
      if (chunk.in_use) ++counts[chunk.size];
    }
    classes.clear();
    for (const auto& [size, count] : counts) classes.push_back({size, count});
  }
  std::ranges::stable_sort(classes, std::greater(),
                           [](const SizeClass& group) { return group.chunk_bytes * group.chunks; });
  return classes;
}

Warnings gaps_in(const Diagnosis& result) {
  const int64_t number = result.logged->number;
  Warnings warnings;
  const std::optional<Warning> chunks = missing_chunks(result);
  if (chunks && result.has_dump() && !result.failure().is_async) warnings.push_back(*chunks);
  const auto is_rounded = [](const std::optional<Figure>& figure) { return figure && figure->tolerance > 0; };
  std::vector<FailureFigure> rounded;
  if (is_rounded(result.request)) rounded.push_back(FailureFigure::kRequest);
  if (is_rounded(result.limit)) rounded.push_back(FailureFigure::kLimit);
  if (is_rounded(result.in_use)) rounded.push_back(FailureFigure::kInUse);
  if (is_rounded(result.padding)) rounded.push_back(FailureFigure::kPadding);
  if (is_rounded(result.program)) rounded.push_back(FailureFigure::kProgram);
  if (!rounded.empty()) {
    warnings.push_back({Anomaly::kRoundedSizes, std::ssize(rounded), seen::RoundedFigures{number, rounded}});
  }
  return warnings;
}

}  // namespace

const RaisedError& Diagnosis::error() const {
  static const RaisedError none;
  return logged->error ? *logged->error : none;
}

bool Diagnosis::has_dump() const {
  const Failure& dump = failure();
  return dump.in_use || dump.limit || !dump.chunks.empty() || !dump.bins.empty() || !dump.size_classes.empty();
}

bool Diagnosis::may_be_of_bfc() const {
  if (failure().is_async) return false;
  const ErrorKind kind = error().kind;
  return has_dump() || kind == ErrorKind::kKernel || kind == ErrorKind::kCopy || kind == ErrorKind::kXla ||
         kind == ErrorKind::kAllocator;
}

const std::string& Diagnosis::op() const {
  if (!failure().op_name.empty()) return failure().op_name;
  // JAX's allocator would have named the program too.
  if (error().op.empty() && framework() == Framework::kJax) return error().program;
  return error().op;
}

Framework Diagnosis::framework() const {
  if (error().framework != Framework::kUnknown) return error().framework;
  if (failure().framework != Framework::kUnknown) return failure().framework;
  if (run.is_jax) return Framework::kJax;
  // Only TensorFlow's errors have a shape, only its allocator names an op that is no program of JAX's, and only it has
  // a pool on the CPU.
  if (framework_in_line(failure().op_name) == Framework::kJax) return Framework::kJax;
  const bool is_kernels = logged->has_error(ErrorKind::kKernel) || !failure().op_name.empty();
  if (is_kernels || allocator_traits(failure().allocator).on_cpu) return Framework::kTensorFlow;
  return Framework::kUnknown;
}

std::optional<TensorGuess> Diagnosis::tensor_guess() const {
  if (error().kind == ErrorKind::kHostAllocation) return std::nullopt;
  return guess_tensor(op(), error().shape.value_or(std::vector<int64_t>{}));
}

bool Diagnosis::is_program_small() const {
  constexpr Bytes kSmallProgramsInLimit = 4;
  // That part of the smallest GPU that anyone trains on.
  constexpr Bytes kSmallOnAnyDevice = 512 * kMiB;
  if (!program) return false;
  return program->bytes < (limit ? limit->bytes / kSmallProgramsInLimit : kSmallOnAnyDevice);
}

bool Diagnosis::is_request_small() const {
  constexpr Bytes kSmallRequestsInLimit = 100;
  // About that part of the smallest GPU that anyone trains on.
  constexpr Bytes kSmallOnAnyDevice = 16 * kMiB;
  if (!request) return false;
  return request->bytes < (limit ? limit->bytes / kSmallRequestsInLimit : kSmallOnAnyDevice);
}

bool Diagnosis::exceeds_any_device() const {
  const Bytes need = std::max(request.value_or(Figure{}).bytes, program.value_or(Figure{}).bytes);
  return need >= kLargestDevice && need > limit.value_or(Figure{}).bytes && !clues.settings.unifies_memory;
}

const ListedBuffer* Diagnosis::mostly_padding() const {
  // Of the program. Less is not worth reshaping anything for.
  constexpr Bytes kPartWorthUnpadding = 10;
  const std::vector<ListedBuffer>& buffers = error().buffers;
  const auto worst = std::ranges::max_element(buffers, {}, &ListedBuffer::padding);
  if (worst == buffers.end() || worst->padding == 0) return nullptr;
  if (worst->padding < program.value_or(Figure{worst->bytes}).bytes / kPartWorthUnpadding) return nullptr;
  return &*worst;
}

std::optional<Warning> missing_chunks(const Diagnosis& failure) {
  if (failure.layout.complete) return std::nullopt;
  return Warning{Anomaly::kIncompleteDump, 1,
                 seen::MissingChunks{failure.logged->number, !failure.layout.chunks.empty()}};
}

Diagnosis diagnose(const LoggedFailure& logged, RunAtFailure run, const Names& names, const GivenFigures& given) {
  Diagnosis result;
  result.logged = &logged;
  result.run = std::move(run);
  result.layout = lay_out(logged.failure);
  settle_figures(result, given);
  settle_program(result);
  result.shared_results = shared_results_of(result.error().needs);
  result.clues = clues_of(result);
  result.source = recorded_name_of(result.error().source, names);
  result.used_share = used_share_of(result);
  result.padding = padding_of(result);
  result.verdict = verdict_of(result);
  if (result.verdict == FailureVerdict::kUnknown) result.missing = missing_facts(result);
  result.size_classes = size_classes_of(logged.failure, result.layout);
  result.holders = holders_by_kernel(logged, result.run.live, result.layout, names);
  if (result.verdict == FailureVerdict::kFragmented && result.request) {
    const Bytes request = round_to_chunk(result.request->bytes);
    result.could_not_grow = result.limit && result.pool && result.limit->lowest() - *result.pool >= request;
    if (logged.failure.is_async) result.could_not_grow = result.pool_free && *result.pool_free < request;
    if (result.layout.complete) {
      result.in_the_way = name_chunks(result.run.live, chunks_in_the_way(result.layout, request), names);
    }
  }
  result.grounds = find_grounds(result);
  result.warnings = gaps_in(result);
  return result;
}

}  // namespace mlog

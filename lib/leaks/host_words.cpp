#include <fmt/format.h>

#include <algorithm>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/words.h"

namespace mlog {
namespace {

std::string cause_name(CauseKind kind) {
  switch (kind) {
    case CauseKind::kModelsInLoop:
    case CauseKind::kRecompilingModels:
      return "models_in_loop";
    case CauseKind::kRetracing:
    case CauseKind::kRetracingForArguments:
    case CauseKind::kRecompiling:
      return "retracing";
    case CauseKind::kInputPipeline:
      return "input_pipeline";
    case CauseKind::kUsersContainer:
    case CauseKind::kSharedMemory:
    case CauseKind::kLibraryKeepsModels:
    case CauseKind::kLibraryKeepsGraphs:
    case CauseKind::kLibraryKeepsPythonFunctions:
    case CauseKind::kGrowingGraph:
    case CauseKind::kLibrarysContainer:
      return "container";
    case CauseKind::kGarbage:
      return "garbage";
    case CauseKind::kKernelsOfSeeds:
    case CauseKind::kKernelsOfPythonFunctions:
    case CauseKind::kKernelsOfDatasets:
    case CauseKind::kKernelsOfKerassDatasets:
    case CauseKind::kKernels:
      return "kernel_cache";
    case CauseKind::kArenasOfThreads:
    case CauseKind::kGapsInMainArena:
      return "fragmentation";
    case CauseKind::kNative:
      return "native";
  }
  unreachable();
}

std::string at_source(const std::string& source) { return source.empty() ? "" : " at " + source; }

std::string in_percent(double share) { return fmt::format("{:.0f}%", 100 * share); }

// What follows the rate.
std::string describe_whereabouts(const Cause& cause, const std::string& holder) {
  const std::string made = cause.source.empty() ? "" : fmt::format(" made at {} and", cause.source);
  switch (cause.kind) {
    case CauseKind::kUsersContainer:
    case CauseKind::kSharedMemory:
      return fmt::format("{}held by `{}`{}", cause.kind == CauseKind::kSharedMemory ? "in shared memory " : "", holder,
                         cause.source.empty() ? "" : fmt::format(", which {} adds to", cause.source));
    case CauseKind::kModelsInLoop:
    case CauseKind::kRetracing:
    case CauseKind::kRetracingForArguments:
    case CauseKind::kLibraryKeepsModels:
      return fmt::format("in graphs held by a library's `{}`", holder);
    case CauseKind::kRecompiling:
    case CauseKind::kRecompilingModels:
      return "in programs that JAX has compiled";
    case CauseKind::kLibraryKeepsGraphs:
      return fmt::format("in graphs{} held by a library's `{}`", made, holder);
    case CauseKind::kInputPipeline:
    case CauseKind::kLibraryKeepsPythonFunctions:
    case CauseKind::kLibrarysContainer:
      return fmt::format("{}held by a library's `{}`", made.empty() ? "" : made.substr(1) + " ", holder);
    case CauseKind::kGrowingGraph:
      return fmt::format("in a graph that gains ops{}", at_source(cause.source));
    case CauseKind::kGarbage:
      return fmt::format("in garbage{} not yet collected by Python", made);
    case CauseKind::kKernelsOfSeeds:
    case CauseKind::kKernelsOfPythonFunctions:
    case CauseKind::kKernelsOfDatasets:
    case CauseKind::kKernelsOfKerassDatasets:
    case CauseKind::kKernels:
      return fmt::format("in kernels that TensorFlow caches for {}{}", cause.op, at_source(cause.source));
    case CauseKind::kArenasOfThreads:
    case CauseKind::kGapsInMainArena:
      return "in free bytes that malloc keeps";
    case CauseKind::kNative:
      if (cause.source.empty()) return "in native code, outside Python's objects";
      return fmt::format("in native memory left behind{}{}", cause.op.empty() ? "" : " by " + cause.op,
                         at_source(cause.source));
  }
  unreachable();
}

// Empty if it is not known.
std::string describe_change(const CallChange& change) {
  switch (change.kind) {
    case CallChange::Kind::kUnknown:
      return "";
    case CallChange::Kind::kShape:
      return fmt::format("{} changes, as from {} to {}",
                         change.argument.empty() ? "a shape" : "`" + change.argument + "`", change.before,
                         change.after);
    case CallChange::Kind::kStaticArgument:
      return fmt::format("the static argument `{}` changes", change.argument);
    case CallChange::Kind::kStructure:
      return "the structure of its arguments changes";
    case CallChange::Kind::kNewFunction:
      return "it is a new function each time";
  }
  unreachable();
}

// tests/jax/test_ways.py applies each remedy.
std::string advice_on_change(const CallChange& change) {
  switch (change.kind) {
    case CallChange::Kind::kUnknown:
      return "Run the job with JAX_EXPLAIN_CACHE_MISSES=1 to see what changes.";
    case CallChange::Kind::kShape:
      return "Pad the inputs to a few shapes, and mask what was added. Make an array that grows, as a cache does, at "
             "its full size.";
    case CallChange::Kind::kStaticArgument:
      return fmt::format("Take `{}` out of static_argnums, or keep it to a few values.", change.argument);
    case CallChange::Kind::kStructure:
      return "Keep the arguments' lists and dicts the same from call to call.";
    case CallChange::Kind::kNewFunction:
      return "Define the function once, outside the loop, apply jax.jit there, and pass what changes as an argument.";
  }
  unreachable();
}

std::string describe_excuse(const HostGrowth& host) {
  switch (host.excuse) {
    case HostExcuse::kNone:
      return host.is_in_doubt() ? ", and may not have levelled off" : "";
    case HostExcuse::kGathersResults:
      return ", which may only be gathering its results";
    case HostExcuse::kNewShapes:
      if (host.split.cause) return ". Its shapes keep changing, and such a cache may level off";
      return ", which may be TensorFlow caching kernels for ever new tensor shapes";
    case HostExcuse::kDatasetsCache:
      return ", which may be a dataset's cache that fills in the first epoch";
    case HostExcuse::kMayBeTrimmed:
      return fmt::format(". It may still be filling, since {} seems to limit its length",
                         host.split.holders.front().holder.trimmed_at);
    case HostExcuse::kWarmUp:
      return ", which in so short a run may be warm-up";
    case HostExcuse::kQueuedCalls:
      return ", which may be calls that wait in JAX's queue";
    case HostExcuse::kXlasArenas:
      return ", which may be freed arrays that malloc keeps for XLA's threads";
    case HostExcuse::kNewPrograms:
      return ", which may be the new programs that JAX keeps compiling";
    case HostExcuse::kLastRise:
      return "";
  }
  unreachable();
}

// What follows "rose".
std::string describe_last_rise(const LastRise& rise, const std::optional<std::string>& buffer_source) {
  return fmt::format(
      "by {} at the end, {}{}", format_size(rise.outside_pools),
      rise.op_source ? "within one op" + at_source(*rise.op_source) : "in code that ran no op",
      buffer_source ? ". That may be the shuffle buffer or cache of the dataset" + at_source(*buffer_source) : "");
}

std::string describe_holders(const HostSplit& split) {
  constexpr size_t kMostHolders = 3;
  if (split.holders.empty() || (split.holders.size() == 1 && split.is_held())) return "";
  std::vector<std::string> parts;
  for (const HolderShare& each : split.holders) {
    if (parts.size() < kMostHolders)
      parts.push_back(fmt::format("{} by `{}`", in_percent(each.share), each.holder.path));
  }
  return fmt::format(" ({})", joined(parts, ", "));
}

std::string advice_on_climb(const HostGrowth& host) {
  if (host.excuse == HostExcuse::kNewShapes)
    return "oneDNN's cache levels off when it is full, and XLA's never does. Pad the inputs to a few shapes.";
  if (host.excuse == HostExcuse::kQueuedCalls)
    return "That ends within about 50 steps. Record 100 to see it level off.";
  if (host.excuse == HostExcuse::kXlasArenas)
    return "Those level off, and a leak does not. Record a longer run, or one with MALLOC_ARENA_MAX=1.";
  if (host.excuse == HostExcuse::kNewPrograms) return "Call jax.clear_caches() now and then, as after each test.";
  if (host.excuse == HostExcuse::kDatasetsCache) return advice_on({CauseKind::kInputPipeline}, "");
  if (host.excuse == HostExcuse::kMayBeTrimmed)
    return "Record until it is full. Or make it a deque with a maxlen, whose bound memlog can read.";
  if (host.bound && host.verdict == Verdict::kGrowing)
    return fmt::format("Lower the bound of `{}`, or keep less in each item.", host.held_by.value_or("it"));
  const bool is_native = host.split.cause && host.split.cause->kind == CauseKind::kNative;
  if (is_native && !host.split.holders.empty()) {
    return fmt::format("`{}` grows too, and its objects may own that memory. Close them, or let go of them.",
                       host.split.holders.front().holder.path);
  }
  if (host.split.cause) return advice_on(*host.split.cause, host.held_by.value_or(""));
  if (!host.split.was_walked() || host.excuse == HostExcuse::kWarmUp)
    return "The cause was not measured. That takes a longer recording, with more rises in it.";
  if (!host.split.shares.kernels) return "Record it with the C library's own malloc, to see what the rest is.";
  if (!host.split.holders.empty()) {
    const HolderShare& largest = host.split.holders.front();
    return fmt::format("No one part is over half of the growth. As for `{}`: {}", largest.holder.path,
                       advice_on(largest.cause, largest.holder.path));
  }
  return "No one part is over half of the growth. In a longer recording, the part that goes on will stand out.";
}

Value shares_value(const HostSplit& split) {
  using Row = HostShares;
  std::optional<Row> shares;
  if (split.was_walked() || split.shares.free) shares = split.shares;
  return object_value<Row>(shares, {{"reachable", "", [](const Row& row) { return maybe<Share>(row.reachable); }},
                                    {"garbage", "", [](const Row& row) { return maybe<Share>(row.garbage); }},
                                    {"kernel_cache", "", [](const Row& row) { return maybe<Share>(row.kernels); }},
                                    {"fragmentation", "", [](const Row& row) { return maybe<Share>(row.free); }},
                                    {"rest", "", [](const Row& row) { return Share{row.rest}; }}});
}

}  // namespace

std::string describe_host_growth(const HostGrowth& host, const Phases& phases) {
  if (host.excuse == HostExcuse::kLastRise && host.last_rise)
    return "the process's own memory (RSS) rose " + describe_last_rise(*host.last_rise, host.buffer_source);
  const bool has_loop = host.loop != kNoPhase && !phases.empty();
  std::string text = fmt::format("the process's own memory (RSS) rose by {} in the second half of {}",
                                 format_size(host.late_rise), has_loop ? describe_phase(phases, host.loop) : "the run");
  if (host.climb_per_step) {
    const Bytes rate = has_loop ? host.bytes_per_iteration.value_or(0) : *host.climb_per_step;
    text = fmt::format("the process's own memory (RSS) grows by {} each {}{}", format_size(rate),
                       has_loop ? unit_of(phases, host.loop) : "step", host.is_uneven ? " on average" : "");
  }
  if (host.split.cause) text += ", " + describe_whereabouts(*host.split.cause, host.held_by.value_or(""));
  if (host.bound && host.is_in_doubt()) {
    return text + fmt::format(". That fills up to {}, but explains only part of the rise", format_size(*host.bound));
  }
  if (host.bound) text += fmt::format(", whose bound of {} does not fit", format_size(*host.bound));
  if (host.last_rise) text += ". It then rose " + describe_last_rise(*host.last_rise, host.buffer_source);
  return text + describe_excuse(host);
}

std::string describe_host_shares(const HostGrowth& host) {
  constexpr double kLeastShown = 0.005;
  const HostSplit& split = host.split;
  const HostShares& shares = split.shares;
  if (!shares.kernels && shares.rest > 1 - kLeastShown) return "";
  std::vector<std::pair<double, std::string>> parts{
      {shares.reachable.value_or(0), "reachable from Python" + describe_holders(split)},
      {shares.garbage.value_or(0), "uncollected garbage"},
      {shares.kernels.value_or(0), "cached kernels"},
      {shares.free.value_or(0), "free bytes that malloc keeps"},
      {shares.rest, shares.kernels ? "other native memory" : "not measured"}};
  std::ranges::stable_sort(parts, std::greater(), &std::pair<double, std::string>::first);
  std::vector<std::string> shown;
  for (const auto& [share, words] : parts) {
    if (share >= kLeastShown) shown.push_back(in_percent(share) + " " + words);
  }
  return fmt::format("That growth is {}.", joined(shown, ", "));
}

std::string describe_host_bound(const HostGrowth& host) {
  if (host.verdict != Verdict::kStable) return "";
  if (host.split.cause) {
    return fmt::format("Free bytes that malloc keeps have added up to {} to the RSS, which has levelled off.",
                       format_size(host.kept_free));
  }
  if (!host.bound) return "";
  return fmt::format("`{}` fills up to {} of RAM.", host.held_by.value_or(""), format_size(*host.bound));
}

std::string describe_host_peak(const HostGrowth& host) {
  return fmt::format("The process's RSS peaked at {}.", format_size(host.peak_rss));
}

std::string describe_remaking(const Cause& cause) {
  const int64_t times = cause.times.value_or(0);
  if (cause.kind == CauseKind::kModelsInLoop || cause.kind == CauseKind::kLibraryKeepsModels ||
      cause.kind == CauseKind::kRecompilingModels)
    return fmt::format("Models are built in a loop: {} times{}.", with_commas(times), at_source(cause.source));
  if (cause.kind == CauseKind::kRetracing || cause.kind == CauseKind::kRetracingForArguments) {
    return fmt::format("The function `{}` is retraced in {}, as it is called{}.", cause.function,
                       count_of(times, "step"), at_source(cause.source));
  }
  if (cause.kind == CauseKind::kRecompiling) {
    const std::string change = describe_change(cause.change);
    return fmt::format("The function `{}` is compiled again in {}, as it is called{}{}.", cause.function,
                       count_of(times, "step"), at_source(cause.source), change.empty() ? "" : ": " + change);
  }
  if (cause.kind != CauseKind::kInputPipeline) return "";
  return "tf.data made these buffers, so it may be a cache or a shuffle buffer that is still filling.";
}

std::string describe_remaking_on_host(const HostGrowth& host) {
  return host.split.cause && host.split.cause->times ? " " + describe_remaking(*host.split.cause) : "";
}

// tests/tensorflow/test_ram.py applies each remedy to a job that grows.
std::string advice_on(const Cause& cause, const std::string& holder) {
  switch (cause.kind) {
    case CauseKind::kModelsInLoop:
    case CauseKind::kLibraryKeepsModels:
      return "Each model that is trained leaves graphs behind. Build it once and reset its weights, or give each a "
             "process of its own.";
    case CauseKind::kRetracing:
      return "Each trace keeps a graph and its constants. If tf.function is applied inside the loop, apply it once, "
             "outside. Otherwise pass numbers that change as tensors, or give an input_signature if shapes vary.";
    case CauseKind::kRetracingForArguments:
      return "Each trace keeps a graph and its constants. Pass numbers that change as tensors, or give the function an "
             "input_signature if shapes vary.";
    case CauseKind::kRecompiling:
      return "JAX keeps each program that it compiles. " + advice_on_change(cause.change);
    case CauseKind::kRecompilingModels:
      return "JAX keeps the programs that it compiles for each model. Build it once and reset its weights, or call "
             "jax.clear_caches() after each.";
    case CauseKind::kInputPipeline:
      return "A cache grows until the first epoch ends, and a shuffle buffer until it is full. Record for longer to "
             "see it level off. If it does not fit, cache to a file or shuffle less.";
    case CauseKind::kUsersContainer:
      return fmt::format("Bound `{}`, or let go of what it no longer needs.", holder);
    case CauseKind::kSharedMemory:
      return fmt::format("Close each block of shared memory when you are done with it, and take it out of `{}`.",
                         holder);
    case CauseKind::kLibraryKeepsGraphs:
      return "That line traces a new graph each time, and the library keeps them. Make the function, model or dataset "
             "once, outside the loop.";
    case CauseKind::kLibraryKeepsPythonFunctions:
      return "TensorFlow keeps each function that from_generator or a traced tf.py_function is given, with all that it "
             "refers to. Make the dataset once, outside the loop, or use from_tensor_slices.";
    case CauseKind::kGrowingGraph:
      return "Build the ops once, outside the loop, and feed what changes through a placeholder.";
    case CauseKind::kLibrarysContainer:
      return "The library keeps something from each iteration. Close or remove what the loop makes with it, or make "
             "that once, outside the loop.";
    case CauseKind::kGarbage:
      return "It is in cycles, which only a full collection frees. Call gc.collect() in each iteration.";
    case CauseKind::kKernelsOfSeeds:
      return "An eager random op with a seed gets a new kernel in each call. Use a stateless op, as "
             "tf.random.stateless_normal is, or a tf.random.Generator.";
    case CauseKind::kKernelsOfPythonFunctions:
      return "Each eager call of tf.py_function gets a new kernel. Put the call in a tf.function that is made once, or "
             "call the Python function directly.";
    case CauseKind::kKernelsOfDatasets:
      return "Each dataset with a new function gets a new kernel. Make the dataset once, outside the loop.";
    case CauseKind::kKernelsOfKerassDatasets:
      return "In each call, Keras makes a new dataset of the arrays, with new kernels. Pass one dataset that is made "
             "once, or call a method such as predict_on_batch.";
    case CauseKind::kKernels:
      return "An op gets a kernel for each shape and each set of arguments. Pad the inputs to a few shapes, and keep "
             "its other arguments fixed.";
    case CauseKind::kArenasOfThreads:
      return "Each thread has an arena of its own in malloc, and keeps what was freed there. Run the job with "
             "MALLOC_ARENA_MAX=1. If it still grows, try another malloc: LD_PRELOAD=libtcmalloc_minimal.so.4.";
    case CauseKind::kGapsInMainArena:
      return "Small things that stay lie between the freed ones, so malloc cannot give those back. Run the job with "
             "another malloc, as with LD_PRELOAD=libtcmalloc_minimal.so.4.";
    case CauseKind::kNative:
      return fmt::format(
          "No Python object that memlog can weigh holds it. Look for something to close or free{}, or take that call "
          "out of the loop. heaptrack can name the native function.",
          cause.source.empty() ? " in the loop" : " after " + cause.source);
  }
  unreachable();
}

std::string advice_on_host(const HostGrowth& host) {
  if (!host.last_rise) return advice_on_climb(host);
  const std::string first(host.buffer_source
                              ? kShrinkDatasetsBuffer
                              : "Look at what the job loads or builds at the end, and do that in parts.");
  return host.excuse == HostExcuse::kLastRise ? first : first + " " + advice_on_climb(host);
}

Value host_value(const std::optional<HostGrowth>& host) {
  using Row = HostGrowth;
  const auto source = [](const Row& row) { return row.split.cause ? unless_empty(row.split.cause->source) : Value{}; };
  return object_value<Row>(
      host, {{"peak_rss_bytes", "", [](const Row& row) { return Size{row.peak_rss}; }},
             {"rss_bytes_per_step", "", [](const Row& row) { return maybe<SizeChange>(row.bytes_per_step()); }},
             {"verdict", "", [](const Row& row) { return leak_verdict_name(row.verdict); }},
             {"held_by", "", [](const Row& row) { return maybe<std::string>(row.held_by); }},
             {"bound_bytes", "", [](const Row& row) { return maybe<Size>(row.bound); }},
             {"source", "", source},
             {"shares", "", [](const Row& row) { return shares_value(row.split); }}});
}

Value cause_value(const std::optional<Cause>& cause) {
  using Row = Cause;
  return object_value<Row>(cause,
                           {{"kind", "", [](const Row& row) { return cause_name(row.kind); }},
                            {"function", "", [](const Row& row) { return unless_empty(row.function); }},
                            {"source", "", [](const Row& row) { return unless_empty(row.source); }},
                            {"times", "", [](const Row& row) { return maybe<Count>(row.times); }},
                            {"change", "", [](const Row& row) { return unless_empty(describe_change(row.change)); }}});
}

}  // namespace mlog

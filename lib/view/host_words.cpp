#include "view/host_words.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/unreachable.h"
#include "render/table.h"
#include "view/leak_words.h"

namespace mlog {
namespace {

std::string cause_name(CauseKind kind) {
  switch (kind) {
    case CauseKind::kModelsInLoop:
      return "models_in_loop";
    case CauseKind::kRetracing:
      return "retracing";
    case CauseKind::kInputPipeline:
      return "input_pipeline";
  }
  unreachable();
}

std::string at_source(const std::string& source) {
  if (source.empty()) return "";
  return " at " + source;
}

}  // namespace

std::string describe_host_growth(const HostGrowth& host) {
  std::string text = fmt::format("the process's own memory (RSS) rose by {} in the second half of the run",
                                 format_size(host.late_rise));
  if (host.climb_per_step) {
    text = fmt::format("the process's own memory (RSS) grows by {} each step", format_size(*host.climb_per_step));
  }
  if (host.later_loop) {
    text = fmt::format(
        "after the last step, the process's own memory (RSS) climbs all through the loop at {}, by {} in its second "
        "half",
        *host.later_loop, format_size(host.late_rise));
  }
  if (host.held_by) text += fmt::format(", in NumPy arrays held by `{}`", *host.held_by);
  if (host.may_be_kernel_cache) return text + ", which may be TensorFlow caching kernels for ever new tensor shapes";
  if (host.is_in_doubt() && !host.later_loop) text += ", and may not have levelled off";
  return text;
}

std::string where_to_look_on_host(const HostGrowth& host) {
  if (host.held_by) {
    return fmt::format("Bound `{}`, write its arrays to disk, or keep only what you need of each.", *host.held_by);
  }
  if (host.may_be_kernel_cache) {
    return "Such a cache levels off when it is full. To be sure, pad the inputs to a few shapes or, on a CPU, set "
           "TF_ENABLE_ONEDNN_OPTS=0, and see if the growth stops.";
  }
  return "No variable gains enough NumPy arrays to explain it. Look for a growing list of Python objects, a large "
         "array that is being filled in, a dataset's cache or shuffle buffer that is still filling, or a library that "
         "keeps memory.";
}

std::string describe_host_peak(const HostGrowth& host) {
  return fmt::format("The process's RSS peaked at {}.", format_size(host.peak_rss));
}

std::string describe_cause(const Cause& cause) {
  switch (cause.kind) {
    case CauseKind::kModelsInLoop:
      return fmt::format("Models are built in a loop: {} times{}.", with_commas(cause.times), at_source(cause.source));
    case CauseKind::kRetracing:
      return fmt::format("The function `{}` is retraced in {}, as it is called{}.", cause.function,
                         count_of(cause.times, "step"), at_source(cause.source));
    case CauseKind::kInputPipeline:
      return "tf.data made these buffers, so it may be a cache or a shuffle buffer that is still filling.";
  }
  unreachable();
}

std::string advice_on(const Cause& cause) {
  switch (cause.kind) {
    case CauseKind::kModelsInLoop:
      return "Each model leaves variables and graphs behind. Build it once and reset its weights; or drop it and call "
             "keras.backend.clear_session() before the next; or give each a process of its own.";
    case CauseKind::kRetracing:
      return "Each trace keeps a graph and its constants. Pass numbers that change as tensors, give the function an "
             "input_signature if shapes vary, and apply tf.function once, outside the loop.";
    case CauseKind::kInputPipeline:
      return "A cache grows until the first epoch ends, and a shuffle buffer until it is full. Record for longer to "
             "see it level off. If it does not fit, cache to a file or shuffle less.";
  }
  unreachable();
}

Value host_value(const std::optional<HostGrowth>& host) {
  using Row = HostGrowth;
  return object_value<Row>(
      host, {{"peak_rss_bytes", "", [](const Row& row) { return Size{row.peak_rss}; }},
             {"rss_bytes_per_step", "", [](const Row& row) { return maybe<SizeChange>(row.bytes_per_step()); }},
             {"verdict", "", [](const Row& row) { return leak_verdict_name(row.verdict); }},
             {"held_by", "", [](const Row& row) { return maybe<std::string>(row.held_by); }}});
}

Value cause_value(const std::optional<Cause>& cause) {
  using Row = Cause;
  return object_value<Row>(cause, {{"kind", "", [](const Row& row) { return cause_name(row.kind); }},
                                   {"function", "", [](const Row& row) { return unless_empty(row.function); }},
                                   {"source", "", [](const Row& row) { return unless_empty(row.source); }},
                                   {"times", "", [](const Row& row) { return Count{row.times}; }}});
}

}  // namespace mlog

#include "view/record_words.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "view/replayed_log.h"

namespace mlog {

std::string describe_write_error(const Error& error) {
  return fmt::format("{} The job goes on, unrecorded.", error.what());
}

std::optional<std::string> advice_on_recording(const Recording& recording, const RecordingOptions& options) {
  if (!recording.saw_memory()) return std::nullopt;
  if (options.step_marker && recording.steps == 0) {
    return fmt::format("no line matched the step marker '{}'.", options.step_marker->expression());
  }
  if (!options.logging.trace || recording.traced_allocations > 0) return std::nullopt;
  const std::string fact = "there was no allocator trace, so eager ops and XLA are missing. ";
  if (options.logging.cpu_bfc) return fact + "It needs a recent TensorFlow, and TF_GPU_ALLOCATOR unset.";
  return fact + "On a CPU add --cpu-bfc; on a GPU unset TF_GPU_ALLOCATOR.";
}

std::string describe_recording(const Recording& recording, const RecordingOptions& options) {
  if (!recording.whole) return fmt::format("the recording in {} is incomplete, since writing it failed.", options.path);
  if (!recording.saw_memory() && recording.end.shell_status() != 0) {
    return "recorded nothing. The command failed, perhaps before TensorFlow allocated anything.";
  }
  if (!recording.saw_memory()) {
    return "recorded nothing. Either no TensorFlow op ran, or the program sets TF_CPP_MIN_LOG_LEVEL or TF_CPP_VMODULE "
           "itself, or it redirects stderr.";
  }
  std::vector<std::string> counts{count_of(recording.records, "record")};
  if (recording.traced_allocations > 0) counts.push_back(count_of(recording.traced_allocations, "traced allocation"));
  if (recording.steps > 0) counts.push_back(count_of(recording.steps, "step"));
  if (recording.failures > 0) counts.push_back(count_of(recording.failures, "out-of-memory failure"));
  return fmt::format("recorded {}. Next: memlog summary {}", fmt::join(counts, ", "), path_in_command(options.path));
}

}  // namespace mlog

#include "check_outputs.h"

#include <filesystem>

#include "base/error.h"
#include "check/baseline.h"
#include "formats/readers.h"
#include "io/decoding.h"
#include "io/input.h"
#include "io/output.h"

namespace mlog {
namespace {

using Path = std::optional<std::string>;

[[noreturn]] void refuse_output(std::string_view option, const std::string& path, std::string_view what) {
  throw Error("{} would overwrite {}, which is {}. Give it a name of its own.", option, path, what);
}

void refuse_if_same(std::string_view option, const Path& output, const Path& other, std::string_view what) {
  if (output && other && *output != "-" && name_same_file(*output, *other)) refuse_output(option, *output, what);
}

// Empty if there is no such file yet.
std::string first_bytes_at(const Path& path) {
  // TensorFlow's start-up messages come before a text log's first record.
  constexpr size_t kEnoughToTell = 256 * kKiB;
  std::error_code error;
  if (!path || *path == "-" || !std::filesystem::is_regular_file(*path, error)) return "";
  const Input input(*path);
  return std::string(decode(input.open())->peek(kEnoughToTell));
}

}  // namespace

void refuse_overwriting(const CheckFiles& files) {
  refuse_if_same("--junit", files.junit, files.baseline, "the --baseline file");
  refuse_if_same("--junit", files.junit, files.config, "the --config file");
  refuse_if_same("--junit", files.junit, files.save_baseline, "the --save-baseline file");
  refuse_if_same("--save-baseline", files.save_baseline, files.config, "the --config file");

  // With its own name left out, an option takes that of the first log, as in `--junit worker-*.pb`.
  const std::string at_junit = first_bytes_at(files.junit);
  const std::string at_baseline = first_bytes_at(files.save_baseline);
  if (begins_as_baseline(at_junit)) refuse_output("--junit", files.junit.value_or(""), "a baseline");
  if (!at_junit.starts_with("<?xml") && begins_as_log(at_junit))
    refuse_output("--junit", files.junit.value_or(""), "a log");
  if (!begins_as_baseline(at_baseline) && begins_as_log(at_baseline)) {
    refuse_output("--save-baseline", files.save_baseline.value_or(""), "a log");
  }
}

}  // namespace mlog

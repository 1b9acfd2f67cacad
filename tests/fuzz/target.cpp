// One libFuzzer program with a target for each parser. MEMLOG_FUZZ_TARGET picks it; tests/fuzz/run does that.
#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "read/messages.h"
#include "render/baseline_file.h"
#include "support/exercise.h"

namespace mlog {
namespace {

// "detect" names no format, and so covers detection and decompression, and the small parsers besides.
ReadOptions options_for_target() {
  constexpr std::array<std::string_view, 5> kFormats{"delimited", "bare", "text", "dump", "xplane"};
  const char* target = std::getenv("MEMLOG_FUZZ_TARGET");
  const auto* format = std::ranges::find(kFormats, target != nullptr ? target : "");
  silence_protobuf();
  ReadOptions options{.step_marker = Pattern(R"(^step (\d+))"), .timestamps = true};
  if (format != kFormats.end()) options.format = static_cast<InputFormat>(format - kFormats.begin());
  return options;
}

void fuzz(std::string_view bytes) {
  static const ReadOptions options = options_for_target();
  exercise(bytes, options);
  if (options.format) return;
  parse_size(bytes.substr(0, 40));
  try {
    read_baseline(std::make_unique<MemorySource>(bytes), "baseline");
  } catch (const Error&) {
    // Refusing is the right answer to most of what a fuzzer makes.
  }
}

}  // namespace
}  // namespace mlog

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mlog::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}

// One libFuzzer program with a target for each parser. MEMLOG_FUZZ_TARGET picks it; tests/fuzz/run does that.
#include "base/error.h"
#include "base/system.h"
#include "check/rules.h"
#include "formats/messages/messages.h"
#include "formats/readers.h"
#include "formats/xla/hlo_reader.h"
#include "support/exercise.h"

namespace mlog {
namespace {

// "detect" names no reader, and so covers detection and decompression, and the small parsers besides.
ReadOptions options_for_target() {
  silence_protobuf();
  // The forms of failure are read from text. As a target of their own, they have a corpus without records.
  std::string_view target = environment_variable("MEMLOG_FUZZ_TARGET");
  if (target == "failure") target = "text";
  ReadOptions options{.step_marker = Pattern(R"(^step (\d+))"), .timestamps = true};
  for (const Reader& reader : all_readers()) {
    if (reader.name == target) options.reader = &reader;
  }
  return options;
}

void fuzz(std::string_view bytes) {
  static const ReadOptions options = options_for_target();
  exercise(bytes, options);
  if (options.reader != nullptr) return;
  parse_size(bytes.substr(0, 40));
  plans_from_hlo(bytes);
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

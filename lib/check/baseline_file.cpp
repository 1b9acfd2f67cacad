#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "check/rules.h"
#include "io/decoding.h"

namespace mlog {
namespace {

// Room for some hundred thousand kernels.
constexpr size_t kLargestBaseline = 16 * kMiB;
constexpr int64_t kMostBaselineValues = 1'000'000;
constexpr int kFormatVersion = 1;
constexpr std::string_view kVersionKey = "memlog_baseline";

Bytes size_in(const nlohmann::json& value) {
  if (!value.is_number_unsigned() || value.get<uint64_t>() > kMaxBytes) {
    throw FormatError("a size is not a whole number of bytes");
  }
  return value.get<Bytes>();
}

Baseline from_json(const nlohmann::json& document) {
  if (document.at(std::string(kVersionKey)) != kFormatVersion)
    throw FormatError("it is of a newer format; update memlog");
  Baseline baseline;
  baseline.warm_up = static_cast<size_t>(size_in(document.at("warmup")));
  for (const auto& allocator : document.at("allocators")) {
    PeakProfile& peak = baseline.allocators[allocator.at("name").get<std::string>()];
    peak.bytes = size_in(allocator.at("peak_bytes"));
    if (allocator.contains("reported_peak_bytes")) peak.reported = size_in(allocator.at("reported_peak_bytes"));
    if (allocator.contains("requested_peak_bytes")) peak.repeatable = size_in(allocator.at("requested_peak_bytes"));
    for (const auto& kernel : allocator.at("kernels").items()) peak.by_kernel[kernel.key()] = size_in(kernel.value());
  }
  if (baseline.allocators.empty()) throw FormatError("it has no allocators");
  return baseline;
}

}  // namespace

// Sorted by name, a kernel a line, so that a new baseline makes a readable diff.
void write_baseline(const Baseline& baseline, Output& output) {
  nlohmann::ordered_json allocators = nlohmann::ordered_json::array();
  for (const auto& [name, peak] : baseline.allocators) {
    nlohmann::ordered_json::object_t kernels(peak.by_kernel.begin(), peak.by_kernel.end());
    nlohmann::ordered_json& entry =
        allocators.emplace_back(nlohmann::ordered_json{{"name", name}, {"peak_bytes", peak.bytes}});
    if (peak.reported) entry["reported_peak_bytes"] = *peak.reported;
    if (peak.repeatable) entry["requested_peak_bytes"] = *peak.repeatable;
    entry["kernels"] = std::move(kernels);
  }
  const nlohmann::ordered_json document{
      {kVersionKey, kFormatVersion}, {"warmup", baseline.warm_up}, {"allocators", allocators}};
  output << document.dump(2, ' ', true) << "\n";
}

bool begins_as_baseline(std::string_view head) {
  // A formatter may have sorted the keys.
  static const Pattern opening(R"re(^\x{FEFF}?\s*\{\s*"(memlog_baseline|warmup|allocators|schema_version)")re");
  return opening.found_in(head);
}

std::optional<Baseline> read_baseline(std::unique_ptr<ByteSource> source, const std::string& name) {
  const auto bytes = decode(std::move(source));
  if (!begins_as_baseline(bytes->peek(kKiB))) return std::nullopt;
  const auto unusable = [&](std::string_view cause) {
    return Error("{} is not a usable baseline: {}. Make one with `memlog check --save-baseline FILE`.", name, cause);
  };
  try {
    const std::string_view text = bytes->peek(kLargestBaseline + 1);
    if (text.size() > kLargestBaseline) throw FormatError("it is over {}", format_size(kLargestBaseline));
    if (count_any_of(text, "[{,") > kMostBaselineValues)
      throw FormatError("it has more than {}", count_of(kMostBaselineValues, "value"));
    return from_json(nlohmann::json::parse(text));
  } catch (const nlohmann::json::exception& error) {
    const std::string_view message = error.what();
    throw unusable(message.substr(message.find(' ') + 1));
  } catch (const FormatError& error) {
    throw unusable(error.what());
  }
}

}  // namespace mlog

#include "formats/foreign_format.h"

#include <array>

#include "base/pattern.h"
#include "base/text.h"
#include "formats/sniffing.h"
#include "formats/stream/other_messages.h"

namespace mlog {
namespace {

constexpr std::string_view kWhatIsRead =
    "memlog reads TensorFlow's stderr, record streams (each message after its length as a varint), allocator dumps and "
    "*.xplane.pb profiles, plain or as gzip or zstd.";
constexpr ForeignFormat kAllocationDescriptions{
    "a list of AllocationDescription messages, which have no kernel, step or free",
    "Send each inside a MemoryLogTensorAllocation, and a MemoryLogTensorDeallocation when it is freed."};

std::optional<ForeignFormat> recognise_binary(std::string_view head) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 7> kSignatures{{
      {"\xfd\x37zXZ", "compressed with xz; unpack it first"},
      {"BZh", "compressed with bzip2; unpack it first"},
      {"\x04\x22\x4d\x18", "compressed with lz4; unpack it first"},
      {"PK\x03\x04", "a zip archive; unpack it first"},
      {"\x89PNG", "a PNG image"},
      {"%PDF", "a PDF document"},
      {"\177ELF", "a program"},
  }};
  for (const auto& [signature, description] : kSignatures) {
    if (head.starts_with(signature)) return ForeignFormat{description, kWhatIsRead};
  }
  constexpr size_t kFirstEventSize = 64;
  if (contains(head.substr(0, kFirstEventSize), "brain.Event")) {
    return ForeignFormat{"a TensorBoard event file; memlog reads the *.xplane.pb beside it", kWhatIsRead};
  }
  if (begins_with_allocation_description(head)) return kAllocationDescriptions;
  if (looks_like_text(head)) return std::nullopt;
  return ForeignFormat{"binary data in some other format", kWhatIsRead};
}

std::optional<ForeignFormat> recognise_printed_messages(std::string_view head) {
  static const Pattern step_stats(R"((?m)^\s*(step_stats|dev_stats)\s*\{)");
  static const Pattern text_record(
      R"((?m)^\s*((tensorflow\.)?MemoryLog\w+\s*\{|(step|tensor_\w+|raw_\w+)\s*\{\s*\w+_id:|step_id: -?\d|kernel_name: "))");
  static const Pattern text_description(R"((?m)^\s*(allocation_description\s*\{\s*)?requested_bytes: \d)");
  static const Pattern json_record(R"re(^\s*[\[{](?s:.*)"(allocation_?[iI]d|kernel_?[nN]ame|num_?[bB]ytes)"\s*:)re");
  static const Pattern xla_report(R"(^\s*(BufferAssignment:\s|Total bytes used: \d|Memory Space: ))");
  if (xla_report.found_in(head)) {
    return ForeignFormat{"XLA's plan for the buffers of one program, and not the log of a job",
                         "Save the job's stderr, or run it with `memlog record -- python train.py`, which "
                         "reads these plans itself."};
  }
  if (step_stats.found_in(head))
    return ForeignFormat{"a RunMetadata message in protobuf's text format, which has no ids to match frees by",
                         "Run the job with `memlog record -- python train.py`, or save its stderr."};
  if (text_record.found_in(head)) {
    return ForeignFormat{"protobuf's text format, without the marker that TensorFlow puts before each record",
                         "Write each on one line, as in `__LOG_MEMORY__ MemoryLogStep { step_id: 1 }`, or write them "
                         "in binary, each after its length."};
  }
  if (text_description.found_in(head)) return kAllocationDescriptions;
  if (!json_record.found_in(head)) return std::nullopt;
  return ForeignFormat{
      "JSON, but not one memlog.Record on each line",
      R"(Write each as in {"step": {"stepId": 1}}, with no other keys. `jq -c .` puts indented ones on )"
      "a line each, and `jq -c '.[]'` those of an array."};
}

}  // namespace

std::optional<ForeignFormat> recognise_foreign_format(std::string_view head) {
  if (const std::optional<ForeignFormat> binary = recognise_binary(head)) return binary;
  return recognise_printed_messages(head);
}

}  // namespace mlog

#include "formats/read_log.h"

#include <fmt/format.h>

#include <array>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include "base/error.h"
#include "base/text.h"
#include "base/variant.h"
#include "formats/messages/messages.h"
#include "formats/readers.h"
#include "io/decoding.h"
#include "memlog.pb.h"

namespace mlog {
namespace {

// Room for a stream's first few records, even if one of them is a failure with its chunks.
constexpr size_t kHeadSize = 256 * kKiB;

// A job may take hours to write a whole head, so a live source is read only until its format shows.
std::string_view read_head(PeekableSource& bytes) {
  if (!bytes.is_live()) return bytes.peek(kHeadSize);
  constexpr size_t kEnoughToGuess = 4 * kKiB;
  for (size_t held = bytes.peek(kHeadSize, 0).size();;) {
    const std::string_view head = bytes.peek(kHeadSize, held + 1);
    const Reader& reader = detect_reader(head);
    const bool shows = reader.has_lines ? begins_as_log(head) : reader.sniff(head) == Likeness::kCertain;
    if (shows || head.size() == held || head.size() >= kEnoughToGuess) return head;
    held = head.size();
  }
}

// Counts what passes, to tell an empty log from a useful one.
class CountingSink final : public RecordSink {
 public:
  CountingSink(RecordSink& next, ReadResult& result) : next_(next), result_(result) {}

  void on_records(std::span<const Record> records) override {
    next_.on_records(records);
    // A replay counts for itself. Here it is enough to know that there are some.
    if (result_.all_records() == 0) result_.count(records);
  }

  void on_notice(Notice notice) override {
    std::visit(
        Overloaded{
            [&](const Defect& defect) {
              if (defect.kind != DefectKind::kUnmatchedStepMarker) last_defect_ = defect.detail;
            },
            [&](const UnknownRecord&) { last_defect_ = "its records are of kinds that this version does not know"; },
            [&](const Failure&) { result_.has_failures = true; },
            [&](const RaisedError&) { result_.has_failures = true; },
            [&](const MemoryWarning& warning) { result_.has_failures |= is_of_memory(warning.kind); },
            [&](const AgentFact& fact) {
              if (fact.message->has_host_memory() || fact.message->has_rss_rise()) ++result_.agent_samples;
              if (fact.message->has_fold()) result_.has_folds = true;
            },
            [](const XlaPlan&) {},
            [](const AllocatorLimit&) {},
            [](const ProcessSwitch&) {},
            [](const CaptureStart&) {},
            [](const CaptureEnd&) {},
        },
        notice);
    next_.on_notice(std::move(notice));
  }

  const std::string& last_defect() const { return last_defect_; }

 private:
  RecordSink& next_;
  ReadResult& result_;
  std::string last_defect_;
};

std::string_view how_to_get_records(const Reader& reader, const ReadOptions& options) {
  if (!reader.advice_if_empty.empty()) return reader.advice_if_empty;
  if (options.lines) return "Check that --lines matches the lines with records.";
  return "Run the job with `memlog record -- python train.py`, or set TF_CPP_VMODULE=log_memory=2 before "
         "TensorFlow is imported and save stderr. TF_CPP_MIN_LOG_LEVEL of 1 or more hides the records.";
}

// A file that no reader takes, as told from its first bytes.
struct ForeignFormat {
  std::string_view what;
  std::string_view advice;
};

constexpr std::string_view kWhatIsRead =
    "memlog reads TensorFlow's stderr, record streams (each message after its length as a varint), allocator dumps, "
    "*.xplane.pb profiles and JAX's memory profiles, plain or as gzip or zstd.";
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

// Nothing for ordinary text.
std::optional<ForeignFormat> recognise_foreign_format(std::string_view head) {
  if (const std::optional<ForeignFormat> binary = recognise_binary(head)) return binary;
  static const Pattern step_stats(R"((?m)^\s*(step_stats|dev_stats)\s*\{)");
  static const Pattern text_record(
      R"((?m)^\s*((tensorflow\.)?MemoryLog\w+\s*\{|(step|tensor_\w+|raw_\w+)\s*\{\s*\w+_id:|step_id: -?\d|kernel_name: "))");
  static const Pattern text_description(R"((?m)^\s*(allocation_description\s*\{\s*)?requested_bytes: \d)");
  static const Pattern json_record(R"re(^\s*[\[{](?s:.*)"(allocation_?[iI]d|kernel_?[nN]ame|num_?[bB]ytes)"\s*:)re");
  static const Pattern xla_report(R"(^\s*(BufferAssignment:\s|Total bytes used: \d|Memory Space: ))");
  // Its events may come after other keys, and a list of them alone is one too.
  static const Pattern chrome_trace(
      R"re(^\x{FEFF}?\s*(\{(?s:.*)"traceEvents"\s*:\s*\[|\[\s*\{[^{}]*"ph"\s*:\s*"\w"))re");
  if (chrome_trace.found_in(head)) {
    return ForeignFormat{"a Chrome trace, which times the ops and cannot match allocations to frees",
                         "If the profiler wrote it, name the *.xplane.pb beside it. Otherwise run the job with "
                         "`memlog record -- python train.py`, or save its stderr."};
  }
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

ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink) try {
  const std::unique_ptr<PeekableSource> bytes = decode(std::move(source));
  const std::string head(read_head(*bytes));
  const Reader& reader = options.reader != nullptr ? *options.reader : detect_reader(head);
  if (options.lines && !reader.has_lines) {
    throw Error("cannot use {}: --lines needs a text log. Use it when you convert the text.", name);
  }

  ReadResult result;
  result.has_lines = reader.has_lines;
  result.is_profile = reader.is_profile;
  CountingSink counter(sink, result);
  reader.read(*bytes, options, counter);
  if (const std::optional<Defect> defect = bytes->defect()) counter.on_notice(*defect);
  if (!result.empty()) return result;

  std::string cause = counter.last_defect();
  std::string_view advice = how_to_get_records(reader, options);
  if (cause.empty() && head.empty()) cause = "it is empty";
  if (const auto foreign = recognise_foreign_format(head); cause.empty() && foreign && reader.has_lines) {
    cause = fmt::format("it is {}", foreign->what);
    advice = foreign->advice;
  }
  result.is_log = cause.empty();
  if (!cause.empty()) cause.insert(0, ": ");
  result.explanation_if_empty = fmt::format("{} holds no memory records{}. {}", name, cause, advice);
  return result;
} catch (const FormatError& error) {
  throw Error("cannot use {}: {}", name, error.what());
}

}  // namespace mlog

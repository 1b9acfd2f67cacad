#include "formats/read_log.h"

#include "base/error.h"
#include "base/variant.h"
#include "formats/foreign_format.h"
#include "formats/readers.h"
#include "io/decoding.h"
#include "memlog.pb.h"

namespace mlog {
namespace {

// Room for a stream's first few records, even if one of them is a failure with its chunks.
constexpr size_t kHeadSize = 256 * kKiB;

// Counts what passes, to tell an empty log from a useful one.
class CountingSink final : public RecordSink {
 public:
  CountingSink(RecordSink& next, ReadResult& result) : next_(next), result_(result) {}

  void on_records(std::span<const Record> records) override {
    next_.on_records(records);
    // By now they are in this core's cache.
    result_.count(records);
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
            [&](const MemoryWarning&) { result_.has_failures = true; },
            [&](const AgentFact& fact) {
              if (fact.message->has_host_memory()) ++result_.agent_samples;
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

}  // namespace

ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink) {
  const std::unique_ptr<PeekableSource> bytes = decode(std::move(source));
  const std::string head(bytes->peek(kHeadSize));
  const Reader& reader = options.reader != nullptr ? *options.reader : detect_reader(head);
  if (options.lines && !reader.has_lines) {
    throw Error("cannot use {}: --lines needs a text log. Use it when you convert the text.", name);
  }

  ReadResult result;
  result.has_lines = reader.has_lines;
  result.is_profile = reader.is_profile;
  CountingSink counter(sink, result);
  try {
    reader.read(*bytes, options, counter);
  } catch (const FormatError& error) {
    throw Error("cannot use {}: {}", name, error.what());
  }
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
}

}  // namespace mlog

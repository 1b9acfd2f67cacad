#include "read/read_log.h"

#include "base/error.h"
#include "read/decoding.h"
#include "read/detection.h"
#include "read/stream_reader.h"
#include "read/text_reader.h"
#include "read/whole_message.h"

namespace mlog {
namespace {

constexpr size_t kHeadSize = 256 * kKiB;

// Counts what passes, to tell an empty log from a useful one.
class CountingSink final : public RecordSink {
 public:
  CountingSink(RecordSink& next, ReadResult& result) : next_(next), result_(result) {}

  void on_records(std::span<const Record> records) override {
    for (const Record& record : records) {
      result_.memory_records += static_cast<int>(is_memory_record(record.kind));
      result_.trace_events += static_cast<int>(is_trace(record.kind));
    }
    next_.on_records(records);
  }

  void on_notice(Notice notice) override {
    if (const auto* defect = std::get_if<Defect>(&notice)) {
      if (defect->kind != DefectKind::kUnmatchedStepMarker) last_defect_ = defect->detail;
    } else if (std::holds_alternative<UnknownRecord>(notice)) {
      last_defect_ = "its records are of kinds that this version does not know";
    } else if (!std::holds_alternative<CaptureStart>(notice) && !std::holds_alternative<CaptureEnd>(notice)) {
      result_.has_failures = true;
    }
    next_.on_notice(std::move(notice));
  }

  const std::string& last_defect() const { return last_defect_; }

 private:
  RecordSink& next_;
  ReadResult& result_;
  std::string last_defect_;
};

void read_as(InputFormat format, ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  if (format == InputFormat::kText) return read_text(source, options, sink);
  if (options.lines) throw FormatError("--lines needs a text log. Use it when you convert the text.");
  if (format == InputFormat::kDump) return read_memory_dump(source, sink);
  if (format == InputFormat::kXplane) return read_profile(source, sink);
  read_stream(source, format, options.threads, sink);
}

std::string how_to_get_records(InputFormat format, const ReadOptions& options) {
  if (format == InputFormat::kXplane) {
    return "The profiler sees only the BFC allocator (on a CPU, set TF_CPU_ALLOCATOR_USE_BFC=true), and needs a "
           "host_tracer_level of 2 or more.";
  }
  if (options.lines) return "Check that --lines matches the lines with records.";
  return "Run the job with `memlog record -o run.pb -- python train.py`, or set TF_CPP_VMODULE=log_memory=2 before "
         "TensorFlow is imported and save stderr. TF_CPP_MIN_LOG_LEVEL of 1 or more hides the records.";
}

}  // namespace

ReadResult read_log(std::unique_ptr<ByteSource> source, const std::string& name, const ReadOptions& options,
                    RecordSink& sink) {
  const std::unique_ptr<PeekableSource> bytes = decode(std::move(source));
  const std::string_view head = bytes->peek(kHeadSize);
  ReadResult result;
  result.format = options.format ? *options.format : detect_format(head);
  CountingSink counter(sink, result);
  try {
    read_as(result.format, *bytes, options, counter);
  } catch (const FormatError& error) {
    throw Error("cannot use {}: {}", name, error.what());
  }
  if (const std::optional<Defect> defect = bytes->defect()) counter.on_notice(*defect);

  const auto foreign = result.format == InputFormat::kText ? describe_foreign_format(head) : std::nullopt;
  result.is_log = !result.empty() || (!foreign && !head.empty() && counter.last_defect().empty());
  if (foreign && counter.last_defect().empty()) {
    result.explanation_if_empty = fmt::format(
        "{} holds no memory records: it is {}. memlog reads TensorFlow's stderr, record streams, allocator dumps and "
        "*.xplane.pb profiles, plain or as gzip or zstd.",
        name, *foreign);
  } else {
    const std::string cause = head.empty() && counter.last_defect().empty() ? "it is empty" : counter.last_defect();
    result.explanation_if_empty = fmt::format("{} holds no memory records{}{}. {}", name, cause.empty() ? "" : ": ",
                                              cause, how_to_get_records(result.format, options));
  }
  return result;
}

}  // namespace mlog

#include "read/text_reader.h"

#include "base/error.h"
#include "read/block_buffer.h"
#include "read/line_prefix.h"
#include "read/messages.h"
#include "read/ordered_pipeline.h"

namespace mlog {
namespace {

// Enough to show the user; a log with a new label on each line must not fill memory.
constexpr size_t kMaxProcesses = 1024;
// A line this long will not end: the input is not a log, or is a decompression bomb.
constexpr Bytes kEndlessLine = 256 * kMiB;

class TextStages {
 public:
  struct Block {
    BlockBuffer buffer;
    bool after_oversized_line = false;
    TextBatch batch;
    int64_t line_ends = 0;
  };

  TextStages(ByteSource& source, const ReadOptions& options, TextSequencer& sequencer)
      : source_(source), options_(options), sequencer_(sequencer) {}

  // Ends the block after its last whole line.
  bool fill(Block& block) {
    BlockBuffer& buffer = block.buffer;
    block.after_oversized_line = false;
    if (endless_) return false;
    buffer.restart(leftover_);
    leftover_.clear();
    while (buffer.bytes().size() <= kMaxRecordBytes) {
      const std::string_view added = buffer.read_more(source_);
      if (added.empty()) {
        if (!buffer.bytes().empty()) last_line_open_ = !buffer.bytes().ends_with('\n');
        return !buffer.bytes().empty();
      }
      if (const size_t line_end = added.rfind('\n'); line_end != std::string_view::npos) {
        buffer.split_at(buffer.bytes().size() - added.size() + line_end + 1, leftover_);
        return true;
      }
    }
    block.after_oversized_line = true;
    skip_to_line_end(buffer);
    return true;
  }

  void decode(Block& block) const {
    block.batch.clear();
    block.line_ends = LineScanner(options_, block.batch).scan(block.buffer.bytes());
  }

  bool deliver(Block& block) {
    if (block.after_oversized_line) sequencer_.skip_oversized_line();
    sequencer_.deliver(block.batch, block.line_ends);
    return true;
  }

  bool last_line_open() const { return last_line_open_; }
  bool endless() const { return endless_; }

 private:
  void skip_to_line_end(BlockBuffer& buffer) {
    endless_ = true;
    for (size_t skipped = buffer.bytes().size(); endless_ && skipped < kEndlessLine;
         skipped += BlockBuffer::kReadSize) {
      buffer.restart({});
      const std::string_view added = buffer.read_more(source_);
      const size_t line_end = added.find('\n');
      if (line_end != std::string_view::npos) leftover_ = added.substr(line_end + 1);
      endless_ = !added.empty() && line_end == std::string_view::npos;
    }
    buffer.restart({});
  }

  ByteSource& source_;
  const ReadOptions& options_;
  TextSequencer& sequencer_;
  std::string leftover_;
  bool last_line_open_ = false;
  bool endless_ = false;
};

}  // namespace

void TextSequencer::deliver(TextBatch& batch, int64_t line_ends) {
  batch.visit([&](std::span<Record> records) { deliver_records(records); },
              [&](const TextAside& aside) { deliver_aside(aside); });
  next_line_ += line_ends;
}

void TextSequencer::deliver_records(std::span<Record> records) {
  if (std::exchange(region_comes_next_, false) && records[0].kind == RecordKind::kTraceRegion) {
    records[0].allocator = growing_allocator_;
  }
  // A failure must reach the replay before the frees that follow it.
  deliver_complete_dumps();
  records_ += std::ssize(records);
  last_time_ = records.back().time_micros;
  sink_.on_records(records);
}

void TextSequencer::deliver_complete_dumps() {
  if (!std::exchange(dump_awaits_delivery_, false)) return;
  for (auto& [process, parser] : dumps_) parser.deliver_if_complete();
}

void TextSequencer::deliver_aside(const TextAside& aside) {
  const int64_t line = next_line_ + aside.line;
  switch (aside.kind) {
    using enum TextAside::Kind;
    case kMarker: {
      const std::optional<int64_t> number = parse_integer<int64_t>(aside.text);
      ++markers_;
      sink_.on_record({.kind = RecordKind::kStepBoundary,
                       .numbered = number.has_value(),
                       .step_id = number.value_or(0),
                       .time_micros = last_time_});
      break;
    }
    case kDumpLine: {
      std::string process(process_label(aside.text));
      if (dumps_.size() >= kMaxProcesses && !dumps_.contains(process)) process.clear();
      dumps_.try_emplace(process, process, sink_).first->second.add_line(aside.text, line);
      dump_awaits_delivery_ = true;
      break;
    }
    case kNotice:
      if (!deliver_notice(aside.text, sink_)) damaged_.add(line);
      break;
    case kGrowth:
      growing_allocator_ = aside.text;
      break;
    case kRegion:
      region_comes_next_ = true;
      break;
    case kProcess:
      if (!aside.text.empty() && processes_.size() < kMaxProcesses) processes_.emplace(aside.text);
      break;
    case kUnfinished:
      unfinished_.add(line);
      last_unfinished_line_ = line;
      damaged_.add(line);
      break;
    case kDamaged:
      damaged_.add(line);
      break;
    case kInvalidSize:
      invalid_sizes_.add(line);
      break;
  }
}

bool TextSequencer::looks_wrapped() const {
  // A wrapped record leaves a line that holds its rest; one that a logger cut short does not.
  const int64_t other_lines = next_line_ - 1 - records_ - damaged_.count;
  return unfinished_.count >= 5 && unfinished_.count * 4 > records_ && other_lines >= unfinished_.count;
}

void TextSequencer::finish(bool last_line_open) {
  for (auto& [process, parser] : dumps_) parser.finish();
  if (last_line_open && last_unfinished_line_ == next_line_) {
    --damaged_.count;
    --unfinished_.count;
    sink_.on_notice(
        Defect{DefectKind::kTruncated, 1, fmt::format("the log is cut off inside the record on line {}", next_line_)});
  }
  damaged_.report(sink_, DefectKind::kDamagedRecords, "damaged record",
                  unfinished_.count > 1 ? "skipped (lines cut short or hard-wrapped)" : "skipped", "line");
  oversized_.report(sink_, DefectKind::kOversizedLines, "line", "over 64 MiB skipped", "line");
  invalid_sizes_.report(sink_, DefectKind::kInvalidSizes, "record", "skipped for a negative or absurd size", "line");
  // A label that hardly ever recurs is a line number or a clock.
  if (processes_.size() > 1 && processes_.size() < kMaxProcesses &&
      (processes_.size() <= 8 || std::ssize(processes_) * 2 < records_)) {
    const std::vector<std::string> labels(processes_.begin(), processes_.end());
    sink_.on_notice(Defect{DefectKind::kMultipleProcesses, std::ssize(labels),
                           fmt::format("the records come from {} processes, whose lines begin with {}", labels.size(),
                                       list_some(labels, 4))});
  }
  if (options_.step_marker && markers_ == 0) {
    sink_.on_notice(Defect{DefectKind::kUnmatchedStepMarker, 1,
                           fmt::format("no line matches the step marker '{}'", options_.step_marker->expression())});
  }
}

void read_text(ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  TextSequencer sequencer(options, sink);
  TextStages stages(source, options, sequencer);
  OrderedPipeline(stages).run(options.threads);
  if (sequencer.looks_wrapped()) {
    throw FormatError(
        "its records are hard-wrapped over several lines, the first at line {}. Save the log without wrapping: "
        "redirect stderr to a file (on Windows, from cmd.exe), or use `memlog record`.",
        sequencer.first_unfinished_line());
  }
  sequencer.finish(stages.last_line_open());
  if (stages.endless()) {
    sink.on_notice(Defect{DefectKind::kUnreadInput, 1, "a line had no end after 256 MiB, and the rest went unread"});
  }
}

}  // namespace mlog

#include "formats/text/text_reader.h"

#include <fmt/format.h>

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "formats/messages/messages.h"

namespace mlog {
namespace {

// With this many, the labels are not processes; and a new one on each line must not fill memory.
constexpr size_t kMostLabels = 1024;

// A line this long will not end: the input is not a log, or is a decompression bomb.
constexpr Bytes kEndlessLine = 256 * kMiB;

class TextStages {
 public:
  struct Block {
    BlockBuffer buffer;
    bool after_oversized_line = false;
    TextBatch batch;
    int64_t line_ends = 0;

    bool is_large() const { return buffer.is_large(); }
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
        if (!buffer.bytes().empty()) last_line_open_ = !is_one_of(buffer.bytes().back(), "\r\n");
        return !buffer.bytes().empty();
      }
      if (const size_t line_end = last_line_end_in(added); line_end != kNotFound) {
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
  // Old Macs end each line with a carriage return, and a progress bar may go on for days without a line feed.
  static size_t last_line_end_in(std::string_view added) {
    const size_t line_feed = added.rfind('\n');
    return line_feed == kNotFound && added.size() == BlockBuffer::kReadSize ? added.rfind('\r') : line_feed;
  }

  void skip_to_line_end(BlockBuffer& buffer) {
    endless_ = true;
    for (size_t skipped = buffer.bytes().size(); endless_ && skipped < kEndlessLine;
         skipped += BlockBuffer::kReadSize) {
      buffer.restart({});
      const std::string_view added = buffer.read_more(source_);
      const size_t line_end = added.find('\n');
      if (line_end != kNotFound) leftover_ = added.substr(line_end + 1);
      endless_ = !added.empty() && line_end == kNotFound;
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
  if (region_comes_next_ && records[0].kind == RecordKind::kTraceRegion) {
    records[0].allocator = growing_allocator_;
    records[0].take_fingerprints();
  }
  region_comes_next_ = false;
  // A failure must reach the replay before the frees that follow it.
  failures_.deliver_complete();
  records_ += std::ssize(records);
  last_time_ = records.back().time_micros;
  sink_.on_records(records);
}

void TextSequencer::deliver_aside(const TextAside& aside) {
  const int64_t line = next_line_ + aside.line;
  switch (aside.kind) {
    case TextAside::Kind::kMarker: {
      const std::optional<int64_t> number = parse_integer<int64_t>(aside.text);
      ++markers_;
      sink_.on_record({.kind = RecordKind::kStepBoundary,
                       .numbered = number.has_value(),
                       .step_id = number.value_or(0),
                       .time_micros = last_time_});
      break;
    }
    case TextAside::Kind::kFailureLine:
    case TextAside::Kind::kNearFailureLine:
      failures_.add_line(aside.text, line, aside.kind == TextAside::Kind::kFailureLine);
      break;
    case TextAside::Kind::kNotice:
      // The agent tells of a call, and of the next step, right after the dump of one that has failed.
      failures_.deliver_complete();
      if (!deliver_notice(aside.text, sink_)) damaged_.add(line);
      break;
    case TextAside::Kind::kGrowth:
      growing_allocator_ = aside.text;
      break;
    case TextAside::Kind::kRegion:
      region_comes_next_ = true;
      break;
    case TextAside::Kind::kProcess:
      if (!aside.text.empty() && labels_.size() < kMostLabels) labels_.emplace(aside.text);
      break;
    case TextAside::Kind::kUnfinished:
      unfinished_.add(line);
      last_unfinished_line_ = line;
      damaged_.add(line);
      break;
    case TextAside::Kind::kDamaged:
      damaged_.add(line);
      break;
    case TextAside::Kind::kInvalidSize:
      invalid_sizes_.add(line);
      break;
  }
}

bool TextSequencer::looks_wrapped() const {
  // Threads that write at once break off a few records. Wrapping breaks all but the shortest.
  constexpr int64_t kFewestWrapped = 5;
  constexpr int64_t kMostWholeForEachWrapped = 4;
  if (unfinished_.count < kFewestWrapped || unfinished_.count * kMostWholeForEachWrapped <= records_) return false;
  // A wrapped record leaves a line that holds its rest; one that a logger cut short does not.
  const int64_t other_lines = next_line_ - 1 - records_ - damaged_.count;
  return other_lines >= unfinished_.count;
}

// A label that hardly ever recurs is a line number or a clock, unless there are as few as one machine has GPUs.
bool TextSequencer::labels_are_processes() const {
  constexpr size_t kFewLabels = 8;
  if (labels_.size() < 2 || labels_.size() == kMostLabels) return false;
  return labels_.size() <= kFewLabels || std::ssize(labels_) * 2 < records_;
}

void TextSequencer::finish(bool last_line_open) {
  failures_.finish();
  if (last_line_open && last_unfinished_line_ == next_line_) {
    --damaged_.count;
    --unfinished_.count;
    sink_.on_notice(
        Defect{DefectKind::kTruncated, 1, fmt::format("the log is cut off inside the record on line {}", next_line_)});
  }
  std::string_view fate = "skipped";
  if (unfinished_.count > 1) fate = "skipped (lines cut short or hard-wrapped)";
  damaged_.report(sink_, DefectKind::kDamagedRecords, "damaged record", fate, "line");
  oversized_.report(sink_, DefectKind::kOversizedLines, "line", "over 64 MiB skipped", "line");
  invalid_sizes_.report(sink_, DefectKind::kInvalidSizes, "record", "skipped for a negative or absurd size", "line");
  if (labels_are_processes()) {
    constexpr size_t kLabelsShown = 4;
    const std::vector<std::string> labels(labels_.begin(), labels_.end());
    sink_.on_notice(Defect{DefectKind::kMultipleProcesses, std::ssize(labels),
                           fmt::format("the records come from {} processes, whose lines begin with {}", labels.size(),
                                       list_some(labels, kLabelsShown))});
  }
  if (options_.step_marker && markers_ == 0) {
    sink_.on_notice(Defect{DefectKind::kUnmatchedStepMarker, 1,
                           fmt::format("no line matches the step marker '{}'", options_.step_marker->expression())});
  }
}

Likeness sniff_text(std::string_view /*head*/) { return Likeness::kLastResort; }

void read_text(ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  TextSequencer sequencer(options, sink);
  TextStages stages(source, options, sequencer);
  OrderedPipeline(stages, options.threads).run();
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

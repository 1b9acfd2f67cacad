#include "formats/text/text_reader.h"

#include "base/error.h"
#include "formats/ordered_pipeline.h"
#include "formats/text/text_sequencer.h"
#include "io/input.h"

namespace mlog {
namespace {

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
        if (!buffer.bytes().empty()) last_line_open_ = !buffer.bytes().ends_with('\n');
        return !buffer.bytes().empty();
      }
      if (const size_t line_end = added.rfind('\n'); line_end != kNotFound) {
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

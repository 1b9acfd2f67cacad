// Length-prefixed messages. Such a stream has no landmark to resume from, so reading stops at the first damage.

#include <fmt/format.h>

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "formats/failure/size_checks.h"
#include "formats/framing.h"
#include "formats/limits.h"
#include "formats/messages/messages.h"
#include "formats/pipeline.h"
#include "formats/readers.h"
#include "formats/stream/bare_resolver.h"
#include "formats/stream/wire_format.h"

namespace mlog {
namespace {

bool parses_as_stream(std::string_view head, WireDecoder decode_record) {
  // Three sound records in a row are no accident. Fewer count only where they are all, or the bytes are not text.
  constexpr int kConvincing = 3;
  Arena arena;
  int known = 0;
  std::string_view rest = head;
  while (known < kConvincing) {
    const FrameHeader frame = read_frame_header(rest);
    if (!frame.fits_in(rest.size())) break;
    const std::string_view body = rest.substr(frame.header_size, frame.body_size);
    Record record;
    const Decoded kind = decode_record(body, record, arena);
    const bool is_first = rest.size() == head.size();
    if (kind == Decoded::kMalformed || (body.empty() && !is_first)) break;
    if (kind != Decoded::kUnknownKind && !body.empty()) ++known;
    rest.remove_prefix(frame.size());
  }
  if (known == 0) return false;
  return known == kConvincing || rest.empty() || !looks_like_text(head);
}

// A stream whose first record is cut off, or longer than the head: a failure with its chunks can be.
bool begins_with_long_record(std::string_view head) {
  constexpr uint64_t kNestedWireType = 2;
  constexpr size_t kLongestTimeField = 11;
  const FrameHeader frame = read_frame_header(head);
  if (frame.header_size == 0 || frame.oversized() || frame.fits_in(head.size()) || looks_like_text(head)) return false;
  // A tag is a varint, as a length is.
  const FrameHeader tag = read_frame_header(head.substr(frame.header_size));
  if (tag.header_size == 0 || tag.body_size % 8 != kNestedWireType || tag.body_size / 8 < kFirstKindField) return false;
  const FrameHeader content = read_frame_header(head.substr(frame.header_size + tag.header_size));
  return content.header_size > 0 && frame.body_size - tag.header_size - content.size() <= kLongestTimeField;
}

// A stream of chunks is a dump, with no totals but their own.
Failure failure_from_chunks(std::vector<Chunk> chunks) {
  Bytes in_use = 0;
  for (const Chunk& chunk : chunks) {
    // A sum that is out of range stays so, and is dropped with the chunks.
    if (chunk.in_use && is_valid_size(chunk.size) && is_valid_size(in_use)) in_use += chunk.size;
  }
  Failure failure;
  failure.in_use = Figure{in_use};
  failure.chunks = std::move(chunks);
  return failure;
}

class StreamStages {
 public:
  struct Aside {
    Decoded kind;  // kRecord: one with invalid sizes.
    std::string_view body;
    int64_t offset;
  };

  struct Block {
    BlockBuffer buffer;
    int64_t offset = 0;
    Batch<Aside> batch;

    bool is_large() const { return buffer.is_large(); }
  };

  StreamStages(ByteSource& source, WireDecoder decode_record, RecordSink& sink)
      : source_(source), decode_record_(decode_record), sink_(sink) {}

  // Ends the block after its last whole record.
  bool fill(Block& block) {
    if (read_frame_header(leftover_).oversized()) return false;
    block.buffer.restart(leftover_);
    size_t whole = 0;
    FrameHeader next;
    while (whole == 0 && !next.oversized() && !block.buffer.read_more(source_).empty()) {
      const std::string_view bytes = block.buffer.bytes();
      next = read_frame_header(bytes.substr(whole));
      while (next.fits_in(bytes.size() - whole)) {
        whole += next.size();
        next = read_frame_header(bytes.substr(whole));
      }
    }
    block.buffer.split_at(whole, leftover_);
    block.offset = framed_;
    framed_ += static_cast<int64_t>(whole);
    return whole > 0;
  }

  void decode(Block& block) const {
    Batch<Aside>& batch = block.batch;
    batch.clear();
    const std::string_view bytes = block.buffer.bytes();
    for (size_t at = 0; at < bytes.size();) {
      const FrameHeader frame = read_frame_header(bytes.substr(at));
      const std::string_view body = bytes.substr(at + frame.header_size, frame.body_size);
      Record& record = batch.add_record();
      Decoded kind = decode_record_(body, record, batch.arena);
      // One empty message is step 0 without a handle; a row of them is zeroed disk.
      if (body.empty() && bytes.substr(at + 1).starts_with('\0')) kind = Decoded::kMalformed;
      if (kind != Decoded::kRecord || !record.has_valid_sizes()) {
        batch.records.pop_back();
        batch.add_aside({kind, body, block.offset + static_cast<int64_t>(at)});
        if (kind == Decoded::kMalformed) return;
      } else if (decode_record_ != decode_bare) {
        record.take_fingerprints();  // A bare record may yet be given an allocator.
      }
      at += frame.size();
    }
  }

  bool deliver(Block& block) {
    block.batch.visit(
        [&](std::span<const Record> records) {
          if (damaged_at_) return;
          if (decode_record_ != decode_bare) return sink_.on_records(records);
          for (const Record& record : records) bare_.take(record);
        },
        [&](const Aside& aside) {
          if (!damaged_at_) deliver_aside(aside, block.batch.arena);
        });
    return !damaged_at_;
  }

  void finish() {
    bare_.finish();
    if (!chunks_.empty()) deliver_failure(failure_from_chunks({chunks_.begin(), chunks_.end()}), sink_);
    invalid_sizes_.report(sink_, DefectKind::kInvalidSizes, "record", "skipped for a negative or absurd size", "byte");
    if (damaged_at_) {
      report_unread(*damaged_at_, "is damaged");
    } else if (read_frame_header(leftover_).oversized()) {
      report_unread(framed_, "claims to be over 64 MiB");
    } else if (!leftover_.empty()) {
      sink_.on_notice(Defect{DefectKind::kTruncated, 1,
                             fmt::format("the stream is cut off inside the record at byte {}", framed_)});
    }
  }

 private:
  void report_unread(int64_t offset, std::string_view fault) {
    const std::string unread = source_.count_unread(framed_ + std::ssize(leftover_) - offset);
    sink_.on_notice(Defect{DefectKind::kUnreadInput, 1,
                           fmt::format("the record at byte {} {}, and {} went unread", offset, fault, unread)});
  }

  void deliver_aside(const Aside& aside, Arena& arena) {
    switch (aside.kind) {
      case Decoded::kRecord:
        invalid_sizes_.add(aside.offset);
        break;
      case Decoded::kStepOrFree: {
        Record record;
        decode_bare(aside.body, record, arena);
        bare_.take_step_or_free(record, aside.offset);
        break;
      }
      case Decoded::kChunk:
        if (std::ssize(chunks_) == kMostParts) refuse_as_too_large("a dump", kMostParts, "chunk");
        if (std::optional<Chunk> chunk = decode_memory_chunk(aside.body)) chunks_.push_back(std::move(*chunk));
        break;
      case Decoded::kNotice:
        if (!deliver_notice(aside.body, sink_)) damaged_at_ = aside.offset;
        break;
      case Decoded::kUnknownKind:
        sink_.on_notice(UnknownRecord{std::string(aside.body)});
        break;
      case Decoded::kMalformed:
        damaged_at_ = aside.offset;
        break;
    }
  }

  ByteSource& source_;
  WireDecoder decode_record_;
  RecordSink& sink_;
  // Used while filling.
  std::string leftover_;
  int64_t framed_ = 0;
  // Used while delivering.
  BareResolver bare_{sink_};
  std::deque<Chunk> chunks_;  // A vector would take three times their size as it grows.
  std::optional<int64_t> damaged_at_;
  Tally invalid_sizes_;
};

void read_stream(ByteSource& source, WireDecoder decode_record, unsigned threads, RecordSink& sink) {
  StreamStages stages(source, decode_record, sink);
  OrderedPipeline(stages, threads).run();
  stages.finish();
}

}  // namespace

Likeness sniff_delimited(std::string_view head) {
  if (parses_as_stream(head, decode_envelope)) return Likeness::kCertain;
  if (begins_with_long_record(head)) return Likeness::kPossible;
  return Likeness::kNo;
}

Likeness sniff_bare(std::string_view head) {
  if (parses_as_stream(head, decode_bare)) return Likeness::kLikely;
  return Likeness::kNo;
}

void read_delimited(ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  read_stream(source, decode_envelope, options.threads, sink);
}

void read_bare(ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  read_stream(source, decode_bare, options.threads, sink);
}

}  // namespace mlog

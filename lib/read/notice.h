// The rare things that a log says beside its records. memlog.proto explains each.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/dtype.h"
#include "base/sizes.h"

namespace mlog {

// The values are those of Defect.Kind.
enum class DefectKind : uint8_t {
  kDamagedRecords,
  kTruncated,
  kUnreadInput,
  kOversizedLines,
  kInvalidSizes,
  kUnknownRecords,
  kAmbiguousRecords,
  kMultipleProcesses,
  kUnmatchedStepMarker,
};

struct Defect {
  DefectKind kind;
  int64_t count;
  std::string detail;
};

// The truth is within `tolerance` of `bytes`.
struct Figure {
  Bytes bytes = 0;
  Bytes tolerance = 0;

  Bytes lowest() const { return bytes - tolerance; }
  Bytes highest() const { return bytes + tolerance; }
  bool admits(Bytes exact) const { return exact >= lowest() && exact <= highest(); }
};

struct Chunk {
  uint64_t address = 0;
  Bytes size = 0;
  Bytes requested_size = 0;
  int32_t bin = 0;
  bool in_use = false;
  std::string op_name{};
  uint64_t freed_at_count = 0;
  uint64_t action_count = 0;
  int64_t step_id = 0;
};

struct Bin {
  int32_t number = 0;
  Bytes bytes_in_use = 0;
  Bytes bytes = 0;
  int64_t chunks_in_use = 0;
  int64_t chunks = 0;
};

struct SizeClass {
  Bytes chunk_bytes = 0;
  int64_t chunks = 0;
};

struct SizeSample {
  uint64_t action_count = 0;
  Bytes bytes = 0;
};

struct Failure {
  std::string allocator;
  std::string op_name;
  std::string process;
  std::optional<Figure> request;
  std::optional<Figure> limit;
  std::optional<Figure> in_use;
  std::optional<Figure> peak;
  std::optional<Figure> pool;
  std::optional<Figure> requested_in_use;
  int64_t allocation_count = 0;
  Bytes largest_allocation = 0;
  std::vector<Chunk> chunks;
  std::vector<uint64_t> region_starts;
  std::vector<Bin> bins;
  std::vector<SizeClass> size_classes;
  std::vector<SizeSample> history;
  bool from_text = false;
  int64_t line = 0;
};

struct FailedTensor {
  std::string allocator;
  std::string process;
  std::optional<std::vector<int64_t>> shape;
  Dtype dtype = Dtype::kUnknown;
  std::optional<Bytes> bytes;
  int64_t line = 0;
};

struct HarmlessWarning {
  std::string allocator;
};

struct CaptureStart {
  std::vector<std::string> command;
};

struct CaptureEnd {
  int exit_code = 0;
  int signal = 0;

  int shell_status() const { return signal != 0 ? 128 + (signal & 127) : exit_code; }
};

// A record of a kind newer than this program, kept whole so that `convert` loses nothing.
struct UnknownRecord {
  std::string bytes;
};

using Notice = std::variant<Defect, Failure, FailedTensor, HarmlessWarning, CaptureStart, CaptureEnd, UnknownRecord>;

// Empties each list and figure whose sizes are negative or overflow. Returns whether all were sound.
bool drop_invalid_sizes(Failure& failure);

constexpr size_t kBinCount = 21;
// The bin that holds free chunks of this size.
int32_t bin_of(Bytes size);
// The allocator hands out multiples of 256 bytes.
constexpr Bytes kChunkAlignment = 256;
constexpr Bytes round_to_chunk(Bytes bytes) {
  return (bytes + kChunkAlignment - 1) / kChunkAlignment * kChunkAlignment;
}

}  // namespace mlog

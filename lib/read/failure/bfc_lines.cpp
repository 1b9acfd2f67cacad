#include "read/failure/bfc_lines.h"

#include "base/pattern.h"
#include "base/text.h"
#include "read/failure/printed_numbers.h"
#include "tf/bfc.h"

namespace mlog {
namespace {

// Only a debug build prints these.
void add_debug_fields(std::string_view rest_of_line, Chunk& chunk) {
  static const Pattern op_and_step(R"(by op (.*) action_count (\d+) step (-?\d+))");
  static const Pattern freed_at(R"(freed_at_count (\d+))");
  if (const auto fields = op_and_step.groups<3>(rest_of_line)) {
    const auto [op, actions, step] = *fields;
    chunk.op_name = op;
    chunk.action_count = parse_integer<uint64_t>(actions).value_or(0);
    // Some versions print a negative id unsigned.
    const uint64_t unsigned_id = parse_integer<uint64_t>(step).value_or(0);
    chunk.step_id = parse_integer<int64_t>(step).value_or(static_cast<int64_t>(unsigned_id));
  }
  if (const auto count = freed_at.groups<1>(rest_of_line)) {
    chunk.freed_at_count = parse_integer<uint64_t>((*count)[0]).value_or(0);
  }
}

}  // namespace

std::optional<DumpHeader> parse_dump_header(std::string_view line) {
  static const Pattern header(R"((?:Allocator \((\S+)\) r|R)an out of memory trying to allocate ([\d.]+[A-Za-z]*B))"
                              R"((?:\s+\(rounded to (\d+)\))?(?:\s*requested by op ?(\S*))?)");
  const auto fields = header.groups<4>(line);
  if (!fields) return std::nullopt;
  auto [allocator, size, chunk_size, op] = *fields;
  // The size that the allocator rounded to is printed to the byte.
  if (!chunk_size.empty()) size = chunk_size;
  return DumpHeader{.allocator = allocator,
                    .request = printed_size(size),
                    .op_name = op,
                    .summary_follows = contains(line, "summary follows"),
                    .retries_are_off = contains(line, "freed_by_count")};
}

std::optional<std::string_view> parse_dump_title(std::string_view line) {
  static const Pattern title(R"(BFCAllocator dump for (\S+))");
  const auto name = title.groups<1>(line);
  if (!name) return std::nullopt;
  return (*name)[0];
}

std::optional<BinLine> parse_bin_line(std::string_view line) {
  static const Pattern bin_line(
      R"(Bin\s\((\d+)\):\s*Total Chunks: (\d+), Chunks in use: (\d+)\.?\s+(\S+) allocated for)"
      R"(.*\s(\S+) in use in bin\.\s+(\S+) client-requested in use)");
  const auto fields = bin_line.groups<6>(line);
  if (!fields) return std::nullopt;
  const auto [size, chunks, chunks_in_use, bytes, bytes_in_use, requested] = *fields;
  const Bin bin{.number = bin_of(printed_number(size)),
                .bytes_in_use = printed_size(bytes_in_use).value_or(Figure{}).bytes,
                .bytes = printed_size(bytes).value_or(Figure{}).bytes,
                .chunks_in_use = printed_number(chunks_in_use),
                .chunks = printed_number(chunks)};
  return BinLine{bin, printed_size(requested).value_or(Figure{})};
}

bool is_region_line(std::string_view line) { return contains(line, "Next region of size"); }

std::optional<Chunk> parse_chunk_line(std::string_view line) {
  static const Pattern chunk_line(
      R"((InUse|Chunk|Free)\s+at\s+(?:0x)?([0-9a-fA-F]+)\s+(?:next\s+\d+\s+)?of\s+size\s+(\d+)(.*))");
  const auto fields = chunk_line.groups<4>(line);
  if (!fields) return std::nullopt;
  const auto [state, address, size, rest] = *fields;
  Chunk chunk{.address = parse_integer<uint64_t>(address, 16).value_or(0),
              .size = printed_number(size),
              .bin = kBinOfChunkInUse,
              .in_use = state != "Free"};
  if (!chunk.in_use) chunk.bin = bin_of(chunk.size);
  add_debug_fields(rest, chunk);
  return chunk;
}

std::optional<SizeClass> parse_size_class_line(std::string_view line) {
  static const Pattern size_class(R"((\d+) Chunks of size (\d+) totalling)");
  const auto fields = size_class.groups<2>(line);
  if (!fields) return std::nullopt;
  const auto [count, size] = *fields;
  return SizeClass{.chunk_bytes = printed_number(size), .chunks = printed_number(count)};
}

std::optional<TotalLine> parse_total_line(std::string_view line) {
  static const Pattern total(R"(Sum Total of in-use chunks: (\S+))");
  const auto sum = total.groups<1>(line);
  if (!sum) return std::nullopt;
  return TotalLine{printed_size((*sum)[0])};
}

std::optional<PoolLine> parse_pool_line(std::string_view line) {
  static const Pattern pool_line(R"((?:in pool|total_region_allocated_bytes_): (\S+) memory_limit_: (\S+)\s)");
  const auto fields = pool_line.groups<2>(line);
  if (!fields) return std::nullopt;
  const auto [pool, limit] = *fields;
  return PoolLine{printed_size(pool), printed_size(limit)};
}

bool is_stats_heading(std::string_view line) { return trim(line).ends_with("Stats:"); }

std::optional<StatisticLine> parse_statistic_line(std::string_view line) {
  static const Pattern statistic(R"((?:^|\W)(Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize):\s+([\d.]+[A-Za-z]*))");
  const auto fields = statistic.groups<2>(line);
  if (!fields) return std::nullopt;
  const auto [name, text] = *fields;
  const std::optional<Figure> value = printed_size(text);
  if (!value) return std::nullopt;
  return StatisticLine{name, *value};
}

bool is_picture_line(std::string_view line) {
  static const Pattern picture(R"(\]\s+([*_x]{100}|<allocator contains no memory>))");
  return picture.found_in(line);
}

}  // namespace mlog

#include "formats/failure/bfc_lines.h"

#include "base/pattern.h"
#include "base/text.h"
#include "formats/failure/printed_numbers.h"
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

// The op's name may be empty, so a word on the next line is it only if it stands alone and has a scope, or if the
// allocator's hint follows it.
const Pattern& dump_header_pattern() {
  static const Pattern header = message_pattern(
      R"((?:Allocator \((\S+)\) r|[Rr])an out of memory trying to allocate ([\d.]+[A-Za-z]*B)(?: \(rounded to (\d+)\))?)"
      R"((?: from the \w+ end)?(?:\s*requested by op(?:\x20?(\S+))"
      R"(|\x20*\n((?:[A-Za-z][^\s*]*)?[/_][A-Za-z][^\s*]*)\x20*(?:\n|$)|\x20*\n(\w+) If the cause)?)?)"
      R"((?:( with freed_by_count)|(\. Current allocation summary follows))?)");
  return header;
}

}  // namespace

std::optional<DumpHeader> parse_dump_header(std::string_view line) {
  const auto fields = dump_header_pattern().groups<8>(line);
  if (!fields) return std::nullopt;
  auto [allocator, size, chunk_size, op, scoped_op_below, op_below, freed_by_count, summary_follows] = *fields;
  // The size that the allocator rounded to is printed to the byte.
  if (!chunk_size.empty()) size = chunk_size;
  // In a paste that has lost its line breaks, the hint or the next line's prefix follows an empty name.
  static const Pattern no_name(R"(^(If|[IWE]\d{4}|\d{4}-\d\d-\d\d)$)");
  if (op.empty() || no_name.found_in(op)) op = scoped_op_below.empty() ? op_below : scoped_op_below;
  return DumpHeader{.allocator = allocator,
                    .request = printed_size(size),
                    .op_name = op,
                    .summary_follows = !summary_follows.empty(),
                    .retries_are_off = !freed_by_count.empty()};
}

std::optional<DumpHeader> take_dump_header(PastedLines& line) {
  const std::optional<std::string_view> header = line.take_match(dump_header_pattern());
  if (!header) return std::nullopt;
  return parse_dump_header(*header);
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
              .bin = kNoBin,
              .in_use = state != "Free"};
  if (!chunk.in_use && !contains(rest, "central_gap")) chunk.bin = bin_of(chunk.size);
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
  static const Pattern summary(R"((?:usable by \w+ end ([^\s,]+),.*)?pool size ([^\s,]+), pool limit ([\d.]+\w+))");
  if (const auto sizes = summary.groups<3>(line)) {
    const auto [largest_usable, pool, limit] = *sizes;
    return PoolLine{printed_size(pool), printed_size(limit), printed_size(largest_usable)};
  }
  const auto fields = pool_line.groups<2>(line);
  if (!fields) return std::nullopt;
  const auto [pool, limit] = *fields;
  return PoolLine{printed_size(pool), printed_size(limit)};
}

bool is_stats_heading(std::string_view line) { return trim(line).ends_with("Stats:"); }

std::optional<StatisticLine> take_statistic_line(PastedLines& line) {
  static const Pattern statistic(R"(\b(Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize):[\x20\t]+([\d.]+[A-Za-z]*))");
  const auto fields = line.take<2>(statistic);
  if (!fields) return std::nullopt;
  const auto [name, text] = *fields;
  const std::optional<Figure> value = printed_size(text);
  if (!value) return std::nullopt;
  return StatisticLine{name, *value};
}

void keep_more_precise(std::optional<Figure>& figure, std::optional<Figure> stated) {
  if (stated && (!figure || stated->tolerance <= figure->tolerance)) figure = stated;
}

void note_statistic(const StatisticLine& statistic, Failure& failure) {
  const auto [name, value] = statistic;
  if (name == "Limit") keep_more_precise(failure.limit, value);
  if (name == "InUse") keep_more_precise(failure.in_use, value);
  if (name == "MaxInUse") keep_more_precise(failure.peak, value);
  if (name == "NumAllocs") failure.allocation_count = value.bytes;
  if (name == "MaxAllocSize") failure.largest_allocation = value.bytes;
}

std::optional<std::string_view> parse_usage_bar(std::string_view line) {
  static const Pattern bar(R"((?:^|[\s\]>:|])([*_x]{100})(?:\s|$)|<allocator contains no memory>)");
  const auto cells = bar.groups<1>(line);
  if (!cells) return std::nullopt;
  return (*cells)[0];
}

}  // namespace mlog

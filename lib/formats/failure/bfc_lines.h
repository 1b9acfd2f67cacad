// The single lines of the BFC allocator's dump, in every layout since TensorFlow 0.8. Each function gives nothing for
// a line of another kind.
#pragma once

#include <optional>
#include <string_view>

#include "model/failure.h"
#include "formats/failure/pasted_lines.h"

namespace mlog {

constexpr std::string_view kDumpLandmarks =
    R"(Allocator \(|[Rr]an out of memory|BFCAllocator\sdump|Bin\s\(|Next\sregion|(InUse|Chunk|Free)\s+at\s|Chunks\sof\ssize)"
    R"(|Sum\sTotal|memory_limit_|pool\slimit\s|(Stats|Limit|InUse|NumAllocs|MaxAllocSize):|[*_x]{100}|contains\sno\smemory)";

struct DumpHeader {
  std::string_view allocator;  // Empty up to TensorFlow 1.0.
  std::optional<Figure> request;
  std::string_view op_name;
  bool summary_follows;
  bool retries_are_off;
};
std::optional<DumpHeader> parse_dump_header(std::string_view line);
std::optional<DumpHeader> take_dump_header(PastedLines& line);

// Gives the allocator's name.
std::optional<std::string_view> parse_dump_title(std::string_view line);

struct BinLine {
  Bin bin;
  Figure requested_in_use;
};
std::optional<BinLine> parse_bin_line(std::string_view line);

bool is_region_line(std::string_view line);
std::optional<Chunk> parse_chunk_line(std::string_view line);
std::optional<SizeClass> parse_size_class_line(std::string_view line);

// The figures are absent where they cannot be read.
struct TotalLine {
  std::optional<Figure> in_use;
};
std::optional<TotalLine> parse_total_line(std::string_view line);

struct PoolLine {
  std::optional<Figure> pool;
  std::optional<Figure> limit;
  std::optional<Figure> largest_usable{};
};
std::optional<PoolLine> parse_pool_line(std::string_view line);

bool is_stats_heading(std::string_view line);

struct StatisticLine {
  std::string_view name;  // Limit, InUse, MaxInUse, NumAllocs or MaxAllocSize.
  Figure value;
};
std::optional<StatisticLine> take_statistic_line(PastedLines& line);
void note_statistic(const StatisticLine& statistic, Failure& failure);
// Of two statements of one figure.
void keep_more_precise(std::optional<Figure>& figure, std::optional<Figure> stated);

// The hundred characters that draw the pool, and end the dump. Empty for an empty pool.
std::optional<std::string_view> parse_usage_bar(std::string_view line);

}  // namespace mlog

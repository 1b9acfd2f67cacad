// What the BFC allocator prints when a request fails, in every layout since TensorFlow 0.8. These are the lines that
// others need to know too. Each function gives nothing for a line of another kind.
#pragma once

#include <optional>
#include <string_view>

#include "formats/failure/pasted_lines.h"
#include "model/failure.h"

namespace mlog {

struct DumpHeader {
  std::string_view allocator;  // Empty up to TensorFlow 1.0.
  std::optional<Figure> request;
  std::string_view op_name;
  bool summary_follows;
  bool retries_are_off;
};
std::optional<DumpHeader> parse_dump_header(std::string_view line);

// The hundred characters that draw the pool, and end the dump. Empty for an empty pool.
std::optional<std::string_view> parse_usage_bar(std::string_view line);

// cuda_malloc_async prints the same statistics.
struct StatisticLine {
  std::string_view name;  // Limit, InUse, MaxInUse, NumAllocs or MaxAllocSize.
  Figure value;
};
std::optional<StatisticLine> take_statistic_line(PastedLines& line);
void note_statistic(const StatisticLine& statistic, Failure& failure);

}  // namespace mlog

#include "tf/failure_limits.h"

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace mlog {
namespace {

constexpr std::string_view kReadItsBeginning =
    "The first failure has usually caused the rest, so give memlog the log's beginning, as with `head`.";

size_t bytes_of_shape(const std::optional<std::vector<int64_t>>& shape) {
  return shape ? shape->size() * sizeof(int64_t) : 0;
}

size_t bytes_in_dump(const Failure& dump) {
  size_t bytes = dump.allocator.size() + dump.op_name.size() + dump.process.size() + dump.usage_bar.size() +
                 dump.region_starts.size() * sizeof(uint64_t) + dump.bins.size() * sizeof(Bin) +
                 dump.size_classes.size() * sizeof(SizeClass) + dump.history.size() * sizeof(SizeSample);
  // The list of holders is made of two more.
  constexpr size_t kCopiesOfName = 3;
  for (const Chunk& chunk : dump.chunks) bytes += sizeof chunk + kCopiesOfName * chunk.op_name.size();
  return bytes;
}

size_t bytes_in_error(const RaisedError& error) {
  size_t bytes = error.allocator.size() + error.op.size() + error.program.size() + error.source.size() +
                 error.quote.size() + bytes_of_shape(error.shape);
  for (const ListedBuffer& buffer : error.buffers)
    bytes += sizeof buffer + buffer.name.size() + buffer.source.size() + bytes_of_shape(buffer.shape);
  return bytes;
}

}  // namespace

Bytes bytes_to_keep(const LoggedFailure& logged) {
  // A vector that grows has two copies for a moment.
  const size_t own = 2 * sizeof logged;
  return static_cast<Bytes>(own + bytes_in_dump(logged.failure)) + bytes_to_keep(logged.error);
}

Bytes bytes_to_keep(const std::optional<RaisedError>& error) {
  return error ? static_cast<Bytes>(bytes_in_error(*error)) : 0;
}

void check_dump_rows(int64_t rows, int64_t line) {
  if (rows <= kMostDumpRows) return;
  throw LimitError(
      "the allocator's dump has over {} rows by line {}. Its totals are enough for a cause, so leave the rows out: "
      "`grep -Ev '(InUse|Chunk|Free) +at |Chunks of size'`.",
      with_commas(kMostDumpRows), with_commas(line));
}

void check_message_count(int64_t messages, int64_t line) {
  if (messages <= kMostMessages) return;
  throw LimitError(
      "it has over {} errors and warnings about memory by line {}. Leave out the ones that repeat with `grep -v`, or "
      "give memlog only the lines before that one, with `head`.",
      with_commas(kMostMessages), with_commas(line));
}

void check_job_lines(int64_t lines, int64_t line) {
  if (lines <= kMostJobLines) return;
  throw LimitError(
      "it has over {} lines of tracebacks and epochs by line {}. Leave out the ones that repeat with `grep -v`.",
      with_commas(kMostJobLines), with_commas(line));
}

void check_failure_bytes(Bytes bytes) {
  if (bytes <= kMostFailureBytes) return;
  throw LimitError("its failures and dumps take over {} to hold. {}", format_size(kMostFailureBytes),
                   kReadItsBeginning);
}

void check_failure_count(size_t failures) {
  if (failures <= kMostExplainedFailures) return;
  throw LimitError("the log has {} failures, and memlog explains up to {}. {}",
                   with_commas(static_cast<int64_t>(failures)), with_commas(kMostExplainedFailures), kReadItsBeginning);
}

}  // namespace mlog

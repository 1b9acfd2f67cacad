// How much a log may say about failures. Each limit is far above what a job prints, and keeps a small compressed file
// from taking much memory or time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "base/sizes.h"
#include "model/failure.h"

namespace mlog {

// Of the dumps that are being read at one time. A dump of this many also fits into one record of a stream.
constexpr int64_t kMostDumpRows = 1'000'000;
// Errors, warnings and other lines about memory in a text.
constexpr int64_t kMostMessages = 400'000;
// Frames of tracebacks, epochs and the like, which cost less.
constexpr int64_t kMostJobLines = 2'000'000;
// Each of these counts once more for each so many bytes of its line.
constexpr size_t kBytesCountedAsLine = 256;
// Of all that may be failures, as they are kept: over two million chunks, or 50,000 short errors.
constexpr Bytes kMostFailureBytes = 200 * kMiB;
constexpr size_t kMostExplainedFailures = 10'000;
// NumPy allows no more. A longer shape is left out.
constexpr size_t kMostPrintedDimensions = 64;

// What it takes to keep the failure, but for its live buffers.
Bytes bytes_to_keep(const LoggedFailure& logged);
// The error's part of that.
Bytes bytes_to_keep(const std::optional<RaisedError>& error);

// Each throws LimitError past its limit.
void check_dump_rows(int64_t rows, int64_t line);
void check_message_count(int64_t messages, int64_t line);
void check_job_lines(int64_t lines, int64_t line);
void check_failure_bytes(Bytes bytes);
void check_failure_count(size_t failures);

}  // namespace mlog

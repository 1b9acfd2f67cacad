// A run for other viewers: Perfetto, pprof and flame graphs.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/output.h"
#include "session/session.h"

namespace mlog {

enum class Metric : uint8_t { kPeak, kAllocated, kLeaked };

// A kernel's line, layer and name scopes as a call stack, root first. With several allocators, each is a root of its
// own.
struct Stack {
  std::vector<std::string> frames;
  std::string allocator;
  Bytes bytes;
};

// Throws Error if the log cannot support the metric: an empty profile would read as "nothing".
std::vector<Stack> profile_stacks(const Session& session, Metric metric);

std::string_view explain_empty_profile(Metric metric);

// One line a stack, as flamegraph.pl and speedscope read them.
void write_folded(std::span<const Stack> stacks, Output& output);

// The Profile of proto/pprof.proto. The output must be gzip-compressed.
void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output);

// Chrome's trace JSON, for Perfetto: a counter for each allocator, steps as slices, and buffer lifetimes.
// The session must allow a second pass, and have the log's timestamps.
void write_perfetto(const Session& session, Bytes min_bytes, Output& output);

}  // namespace mlog

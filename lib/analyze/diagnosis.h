#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyze/pool_layout.h"
#include "replay/run.h"

namespace mlog {

enum class FailureVerdict : uint8_t { kRequestExceedsLimit, kExhausted, kFragmented, kUnknown };

// Chunks in use, and what is known of their content.
struct Holder {
  std::string kernel;
  Bytes bytes = 0;
  int64_t buffers = 0;
  uint64_t address = 0;            // Of the largest.
  const Buffer* buffer = nullptr;  // The largest, where a record describes it.
};

// What the user knows and the dump does not.
struct GivenFigures {
  std::optional<Bytes> request;
  std::optional<Bytes> limit;
};

struct Diagnosis {
  const LoggedFailure* logged = nullptr;
  int64_t number = 0;  // In the log, from 1.
  std::optional<int64_t> step;
  FailureVerdict verdict = FailureVerdict::kUnknown;
  std::vector<std::string> missing;  // What an unknown verdict lacks.
  std::optional<Figure> request;
  std::optional<Figure> limit;
  std::optional<Figure> in_use;
  std::optional<Bytes> free;  // The limit less the bytes in use.
  std::optional<Bytes> pool;
  std::optional<Bytes> pool_free;
  std::optional<Bytes> largest_free;
  std::optional<double> fragmentation;
  std::optional<Figure> padding;
  bool pinned_host_memory = false;
  bool could_not_grow = false;  // The limit left room for a new region, so the device refused one.
  PoolLayout layout;
  std::vector<SizeClass> size_classes;  // Largest total first.
  std::vector<Holder> holders;          // By kernel, largest first.
  std::vector<Holder> in_the_way;       // Single buffers.
  Warnings warnings;

  const Failure& failure() const { return logged->failure; }
};

// The result points into the run.
std::vector<Diagnosis> diagnose_failures(const Run& run, const GivenFigures& given);

// The name of each chunk's content, from the records or from a debug build; empty where neither has one.
std::vector<Holder> name_chunks(const LoggedFailure& logged, std::span<const Chunk* const> chunks, const Names& names);

}  // namespace mlog

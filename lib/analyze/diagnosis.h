#pragma once

#include <optional>
#include <vector>

#include "analyze/holders.h"
#include "analyze/pool_layout.h"
#include "model/logged_failure.h"
#include "model/warning.h"

namespace mlog {

enum class FailureVerdict : uint8_t { kRequestExceedsLimit, kExhausted, kFragmented, kUnknown };

// What an unknown verdict lacks.
enum class MissingFact : uint8_t {
  kRequest,
  kLimit,
  kInUse,
  kRequestThatFailed,  // The one that is known would have fitted.
  kExactSizes,         // The rounded ones are too close to call.
};

// What the user knows and the dump does not.
struct GivenFigures {
  std::optional<Bytes> request;
  std::optional<Bytes> limit;
};

struct Diagnosis {
  const LoggedFailure* logged = nullptr;
  std::optional<int64_t> step;
  FailureVerdict verdict = FailureVerdict::kUnknown;
  std::vector<MissingFact> missing;
  std::optional<Figure> request;
  std::optional<Figure> limit;
  std::optional<Figure> in_use;
  std::optional<Bytes> free;  // The limit less the bytes in use.
  std::optional<Bytes> pool;
  std::optional<Bytes> pool_free;
  std::optional<Bytes> largest_free;
  std::optional<double> fragmentation;
  std::optional<Figure> padding;
  bool could_not_grow = false;  // The limit left room for a new region, so the device refused one.
  PoolLayout layout;
  std::vector<SizeClass> size_classes;  // Largest total first.
  std::vector<Holder> holders;          // By kernel, largest first.
  std::vector<Holder> in_the_way;       // Single buffers.
  Warnings warnings;

  const Failure& failure() const { return logged->failure; }
};

// The result points into `logged`. `step` is the number of the step in which it failed, where that is known.
Diagnosis diagnose(const LoggedFailure& logged, std::optional<int64_t> step, const Names& names,
                   const GivenFigures& given);

}  // namespace mlog

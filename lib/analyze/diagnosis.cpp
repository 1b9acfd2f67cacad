#include "analyze/diagnosis.h"

#include <algorithm>
#include <map>

#include "base/hash_map.h"
#include "tf/bfc.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

std::optional<Bytes> tensor_bytes(const FailedTensor& tensor, std::optional<int> width) {
  if (tensor.bytes || !tensor.shape || !width) return tensor.bytes;
  Bytes bytes = *width;
  for (const int64_t size : *tensor.shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes) || !is_valid_size(bytes)) return std::nullopt;
  }
  return bytes;
}

// An exact figure takes the place of none, or of a rounded one that agrees with it.
void prefer_exact(std::optional<Figure>& figure, std::optional<Bytes> exact) {
  if (!exact) return;
  if (!figure || (figure->tolerance > 0 && figure->admits(*exact))) figure = Figure{*exact};
}

std::optional<Figure> request_of(const LoggedFailure& logged, std::optional<Bytes> given) {
  std::optional<Figure> request = logged.failure.request;
  if (given) request = Figure{*given};
  if (!logged.tensor) return request;
  const FailedTensor& tensor = *logged.tensor;
  prefer_exact(request, tensor_bytes(tensor, dtype_width(tensor.dtype)));
  if (request && !tensor.dtype.known()) {
    // The oldest errors give no dtype, but only one width can agree with the rounded request.
    for (int width = 1; width <= kWidestElement; width *= 2) prefer_exact(request, tensor_bytes(tensor, width));
  }
  return request;
}

void settle_figures(Diagnosis& result, const GivenFigures& given) {
  const Failure& failure = result.failure();
  const PoolLayout& layout = result.layout;
  result.request = request_of(*result.logged, given.request);
  result.limit = failure.limit;
  if (given.limit) result.limit = Figure{*given.limit};
  result.in_use = failure.in_use;
  if (failure.pool) result.pool = failure.pool->bytes;
  if (layout.complete) {
    prefer_exact(result.in_use, layout.in_use);
    result.pool = layout.in_use + layout.free;
    result.largest_free = layout.largest_free;
    if (layout.free > 0) {
      result.fragmentation = static_cast<double>(layout.free - layout.largest_free) / static_cast<double>(layout.free);
    }
  }
  if (!result.in_use) return;
  if (result.limit) result.free = std::max<Bytes>(0, result.limit->bytes - result.in_use->bytes);
  if (result.pool) result.pool_free = std::max<Bytes>(0, *result.pool - result.in_use->bytes);
}

// A binary dump has each chunk's request. For a text dump, the records must.
std::optional<Bytes> exactly_requested(const LoggedFailure& logged) {
  IntegerMap<uint64_t, Bytes> recorded;
  for (const Buffer& buffer : logged.live) recorded[buffer.address] = buffer.requested;
  Bytes total = 0;
  for (const Chunk& chunk : logged.failure.chunks) {
    if (!chunk.in_use) continue;
    Bytes requested = chunk.requested_size;
    if (logged.failure.from_text) {
      if (!recorded.contains(chunk.address)) return std::nullopt;
      requested = recorded[chunk.address];
    }
    total += std::min(chunk.size, requested);
  }
  return total;
}

std::optional<Figure> padding_of(const Diagnosis& result) {
  if (!result.in_use) return std::nullopt;
  if (result.layout.complete) {
    if (const auto requested = exactly_requested(*result.logged)) return Figure{result.layout.in_use - *requested};
  }
  // What is left is the rounded sum of each bin.
  const Failure& failure = result.failure();
  if (!failure.requested_in_use || !bins_cover_pool(failure)) return std::nullopt;
  return Figure{std::max<Bytes>(0, result.in_use->bytes - failure.requested_in_use->bytes),
                result.in_use->tolerance + failure.requested_in_use->tolerance};
}

// However the figures were rounded.
bool surely_had_room(const Diagnosis& result) {
  if (!result.request || !result.in_use) return false;
  if (result.limit) return result.request->highest() <= result.limit->lowest() - result.in_use->highest();
  return result.layout.complete && result.request->highest() <= result.layout.free;
}

FailureVerdict verdict_of(const Diagnosis& result) {
  if (!result.request) return FailureVerdict::kUnknown;
  if (result.limit) {
    const Bytes least = result.request->lowest();
    if (least > result.limit->highest()) return FailureVerdict::kRequestExceedsLimit;
    if (result.in_use && least > result.limit->highest() - result.in_use->lowest()) return FailureVerdict::kExhausted;
  }
  // Where the chunks are missing, the failure itself shows that none was large enough.
  if (surely_had_room(result) && result.largest_free.value_or(0) < result.request->highest()) {
    return FailureVerdict::kFragmented;
  }
  return FailureVerdict::kUnknown;
}

std::vector<MissingFact> missing_facts(const Diagnosis& result) {
  std::vector<MissingFact> missing;
  if (surely_had_room(result)) missing.push_back(MissingFact::kRequestThatFailed);
  if (!result.request) missing.push_back(MissingFact::kRequest);
  if (!result.limit) missing.push_back(MissingFact::kLimit);
  if (!result.in_use) missing.push_back(MissingFact::kInUse);
  if (missing.empty()) missing.push_back(MissingFact::kExactSizes);
  return missing;
}

std::vector<SizeClass> size_classes_of(const Failure& failure, const PoolLayout& layout) {
  std::vector<SizeClass> classes = failure.size_classes;
  if (layout.complete) {
    std::map<Bytes, int64_t> counts;
    for (const Chunk& chunk : failure.chunks) {
      if (chunk.in_use) ++counts[chunk.size];
    }
    classes.clear();
    for (const auto& [size, count] : counts) classes.push_back({size, count});
  }
  std::ranges::stable_sort(classes, std::greater(),
                           [](const SizeClass& group) { return group.chunk_bytes * group.chunks; });
  return classes;
}

Warnings gaps_in(const Diagnosis& result) {
  const int64_t number = result.logged->number;
  Warnings warnings;
  if (!result.layout.complete) {
    warnings.push_back({Anomaly::kIncompleteDump, 1, seen::MissingChunks{number, !result.layout.chunks.empty()}});
  }
  const auto is_rounded = [](const std::optional<Figure>& figure) { return figure && figure->tolerance > 0; };
  std::vector<FailureFigure> rounded;
  if (is_rounded(result.request)) rounded.push_back(FailureFigure::kRequest);
  if (is_rounded(result.limit)) rounded.push_back(FailureFigure::kLimit);
  if (is_rounded(result.in_use)) rounded.push_back(FailureFigure::kInUse);
  if (is_rounded(result.padding)) rounded.push_back(FailureFigure::kPadding);
  if (!rounded.empty()) {
    warnings.push_back({Anomaly::kRoundedSizes, std::ssize(rounded), seen::RoundedFigures{number, rounded}});
  }
  return warnings;
}

}  // namespace

Diagnosis diagnose(const LoggedFailure& logged, std::optional<int64_t> step, const Names& names,
                   const GivenFigures& given) {
  Diagnosis result;
  result.logged = &logged;
  result.step = step;
  result.layout = lay_out(logged.failure);
  settle_figures(result, given);
  result.padding = padding_of(result);
  result.verdict = verdict_of(result);
  if (result.verdict == FailureVerdict::kUnknown) result.missing = missing_facts(result);
  result.size_classes = size_classes_of(logged.failure, result.layout);
  result.holders = holders_by_kernel(logged, result.layout, names);
  if (result.verdict == FailureVerdict::kFragmented && result.request) {
    const Bytes request = round_to_chunk(result.request->bytes);
    result.could_not_grow = result.limit && result.pool && result.limit->lowest() - *result.pool >= request;
    if (result.layout.complete) {
      result.in_the_way = name_chunks(logged, chunks_in_the_way(result.layout, request), names);
    }
  }
  result.warnings = gaps_in(result);
  return result;
}

}  // namespace mlog

#include "analyze/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"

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

// An exact figure takes the place of a rounded one that agrees with it.
void sharpen(std::optional<Figure>& figure, std::optional<Bytes> exact) {
  if (exact && (!figure || (figure->tolerance > 0 && figure->admits(*exact)))) figure = Figure{*exact};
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

void settle_figures(Diagnosis& result, const GivenFigures& given) {
  const Failure& failure = result.failure();
  const PoolLayout& layout = result.layout;
  result.request = given.request ? Figure{*given.request} : failure.request;
  if (const std::optional<FailedTensor>& tensor = result.logged->tensor) {
    sharpen(result.request, tensor_bytes(*tensor, dtype_width(tensor->dtype)));
    // The oldest errors give no dtype, but only one width can agree with the rounded request.
    for (int width = 1; result.request && tensor->dtype == Dtype::kUnknown && width <= 16; width *= 2) {
      sharpen(result.request, tensor_bytes(*tensor, width));
    }
  }
  result.limit = given.limit ? Figure{*given.limit} : failure.limit;
  result.in_use = failure.in_use;
  if (failure.pool) result.pool = failure.pool->bytes;
  if (layout.complete) {
    sharpen(result.in_use, layout.in_use);
    result.pool = layout.in_use + layout.free;
    result.largest_free = layout.largest_free;
    if (layout.free > 0)
      result.fragmentation = static_cast<double>(layout.free - layout.largest_free) / static_cast<double>(layout.free);
  }
  if (!result.in_use) return;
  if (result.limit) result.free = std::max<Bytes>(0, result.limit->bytes - result.in_use->bytes);
  if (result.pool) result.pool_free = std::max<Bytes>(0, *result.pool - result.in_use->bytes);
}

std::optional<Figure> padding_of(const Diagnosis& result) {
  const Failure& failure = result.failure();
  if (!result.in_use) return std::nullopt;
  // Records have the exact request. A text dump has only a rounded sum for each bin.
  IntegerMap<uint64_t, Bytes> recorded;
  for (const Buffer& buffer : result.logged->live) recorded[buffer.address] = buffer.requested;
  Bytes requested = 0;
  bool exact = result.layout.complete;
  for (const Chunk& chunk : failure.chunks) {
    if (!chunk.in_use) continue;
    exact = exact && (!failure.from_text || recorded.contains(chunk.address));
    requested += std::min(chunk.size, failure.from_text ? recorded[chunk.address] : chunk.requested_size);
  }
  if (exact) return Figure{result.layout.in_use - requested};
  if (!failure.requested_in_use || !bins_cover_pool(failure)) return std::nullopt;
  return Figure{std::max<Bytes>(0, result.in_use->bytes - failure.requested_in_use->bytes),
                result.in_use->tolerance + failure.requested_in_use->tolerance};
}

FailureVerdict judge(Diagnosis& result) {
  using enum FailureVerdict;
  const std::optional<Figure>& request = result.request;
  const std::optional<Figure>& limit = result.limit;
  const std::optional<Figure>& in_use = result.in_use;
  if (request && limit && request->lowest() > limit->highest()) return kRequestExceedsLimit;
  if (request && limit && in_use && request->lowest() > limit->highest() - in_use->lowest()) return kExhausted;
  if (request && in_use) {
    const bool room = (limit && request->highest() <= limit->lowest() - in_use->highest()) ||
                      (!limit && result.layout.complete && request->highest() <= result.layout.free);
    // Where the chunks are missing, the failure itself shows that none was large enough.
    if (room && result.largest_free.value_or(0) < request->highest()) return kFragmented;
    if (room) result.missing.emplace_back("the request that failed (one of this size would have fitted)");
  }
  if (!request) result.missing.emplace_back("the size of the request");
  if (!limit) result.missing.emplace_back("the allocator's limit");
  if (!in_use) result.missing.emplace_back("the bytes in use");
  if (result.missing.empty()) result.missing.emplace_back("exact sizes (the rounded ones are too close to call)");
  return kUnknown;
}

std::vector<Holder> holders_of(const Diagnosis& result, const Names& names) {
  std::vector<Holder> parts;
  if (result.layout.complete) {
    std::vector<const Chunk*> in_use;
    std::ranges::copy_if(result.layout.chunks, std::back_inserter(in_use), &Chunk::in_use);
    parts = name_chunks(*result.logged, in_use, names);
  } else {
    for (const Buffer& buffer : result.logged->live)
      parts.push_back({names[buffer.kernel], buffer.bytes, 1, buffer.address, &buffer});
  }
  std::ranges::stable_sort(parts, std::greater(), &Holder::bytes);
  std::map<std::string, Holder> by_kernel;
  for (const Holder& part : parts) {
    const auto [entry, added] = by_kernel.try_emplace(part.kernel, part);
    if (added) continue;
    entry->second.bytes += part.bytes;
    ++entry->second.buffers;
  }
  std::vector<Holder> holders;
  if (by_kernel.size() == by_kernel.count("")) return holders;
  for (auto& [kernel, holder] : by_kernel) {
    if (kernel.empty()) holder.kernel = "(not in the records)";
    holders.push_back(std::move(holder));
  }
  std::ranges::stable_sort(holders, std::greater(), &Holder::bytes);
  return holders;
}

void warn_of_gaps(Diagnosis& result) {
  const std::string which = fmt::format("failure {}", result.number);
  if (!result.layout.complete) {
    result.warnings.push_back({Anomaly::kIncompleteDump, 1,
                               result.layout.chunks.empty()
                                   ? "the log lists no chunks for " + which
                                   : "the chunks of " + which + " do not add up to its totals"});
  }
  std::vector<std::string> rounded;
  for (const auto& [figure, name] : {std::pair(result.request, "request"), std::pair(result.limit, "limit"),
                                     std::pair(result.in_use, "bytes in use"), std::pair(result.padding, "padding")}) {
    if (figure && figure->tolerance > 0) rounded.emplace_back(name);
  }
  if (!rounded.empty()) {
    result.warnings.push_back({Anomaly::kRoundedSizes, std::ssize(rounded),
                               fmt::format("rounded sizes in {} ({})", which, join(rounded, ", "))});
  }
}

Diagnosis diagnose(const Run& run, const LoggedFailure& logged, const GivenFigures& given) {
  Diagnosis result;
  result.logged = &logged;
  result.number = &logged - run.failures.data() + 1;
  if (logged.run == run.number) result.step = run.steps.number_at(logged.span);
  result.layout = lay_out(logged.failure);
  settle_figures(result, given);
  result.padding = padding_of(result);
  result.verdict = judge(result);
  result.pinned_host_memory = contains(logged.failure.allocator, "host_bfc");
  result.size_classes = size_classes_of(logged.failure, result.layout);
  result.holders = holders_of(result, *run.names);
  if (result.verdict == FailureVerdict::kFragmented && result.request) {
    const Bytes request = round_to_chunk(result.request->bytes);
    result.could_not_grow = result.limit && result.pool && result.limit->lowest() - *result.pool >= request;
    if (result.layout.complete)
      result.in_the_way = name_chunks(logged, chunks_in_the_way(result.layout, request), *run.names);
  }
  warn_of_gaps(result);
  return result;
}

}  // namespace

std::vector<Holder> name_chunks(const LoggedFailure& logged, std::span<const Chunk* const> chunks, const Names& names) {
  IntegerMap<uint64_t, const Buffer*> by_address;
  for (const Buffer& buffer : logged.live) by_address[buffer.address] = &buffer;
  std::vector<Holder> holders;
  for (const Chunk* chunk : chunks) {
    const auto found = chunk->in_use ? by_address.find(chunk->address) : by_address.end();
    const Buffer* buffer = found == by_address.end() ? nullptr : found->second;
    std::string kernel = chunk->in_use ? chunk->op_name : "";
    if (buffer != nullptr && (kernel.empty() || buffer->origin != Origin::kUnnamed)) kernel = names[buffer->kernel];
    holders.push_back({std::move(kernel), chunk->size, 1, chunk->address, buffer});
  }
  return holders;
}

std::vector<Diagnosis> diagnose_failures(const Run& run, const GivenFigures& given) {
  std::vector<Diagnosis> results;
  results.reserve(run.failures.size());
  for (const LoggedFailure& logged : run.failures) results.push_back(diagnose(run, logged, given));
  return results;
}

}  // namespace mlog

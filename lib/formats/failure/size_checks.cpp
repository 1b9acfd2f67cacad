#include "formats/failure/size_checks.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "tf/bfc.h"

namespace mlog {
namespace {

constexpr Bytes kInvalidSize = -1;

// What each item adds to a sum that some report will make of its list.
Bytes summand_of(const Chunk& chunk) {
  if (chunk.size < 0 || chunk.requested_size < 0) return kInvalidSize;
  return std::max(chunk.size, chunk.requested_size);
}

Bytes summand_of(const Bin& bin) {
  const auto [lowest, highest] = std::minmax({bin.bytes, bin.bytes_in_use, bin.chunks, bin.chunks_in_use});
  if (lowest < 0 || bin.number < 0 || bin.number >= kBinCount) return kInvalidSize;
  return highest;
}

Bytes summand_of(const SizeClass& group) {
  Bytes total = 0;
  if (group.chunk_bytes <= 0 || __builtin_mul_overflow(group.chunk_bytes, group.chunks, &total)) return kInvalidSize;
  return total;
}

Bytes summand_of(const SizeSample& sample) {
  if (!is_valid_size(sample.bytes)) return kInvalidSize;
  return 0;
}

Bytes summand_of(const ListedBuffer& buffer) {
  if (buffer.padding < 0 || buffer.padding > buffer.bytes) return kInvalidSize;
  return buffer.bytes;
}

// Both return whether they dropped anything.
template <typename Item>
bool drop_if_invalid(std::vector<Item>& items) {
  Bytes total = 0;
  for (const Item& item : items) {
    const Bytes size = summand_of(item);
    if (!is_valid_size(size) || !is_valid_size(total + size)) {
      items.clear();
      return true;
    }
    total += size;
  }
  return false;
}

bool drop_if_invalid(std::optional<Figure>& figure) {
  if (!figure || (is_valid_size(figure->bytes) && is_valid_size(figure->tolerance))) return false;
  figure.reset();
  return true;
}

void report_if_any(std::initializer_list<bool> dropped, RecordSink& sink) {
  if (std::ranges::count(dropped, true) == 0) return;
  sink.on_notice(Defect{DefectKind::kInvalidSizes, 1, "part of a failure skipped for a negative or absurd size"});
}

}  // namespace

void deliver_failure(Failure failure, RecordSink& sink) {
  report_if_any(
      {drop_if_invalid(failure.request), drop_if_invalid(failure.limit), drop_if_invalid(failure.in_use),
       drop_if_invalid(failure.peak), drop_if_invalid(failure.pool), drop_if_invalid(failure.requested_in_use),
       drop_if_invalid(failure.largest_usable), drop_if_invalid(failure.device_free),
       drop_if_invalid(failure.device_total), drop_if_invalid(failure.chunks), drop_if_invalid(failure.bins),
       drop_if_invalid(failure.size_classes), drop_if_invalid(failure.history)},
      sink);
  sink.on_notice(std::move(failure));
}

void deliver_error(RaisedError error, RecordSink& sink) {
  ProgramSizes& needs = error.needs;
  report_if_any({drop_if_invalid(error.request), drop_if_invalid(error.limit), drop_if_invalid(error.in_use),
                 drop_if_invalid(error.free), drop_if_invalid(error.largest_free), drop_if_invalid(error.buffers),
                 drop_if_invalid(needs.total), drop_if_invalid(needs.arguments), drop_if_invalid(needs.results),
                 drop_if_invalid(needs.temporaries), drop_if_invalid(needs.constants), drop_if_invalid(needs.shared)},
                sink);
  sink.on_notice(std::move(error));
}

void deliver_warning(MemoryWarning warning, RecordSink& sink) {
  if (!is_valid_size(warning.bytes)) warning.bytes = 0;
  if (!is_valid_size(warning.tolerance)) warning.tolerance = 0;
  // XLA's budget is what the arguments leave over, which may be less than nothing.
  if (!is_valid_size(warning.budget)) warning.budget = 0;
  sink.on_notice(std::move(warning));
}

}  // namespace mlog

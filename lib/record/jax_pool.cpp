#include "record/jax_pool.h"

#include <iterator>
#include <utility>

namespace mlog {

JaxPool::Key JaxPool::key_of(Id id, const Buffer& buffer) {
  if (buffer.overlaid_by == 0 || !buffer.is_live()) return {buffer.bytes, buffer.use, buffer.order, id};
  return {buffer.bytes, buffer.use == Rank::kHeld ? Rank::kOverlaidButHeld : Rank::kOverlaid, buffer.overlaid_by, id};
}

template <typename Change>
void JaxPool::change(Id id, Change how) {
  const auto found = buffers_.find(id);
  if (found == buffers_.end()) return;
  Buffer& buffer = found->second;
  ranked_.erase(key_of(id, buffer));
  how(buffer);
  if (buffer.is_due) ranked_.insert(key_of(id, buffer));
}

JaxPool::Id JaxPool::note_allocation(uint64_t address, Bytes bytes) {
  const Id id = ++last_id_;
  auto below = by_address_.lower_bound(address + static_cast<uint64_t>(bytes));
  while (below != by_address_.begin()) {
    const auto [start, old] = *--below;
    if (start + static_cast<uint64_t>(buffers_.at(old).bytes) <= address) break;
    change(old, [&](Buffer& buffer) { buffer.overlaid_by = id; });
    overlaid_.emplace(id, old);
    below = by_address_.erase(below);
  }
  by_address_[address] = id;
  buffers_[id] = {.address = address, .bytes = bytes, .array = id, .order = -id};
  of_array_[id] = id;
  return id;
}

std::vector<JaxPool::Free> JaxPool::allocate(Id id, Maker maker) {
  std::vector<Free> frees;
  for (auto entry = overlaid_.find(id); entry != overlaid_.end(); entry = overlaid_.find(id)) {
    const Id old = overlaid_.extract(entry).mapped();
    if (buffers_.at(old).is_live() && mend_free_of(old)) frees.push_back({buffers_.at(old).bytes, old});
    forget(old);
  }
  change(id, [&](Buffer& buffer) {
    buffer.is_due = true;
    if (maker == Maker::kUnknown) buffer.use = Rank::kUnclaimed;
  });
  if (maker == Maker::kCall) of_this_call_.push_back(id);
  return frees;
}

// Its free was taken for another's. Returns whether the replay has been misled.
bool JaxPool::mend_free_of(Id id) {
  Id survivor = first_of(buffers_.at(id).bytes, Rank::kGuessed);
  if (survivor == 0) survivor = first_of(buffers_.at(id).bytes, Rank::kFreed);
  if (survivor == 0) return false;
  swap_uses(id, survivor);
  return buffers_.at(survivor).is_told && !buffers_.at(id).is_told;
}

void JaxPool::forget(Id id) {
  const Buffer& buffer = buffers_.at(id);
  leave_group(buffer);
  ranked_.erase(key_of(id, buffer));
  of_array_.erase(buffer.array);
  buffers_.erase(id);
}

JaxPool::Id JaxPool::likeliest(Bytes bytes, Freer freer) const {
  const auto first = ranked_.lower_bound({bytes, Rank::kOverlaid, INT64_MIN, 0});
  if (first == ranked_.end()) return 0;
  const auto [size, rank, order, id] = *first;
  if (size != bytes || rank >= Rank::kGuessed) return 0;
  if (freer == Freer::kCaller) return rank == Rank::kArgument ? last_of(bytes, rank) : id;
  const Id argument = rank > Rank::kOverlaid ? first_of(bytes, Rank::kArgument) : 0;
  return argument != 0 ? argument : id;
}

std::optional<JaxPool::Free> JaxPool::free(Bytes bytes, Freer freer) {
  const Id id = likeliest(bytes, freer);
  if (id == 0) return Free{bytes};
  const Rank rank = std::get<Rank>(key_of(id, buffers_.at(id)));
  // Two results were mixed up, and it is the other that is held.
  if (rank == Rank::kOverlaidButHeld) {
    if (const Id other = first_of(bytes, Rank::kLetGo)) swap_uses(id, other);
  }
  const bool may_be_mixed_up = rank == Rank::kLetGo && held_in_group_.contains(buffers_.at(id).group);
  const bool is_known = !may_be_mixed_up && rank < Rank::kUnclaimed;
  const bool was_told = buffers_.at(id).is_told;
  change(id, [&](Buffer& buffer) {
    leave_group(buffer);
    buffer.is_told = is_known || was_told;
    buffer.use = is_known ? Rank::kFreed : Rank::kGuessed;
    buffer.order = -++clock_;
  });
  if (was_told) return std::nullopt;
  return Free{bytes, is_known ? id : 0};
}

void JaxPool::end_call() {
  for (const Id id : std::exchange(of_this_call_, {})) {
    change(id, [](Buffer& buffer) {
      if (buffer.use == Rank::kOfThisCall) buffer.use = Rank::kUnclaimed;
    });
  }
}

void JaxPool::hold_as_results(std::span<const Id> arrays) {
  std::map<Bytes, int64_t> groups;
  for (const Id array : arrays) {
    const auto found = of_array_.find(array);
    if (found == of_array_.end()) continue;
    change(found->second, [&](Buffer& buffer) {
      if (!buffer.is_live()) return;
      leave_group(buffer);
      buffer.use = Rank::kHeld;
      buffer.order = -++clock_;
      buffer.group = groups.try_emplace(buffer.bytes, clock_).first->second;
      ++held_in_group_[buffer.group];
    });
  }
}

void JaxPool::release(Id array, Rank use) {
  const auto found = of_array_.find(array);
  if (found == of_array_.end()) return;
  change(found->second, [&](Buffer& buffer) {
    if (!buffer.is_live()) return;
    leave_group(buffer);
    buffer.use = use;
    buffer.order = ++clock_;
  });
}

uint64_t JaxPool::address_of(Id array) const {
  const auto found = of_array_.find(array);
  return found == of_array_.end() ? 0 : buffers_.at(found->second).address;
}

JaxPool::Id JaxPool::first_of(Bytes bytes, Rank rank) const {
  const auto first = ranked_.lower_bound({bytes, rank, INT64_MIN, 0});
  if (first == ranked_.end() || std::get<0>(*first) != bytes || std::get<1>(*first) != rank) return 0;
  return std::get<3>(*first);
}

// There must be one.
JaxPool::Id JaxPool::last_of(Bytes bytes, Rank rank) const {
  return std::get<3>(*std::prev(ranked_.lower_bound({bytes, rank, INT64_MAX, 0})));
}

// To be called as it ceases to be held.
void JaxPool::leave_group(const Buffer& buffer) {
  if (buffer.use == Rank::kHeld && --held_in_group_[buffer.group] == 0) held_in_group_.erase(buffer.group);
}

void JaxPool::swap_uses(Id one, Id other) {
  for (const auto& [id, from] : {std::pair(one, buffers_.at(other)), std::pair(other, buffers_.at(one))}) {
    change(id, [&source = from](Buffer& buffer) {
      buffer.array = source.array;
      buffer.use = source.use;
      buffer.order = source.order;
      buffer.group = source.group;
    });
    of_array_[from.array] = id;
  }
}

}  // namespace mlog

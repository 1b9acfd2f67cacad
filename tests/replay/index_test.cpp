// Holds the replay's indexes to plain maps, on random changes.
#include <gtest/gtest.h>

#include <map>
#include <random>
#include <set>

#include "replay/events/buffer_store.h"
#include "replay/events/trace_merger.h"
#include "replay/events/traced_pool.h"

namespace mlog {
namespace {

TEST(GrowingArray, KeepsItsItemsAsItGrowsAndInACopy) {
  GrowingArray<size_t> array;
  for (size_t i = 0; i < 100'000; ++i) array.push_back(i);
  const GrowingArray<size_t> copy = array;
  array[7] = 0;
  ASSERT_EQ(copy.size(), 100'000);
  for (size_t i = 0; i < copy.size(); ++i) ASSERT_EQ(copy[i], i);
}

TEST(Slots, AreReusedAndGiveUpOnlyTheOccupied) {
  Slots<int> slots;
  for (int item = 0; item < 6; ++item) slots.add(item);
  for (const Slot slot : {1U, 5U, 4U, 2U}) slots.vacate(slot);
  EXPECT_EQ(slots.add(20), 2);
  const GrowingArray<int> left = slots.take_occupied();
  EXPECT_EQ(std::multiset(left.begin(), left.end()), (std::multiset{0, 3, 20}));
}

TEST(SlotsById, FindsItemsAsTheyComeAndGo) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): a failure must be repeatable.
  Slots<TracedBuffer> slots;
  SlotsById<TracedBuffer> index;
  std::map<int64_t, Slot> expected;
  for (int change = 0; change < 300'000; ++change) {
    // So many that the chains grow long.
    const auto id = static_cast<int64_t>(random() % 100'000);
    const auto known = expected.find(id);
    if (known == expected.end()) {
      ASSERT_EQ(index.find(slots, {{}, id}), kNoSlot);
      expected[id] = slots.add({.id = id});
      index.add(slots, expected[id]);
      continue;
    }
    ASSERT_EQ(index.find(slots, {{}, id}), known->second);
    if (random() % 2 == 0) continue;
    index.remove(slots, known->second);
    slots.vacate(known->second);
    expected.erase(known);
  }
}

using BuffersByAddress = std::map<uint64_t, TracedBuffer>;

uint64_t address_or_zero(const TracedBuffer* buffer) { return buffer == nullptr ? 0 : buffer->address; }

void expect_same_answers(TracedPool& pool, TracedState state, const BuffersByAddress& all, const TracedBuffer& probe) {
  uint64_t below = 0;
  uint64_t above = 0;
  const TracedBuffer* newest = nullptr;
  int of_size = 0;
  for (const auto& [address, buffer] : all) {
    if (buffer.state != state) continue;
    if (address < probe.address) below = address;
    if (address >= probe.address && above == 0) above = address;
    if (buffer.requested != probe.requested) continue;
    ++of_size;
    const bool is_same_kind = newest != nullptr && buffer.recorded == newest->recorded;
    if (newest == nullptr || (is_same_kind ? comes_before(newest->serial, buffer.serial) : newest->recorded)) {
      newest = &buffer;
    }
  }
  const TracedPool::Neighbours neighbours = pool.neighbours_of(state, probe.address);
  EXPECT_EQ(address_or_zero(neighbours.below), below);
  EXPECT_EQ(address_or_zero(neighbours.at_or_above), above);
  EXPECT_EQ(address_or_zero(pool.newest_of_size(state, probe.requested)), address_or_zero(newest));
  EXPECT_EQ(pool.has_several_of_size(state, probe.requested), of_size > 1);
}

TEST(TracedPool, FindsBuffersByAddressAndSize) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp)
  TracedPool pool;
  BuffersByAddress expected;
  Ordinal serial = UINT32_MAX - 1000;  // It wraps around on the way.
  for (Ordinal change = 0; change < 6000 && !HasFailure(); ++change) {
    const TracedBuffer probe{
        .address = 256 * (1 + random() % 200), .requested = static_cast<Bytes>(random() % 30), .serial = ++serial};
    expect_same_answers(pool, TracedState::kLive, expected, probe);
    expect_same_answers(pool, TracedState::kGuessed, expected, probe);
    TracedBuffer* buffer = pool.at(probe.address);
    ASSERT_EQ(buffer != nullptr, expected.contains(probe.address));
    if (buffer == nullptr) {
      buffer = &pool.add(probe, pool.neighbours_of(TracedState::kLive, probe.address).entry);
    } else if (random() % 3 == 0) {
      expected.erase(probe.address);
      pool.remove(*buffer);
      continue;
    } else if (buffer->state == TracedState::kGuessed) {
      pool.take_back_guess(*buffer);
    } else if (random() % 2 == 0) {
      pool.mark_as_recorded(*buffer);
    } else {
      pool.guess_free(*buffer, change);
      EXPECT_EQ(pool.position_of_free(*buffer), change);
    }
    expected[probe.address] = *buffer;
  }
}

TEST(TracedPool, AnIdBelongsToTheLastBufferThatWasGivenIt) {
  TracedPool pool;
  pool.add({.id = 1, .address = 256});
  pool.set_id(pool.add({.id = 2, .address = 512}), 1);
  EXPECT_EQ(address_or_zero(pool.live_with_id(1)), 512);
  EXPECT_EQ(pool.live_with_id(2), nullptr);
  pool.remove(*pool.at(256));
  EXPECT_EQ(address_or_zero(pool.live_with_id(1)), 512);
}

TEST(TracedPool, AddressesThatNeverRecurAreForgotten) {
  constexpr uint64_t kEnd = 1 << 20;
  TracedPool pool;
  pool.add({.address = 256});
  for (uint64_t address = 512; address < kEnd; address += 256) pool.remove(pool.add({.address = address}));
  EXPECT_EQ(address_or_zero(pool.neighbours_of(TracedState::kLive, kEnd).below), 256);
  EXPECT_EQ(pool.at(512), nullptr);
}

TEST(BufferStore, ListsTheLaterOfTwoAtOneAddressLast) {
  BufferStore store;
  store.insert(1, {.id = 1, .address = 512, .born = 1});
  store.insert(2, {.id = 2, .address = 256, .born = 2});
  store.remove(1, *store.find({}, 1));
  store.insert(3, {.id = 3, .address = 256, .born = 3});
  EXPECT_EQ(store.live_on({}).back().id, 3);
  EXPECT_EQ(store.by_address().back()->id, 3);
}

TEST(EventQueue, HoldsTheLatestEventsWhateverTheBatches) {
  constexpr Ordinal kCount = 5000;
  constexpr Ordinal kOldestHeld = kCount - EventQueue::kHeldEvents;
  EventQueue queue;
  std::vector<int64_t> released;
  const auto release = [&] {
    for (std::span<Event> due = queue.take_due(); !due.empty(); due = queue.take_due()) {
      for (const Event& event : due) released.push_back(event.id);
    }
  };
  queue.begin_to_hold();
  for (int64_t id = 0; id < kCount; ++id) {
    queue.push({.id = id});
    // From then on the ring has to grow while its events wrap around.
    if (id < 2500 && queue.has_batch()) release();
  }
  EXPECT_EQ(queue.still_held(kOldestHeld - 1, kOldestHeld - 1), nullptr);
  EXPECT_NE(queue.still_held(kOldestHeld, kOldestHeld), nullptr);
  EXPECT_EQ(queue.still_held(kOldestHeld, 7), nullptr);
  release();
  EXPECT_EQ(released.size(), kOldestHeld);
  queue.cease_to_hold();
  release();
  ASSERT_EQ(released.size(), kCount);
  for (Ordinal i = 0; i < kCount; ++i) ASSERT_EQ(released[i], i);
}

}  // namespace
}  // namespace mlog

// Compares the engine with a plain, slow replay of random logs.
#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>

#include "kernels/kernels.h"
#include "session/session.h"
#include "steps/steps.h"
#include "support/exercise.h"
#include "support/log_builder.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

struct Action {
  enum Kind : uint8_t { kStep, kAllocate, kOutput, kFree, kRawAllocate, kRawFree, kDeferredFree };
  Kind kind;
  std::string allocator;
  int64_t step;  // 0 for a free, which has none.
  std::string kernel;
  int64_t id;
  Bytes bytes;
  uint64_t address;
};

// Up to three steps run at once, both allocators count from 1, and some ids are freed twice, reused or never allocated.
std::vector<Action> random_actions(unsigned seed, size_t count) {
  std::mt19937 random(seed);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % static_cast<uint64_t>(limit)); };
  std::vector<Action> actions;
  std::map<std::string, int64_t> last_id;
  for (int64_t newest = 0; actions.size() < count;) {
    if (newest == 0 || below(25) == 0) actions.push_back({Action::kStep, "", ++newest, "", 0, 0, 0});
    constexpr std::array kKinds{Action::kAllocate,    Action::kAllocate, Action::kAllocate,    Action::kOutput,
                                Action::kFree,        Action::kFree,     Action::kFree,        Action::kFree,
                                Action::kRawAllocate, Action::kRawFree,  Action::kDeferredFree};
    Action action{kKinds.at(static_cast<size_t>(below(kKinds.size()))),
                  below(2) == 0 ? "cpu" : "GPU_0_bfc",
                  std::max<int64_t>(1, newest - below(3)),
                  std::string(1, static_cast<char>('a' + below(6))),
                  0,
                  1 + below(500),
                  static_cast<uint64_t>(1 + below(20'000))};
    int64_t& last = last_id[action.allocator];
    const bool fresh = action.kind == Action::kAllocate || action.kind == Action::kRawAllocate;
    action.id =
        fresh && (last < 200 || below(50) > 0) ? ++last : std::max<int64_t>(0, last - below(below(4) == 0 ? 100 : 6));
    if (action.kind == Action::kFree) action.step = 0;
    if (action.kind == Action::kRawAllocate) action.address = 0;
    if (action.kind == Action::kAllocate && below(10) == 0) action.step = kUnknownStepId;
    actions.push_back(action);
  }
  return actions;
}

LogBuilder to_log(const std::vector<Action>& actions) {
  LogBuilder log;
  for (const Action& action : actions) {
    log.on(action.allocator).in_step(action.step);
    if (action.kind == Action::kStep) log.step(action.step);
    if (action.kind == Action::kAllocate) log.allocate(action.kernel, action.id, action.bytes, action.address);
    if (action.kind == Action::kOutput) log.output(action.kernel, action.id, action.bytes, action.address);
    if (action.kind == Action::kFree) log.free(action.id);
    if (action.kind == Action::kRawAllocate) log.raw_allocate(action.kernel, action.id, action.bytes);
    if (action.kind >= Action::kRawFree) log.raw_free(action.kernel, action.id, action.kind == Action::kDeferredFree);
  }
  return log;
}

// One allocator, with every lifetime and every level written down.
struct SlowReplay {
  struct Life {
    Action made_by;
    int64_t step;
    size_t born;
    size_t freed = SIZE_MAX;
  };

  SlowReplay(const std::vector<Action>& actions, const std::string& allocator) {
    for (size_t now = 0; now < actions.size(); ++now) {
      const Action& action = actions[now];
      if (action.kind == Action::kStep) first_record[current_step = action.step] = now;
      last_record[action.step] = now;
      if (action.allocator == allocator) apply(action, now);
      Bytes level = 0;
      for (const size_t life : live) level += lives[life].made_by.bytes;
      levels.push_back(level);
    }
  }

  template <typename Predicate>
  void release_if(size_t now, Predicate matches) {
    std::erase_if(live, [&](size_t life) {
      if (matches(lives[life].made_by)) lives[life].freed = now;
      return lives[life].freed == now;
    });
  }

  void apply(const Action& action, size_t now) {
    const auto same_id = [&](const Action& made) { return made.id == action.id; };
    if (action.kind == Action::kFree) return release_if(now, same_id);
    if (action.kind >= Action::kRawFree) {
      int& pending = deferred[{action.step, action.kernel}];
      const bool second_record = action.kind == Action::kRawFree && pending > 0;
      pending += action.kind == Action::kDeferredFree ? 1 : -static_cast<int>(second_record);
      return release_if(now, [&](const Action& made) { return !second_record && same_id(made); });
    }
    const bool known = std::ranges::any_of(live, [&](size_t life) { return same_id(lives[life].made_by); });
    if (action.kind == Action::kOutput && (known || action.id == 0)) return;
    release_if(now, [&](const Action& made) {
      const bool overlaps = made.address < action.address + static_cast<uint64_t>(action.bytes) &&
                            action.address < made.address + static_cast<uint64_t>(made.bytes);
      return same_id(made) || (made.kind == Action::kOutput && action.address != 0 && overlaps);
    });
    live.push_back(lives.size());
    lives.push_back({action, action.step > 0 ? action.step : current_step, now});
  }

  bool is_candidate(const Life& life) const {
    const size_t end = last_record.at(current_step);
    return life.freed == SIZE_MAX || (life.step < current_step && life.born <= end && life.freed > end);
  }

  template <typename Predicate>
  Bytes sum(Predicate counts) const {
    Bytes total = 0;
    for (const Life& life : lives) total += counts(life) ? life.made_by.bytes : 0;
    return total;
  }

  Bytes step_peak(int64_t step) const {
    const size_t end =
        step == current_step ? levels.size() : std::max(first_record.at(step + 1), last_record.at(step) + 1);
    return std::ranges::max(std::span(levels).first(end).subspan(first_record.at(step)));
  }

  std::vector<Life> lives;
  std::vector<size_t> live;
  std::vector<Bytes> levels;
  std::map<int64_t, size_t> first_record;
  std::map<int64_t, size_t> last_record;
  std::map<std::pair<int64_t, std::string>, int> deferred;
  int64_t current_step = 0;
};

void expect_same_steps(const Session& session, const SlowReplay& slow) {
  const Leaks& leaks = leaks_of(session);
  // A growing site may have other buffers stand in for its candidates.
  const bool plain = std::ranges::none_of(leaks.sites, [](const LeakSite& site) { return site.evidence.rises > 0; });
  const std::vector<StepRow> rows = step_rows(session);
  ASSERT_EQ(std::ssize(rows), slow.current_step);
  for (const StepRow& row : rows) {
    const int64_t step = row.step.value();
    ASSERT_EQ(row.start, slow.levels[slow.first_record.at(step)]) << "step " << step;
    ASSERT_EQ(row.peak, slow.step_peak(step)) << "step " << step;
    ASSERT_EQ(row.allocated,
              slow.sum([&](const auto& life) { return life.step == step && life.made_by.kind != Action::kOutput; }));
    const Bytes retained = slow.sum([&](const auto& life) { return life.step == step && slow.is_candidate(life); });
    ASSERT_TRUE(!plain || row.retained == retained) << "step " << step;
  }
}

void expect_same_kernels(const std::vector<KernelRow>& rows, const SlowReplay& slow) {
  const auto peak_time = static_cast<size_t>(std::ranges::max_element(slow.levels) - slow.levels.begin());
  ASSERT_FALSE(rows.empty());
  for (const KernelRow& row : rows) {
    const auto own = [&](const SlowReplay::Life& life) { return life.made_by.kernel == row.name; };
    EXPECT_EQ(row.allocated,
              slow.sum([&](const auto& life) { return own(life) && life.made_by.kind != Action::kOutput; }));
    EXPECT_EQ(row.at_peak, slow.sum([&](const auto& life) {
      return own(life) && life.born <= peak_time && life.freed > peak_time;
    }));
  }
}

void compare_with_slow_replay(unsigned seed, size_t length) {
  SCOPED_TRACE(testing::Message() << "seed " << seed);
  const std::vector<Action> actions = random_actions(seed, length);
  const LogBuilder log = to_log(actions);
  for (const char* allocator : {"cpu", "GPU_0_bfc"}) {
    const SessionPtr session = Session::open(log_in_memory(log.text(), {.threads = 1 + seed % 3}),
                                             question_with_totals({.allocator = allocator}));
    const SlowReplay slow(actions, allocator);
    ASSERT_EQ(session->run().accounts[session->selection().allocators().at(0)].peak.bytes,
              std::ranges::max(slow.levels));
    expect_same_steps(*session, slow);
    expect_same_kernels(*totals_of(*session), slow);
  }
}

TEST(Property, ShortLogs) {
  for (unsigned seed = 0; seed < 200; ++seed) compare_with_slow_replay(seed, 60 + seed * 2);
}

// Long enough for several blocks, thinned histories, and freed buffers to be pruned.
TEST(Property, LongLog) { compare_with_slow_replay(1001, 12'000); }

}  // namespace
}  // namespace mlog

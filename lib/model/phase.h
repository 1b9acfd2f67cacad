// The parts of a program that the agent sees: its loops, each fit, evaluate and predict, its tests and its cells.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <vector>

namespace mlog {

// The position of an event in its run, from 1.
using Time = int64_t;
constexpr Time kNever = std::numeric_limits<Time>::max();

struct TimeWindow {
  Time first = 0;
  Time last = kNever;

  bool contains(Time time) const { return time >= first && time <= last; }
  // Where a folded recording has merged `count` steps, each has an equal part of their time.
  Time length_of_part(int64_t count) const { return std::max<Time>((last - first + 1) / count, 1); }
  int64_t part_at(Time time, int64_t count) const {
    return count == 1 ? 0 : std::clamp<int64_t>((time - first) / length_of_part(count), 0, count - 1);
  }
};

// In order, and none overlaps another.
using TimeWindows = std::vector<TimeWindow>;

using SpanIndex = uint32_t;
using PhaseIndex = uint32_t;
constexpr PhaseIndex kNoPhase = UINT32_MAX;

enum class PhaseKind : uint8_t {
  kLoop,    // Of the user's.
  kEpochs,  // Of `fit`. Its batches and its validation are inside.
  kFit,
  kValidation,
  kEvaluate,
  kPredict,
  kSuite,  // Each test is an iteration.
  kTest,
  kCell,
  kSetUp,   // What is in no other phase, up to the last of those.
  kWrapUp,  // And after it.
};

// One iteration.
struct Round {
  TimeWindow time;
  SpanIndex span = 0;        // That it begins with. 0 in a loop that is part of a step.
  bool begins_pass = false;  // The loop was entered anew.
  uint32_t count = 1;        // Of the iterations that it stands for, in a folded recording.
  uint32_t ordinal = 0;      // How many came before it.
};

// One that runs again, as the validation of each epoch does, is still one phase.
struct Phase {
  PhaseKind kind = PhaseKind::kLoop;
  std::string source{};
  std::string name{};  // Of a test or a cell.
  PhaseIndex parent = kNoPhase;
  std::vector<PhaseIndex> children{};
  int64_t iterations = 0;
  std::vector<Round> rounds{};  // Of a loop that is part of a step, only the latest.
  bool trains = false;          // By itself, or in a phase inside it.
  bool runs_model = false;
  bool makes_variables = false;    // In most iterations, and it does not train: it builds a model.
  bool validates = false;          // It is a `fit` that was given validation data.
  bool gives_steps = false;        // Its iterations are steps.
  bool is_part_of_a_step = false;  // As a loop over layers is, or one that feeds batches.
  bool is_listed = false;          // People see it. What happens in any other counts for a listed one.

  bool is_kerass_batches() const {
    return kind == PhaseKind::kFit || kind == PhaseKind::kValidation || kind == PhaseKind::kEvaluate ||
           kind == PhaseKind::kPredict;
  }
  // It only has other phases in it, and is no loop of the program's.
  bool is_scope() const { return kind == PhaseKind::kSuite || kind == PhaseKind::kTest || kind == PhaseKind::kCell; }
  // It must have rounds.
  TimeWindow window() const { return {rounds.front().time.first, rounds.back().time.last}; }
  // The position of the round that has this time in it.
  std::optional<size_t> round_at(Time time) const;
  // The same in iterations, of which a round may stand for several.
  std::optional<size_t> iteration_at(Time time) const;
  size_t iterations_in_rounds() const { return rounds.empty() ? 0 : rounds.back().ordinal + rounds.back().count; }
  void add_round(Round round) {
    round.ordinal = static_cast<uint32_t>(iterations_in_rounds());
    rounds.push_back(round);
  }
};

// A run's phases as a tree. It is empty unless the agent saw one.
struct Phases {
  std::vector<Phase> all;           // In the order in which they began, so a parent comes before its children.
  std::vector<PhaseIndex> by_span;  // The innermost listed one.
  bool never_trains = false;        // The job's code was found to call nothing that trains.

  bool empty() const { return all.empty(); }
  const Phase& operator[](PhaseIndex index) const { return all[index]; }
  PhaseIndex size() const { return static_cast<PhaseIndex>(all.size()); }
  // kNoPhase if there are none.
  PhaseIndex at(SpanIndex span) const { return empty() ? kNoPhase : by_span[span]; }
  // True for kNoPhase, of which nothing is known.
  bool may_train_in(PhaseIndex index) const {
    return index == kNoPhase || main_loop() == nullptr || !main_loop()->trains || all[index].trains;
  }
  bool is_within(PhaseIndex inner, PhaseIndex outer) const;
  // The phase that people know it as: itself, the batches of its `fit`, or one that it is in.
  PhaseIndex listed_as(PhaseIndex index) const;
  // The outermost loop around it, or else itself.
  PhaseIndex outermost_loop(PhaseIndex index) const;
  // kNoPhase if it is in none.
  PhaseIndex test_around(PhaseIndex index) const;
  // Of those that give steps, the one with the most. Null if none does.
  const Phase* main_loop() const;
};

}  // namespace mlog

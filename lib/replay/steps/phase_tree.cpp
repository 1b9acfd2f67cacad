#include "replay/steps/phase_tree.h"

#include <algorithm>

namespace mlog {
namespace {

using PhaseList = std::vector<PhaseIndex>;

class TreeMaker {
 public:
  explicit TreeMaker(const LoopRecords& loops) {
    phases_.all.push_back({.kind = PhaseKind::kSetUp});
    records_.push_back(nullptr);
    // A job may update its weights by ops that do not show it. Then gradients have to do.
    const bool shows_updates = std::ranges::any_of(loops, [](const auto& loop) { return loop.second.traits.trains(); });
    for (const auto& [id, loop] : loops) {
      if (!loop.phase.rounds.empty()) add(loop, shows_updates ? loop.traits.trains() : loop.traits.gradient);
    }
  }

  PhaseTree make(const std::deque<Span>& spans) && {
    if (roots_.empty()) return {};
    Work work;
    for (const PhaseIndex index : stepping_phases()) {
      phases_.all[index].gives_steps = true;
      work = work + records_[index]->work;
      work.bytes = std::min(work.bytes, kMaxBytes);
    }
    for (PhaseIndex index = 1; index < phases_.size(); ++index) decide_listing(index);
    place_spans(spans);
    return {std::move(phases_), work};
  }

 private:
  static constexpr PhaseIndex kSetUp = 0;

  void add(const LoopRecord& loop, bool trains) {
    const PhaseIndex index = phases_.size();
    Phase phase = loop.phase;
    phase.parent = index_of(loop.parent);
    // Recordings without `fit`'s epochs have its validation inside its batches.
    if (phase.kind == PhaseKind::kValidation && phase.parent != kNoPhase &&
        phases_[phase.parent].kind == PhaseKind::kFit) {
      phase.parent = phases_[phase.parent].parent;
    }
    phase.trains = trains;
    phase.runs_model = loop.traits.runs_model;
    phase.makes_variables =
        phase.kind == PhaseKind::kLoop && !trains && loop.iterations_with_new_variables * 2 > phase.iterations;
    (phase.parent == kNoPhase ? roots_ : phases_.all[phase.parent].children).push_back(index);
    phases_.never_trains = loop.never_trains;
    phases_.all.push_back(std::move(phase));
    records_.push_back(&loop);
    by_id_[loop.id] = index;
  }

  PhaseIndex index_of(int64_t loop) const {
    const auto found = by_id_.find(loop);
    return found == by_id_.end() ? kNoPhase : found->second;
  }

  PhaseList stepping_phases() const {
    PhaseList found;
    for (const PhaseIndex root : roots_) add_training(root, found);
    if (!found.empty()) return found;
    // Without training, the steps are those of the loops that are most like it.
    for (const PhaseIndex root : roots_) add_batches(root, found);
    std::erase_if(found, [&](PhaseIndex each) { return phases_[each].makes_variables && !records_[each]->is_long(); });
    keep_if_any(found, [&](PhaseIndex each) { return !phases_[each].makes_variables; });
    keep_if_any(found, [&](PhaseIndex each) { return records_[each]->is_long(); });
    keep_if_any(found, [&](PhaseIndex each) { return !records_[each]->in_generator; });
    keep_if_any(found, [&](PhaseIndex each) { return phases_[each].runs_model; });
    return found;
  }

  template <typename Predicate>
  static void keep_if_any(PhaseList& list, Predicate is_wanted) {
    if (std::ranges::any_of(list, is_wanted)) std::erase_if(list, std::not_fn(is_wanted));
  }

  // The innermost loops that train. But a step may train one model a few times over, and then another.
  // NOLINTNEXTLINE(misc-no-recursion): the tracker bounds how deep loops nest.
  void add_training(PhaseIndex index, PhaseList& found) const {
    const Phase& phase = phases_[index];
    if (!phase.trains || phase.is_part_of_a_step) return;
    PhaseList inside;
    if (phase.kind != PhaseKind::kFit) {
      for (const PhaseIndex child : phase.children) add_training(child, inside);
    }
    const auto is_brief = [&](PhaseIndex inner) {
      return phases_[inner].kind == PhaseKind::kLoop && !records_[inner]->fetches &&
             phases_[inner].iterations < phase.iterations * static_cast<int64_t>(kStepsForVerdict);
    };
    const bool is_step =
        inside.empty() || (records_[index]->own_traits.trains() && std::ranges::all_of(inside, is_brief));
    if (is_step && (phase.kind == PhaseKind::kLoop || phase.kind == PhaseKind::kFit)) inside = {index};
    found.insert(found.end(), inside.begin(), inside.end());
  }

  // The loops over batches: not those over epochs, nor those over layers.
  // NOLINTNEXTLINE(misc-no-recursion)
  void add_batches(PhaseIndex index, PhaseList& found) const {
    const Phase& phase = phases_[index];
    PhaseList inside = phase.children;
    if (phase.kind == PhaseKind::kLoop || phase.is_kerass_batches()) {
      std::erase_if(inside, [&](PhaseIndex child) { return !goes_over_batches(child, index); });
      if (inside.empty()) found.push_back(index);
    }
    for (const PhaseIndex child : inside) add_batches(child, found);
  }

  bool goes_over_batches(PhaseIndex inner, PhaseIndex outer) const {
    const LoopRecord& loop = *records_[inner];
    const LoopRecord& around = *records_[outer];
    if (loop.phase.is_part_of_a_step || loop.phase.iterations < around.phase.iterations) return false;
    if (loop.phase.kind != PhaseKind::kLoop) return true;
    if (loop.in_generator || phases_[inner].makes_variables) return false;
    const bool does_its_share = loop.work.bytes >= around.work.bytes / (std::ssize(around.children) + 1);
    return does_its_share && (loop.fetches || !around.is_long());
  }

  void decide_listing(PhaseIndex index) {
    Phase& phase = phases_.all[index];
    if (phase.kind == PhaseKind::kLoop && !phase.gives_steps) {
      const Phase* outer = phase.parent == kNoPhase ? nullptr : &phases_[phase.parent];
      const bool is_in_step = outer != nullptr && (outer->gives_steps || outer->is_part_of_a_step);
      const bool feeds = records_[index]->in_generator && !phase.trains;
      if (feeds || (is_in_step && !records_[index]->fetches)) phase.is_part_of_a_step = true;
    }
    const bool has_batches = phase.kind == PhaseKind::kEpochs && !phase.children.empty();
    phase.is_listed =
        phase.gives_steps || (!phase.is_part_of_a_step && !has_batches && phase.kind != PhaseKind::kSuite);
  }

  void place_spans(const std::deque<Span>& spans) {
    PhaseList& by_span = phases_.by_span;
    PhaseIndex current = kSetUp;
    for (const Span& span : spans) {
      if (span.is_from_agent()) {
        const PhaseIndex own = index_of(span.step_id);
        const PhaseIndex listed = phases_.listed_as(own);
        // A generator may run on another thread, beside any phase.
        const bool only_feeds = own != kNoPhase && records_[own]->in_generator && listed != own;
        // A test's own iteration follows the suite's at once.
        const bool is_suite = own != kNoPhase && phases_[own].kind == PhaseKind::kSuite;
        if (!only_feeds && !is_suite) current = listed == kNoPhase ? kSetUp : listed;
      }
      by_span.push_back(current);
    }
    phases_.all[kSetUp].is_listed = true;
    const auto last_in_phase =
        std::find_if(by_span.rbegin(), by_span.rend(), [](PhaseIndex each) { return each != kSetUp; });
    if (last_in_phase == by_span.rbegin() || last_in_phase == by_span.rend()) return;
    std::fill(by_span.rbegin(), last_in_phase, phases_.size());
    phases_.all.push_back({.kind = PhaseKind::kWrapUp, .is_listed = true});
  }

  Phases phases_;
  std::vector<const LoopRecord*> records_;  // By phase.
  std::map<int64_t, PhaseIndex> by_id_;
  PhaseList roots_;
};

}  // namespace

PhaseTree make_phase_tree(const LoopRecords& loops, const std::deque<Span>& spans) {
  return TreeMaker(loops).make(spans);
}

}  // namespace mlog

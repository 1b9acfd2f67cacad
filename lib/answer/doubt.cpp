#include "answer/doubt.h"

#include <algorithm>

namespace mlog {

template struct CompiledOnce<AnyDoubt>;

std::optional<Doubt> DoubtFinder::about_peak(const std::optional<std::string>& allocator, size_t warm_up) const {
  if (auto found = from_warnings(allocator, warm_up > 0)) return found;
  std::optional<AllocatorId> id;
  if (allocator) id = accounts_.find(*allocator, names_);
  if (!id) return doubt::NoSuchAllocator{allocator, accounts_.list_names(names_)};
  const Account& account = accounts_[*id];
  if (!account.has_buffers || account.mostly_without_ids()) return doubt::NoAllocationIds{names_[*id]};
  if (warm_up > 0 && warm_up >= steps_.list.size()) return doubt::AllWarmUp{warm_up, steps_.list.size()};
  return std::nullopt;
}

std::optional<Doubt> DoubtFinder::about_growth(const std::optional<std::string>& allocator) const {
  if (auto found = from_warnings(allocator, true)) return found;
  bool found_allocator = false;
  for (const AllocatorId id : accounts_.reported) {
    if (allocator && names_[id] != *allocator) continue;
    const bool is_blind = accounts_[id].mostly_without_ids() || (allocator && !accounts_[id].has_buffers);
    if (is_blind) return doubt::NoAllocationIds{names_[id]};
    found_allocator = true;
  }
  if (!found_allocator) return doubt::NoSuchAllocator{allocator, accounts_.list_names(names_)};
  if (steps_.basis() != Basis::kNone) return std::nullopt;
  const bool needs_marker = !steps_.cover_run() || steps_.source == StepSource::kEachCall;
  return doubt::TooFewSteps{steps_.list.size(), needs_marker, steps_.only_builds_model};
}

std::optional<Doubt> DoubtFinder::about_unseen_memory(const std::string& allocator) const {
  for (const Warning& warning : warnings_) {
    if (warning.anomaly == Anomaly::kUntracedXla && warning.concerns(allocator))
      return doubt::PeakIsLowerBound{warning};
  }
  return std::nullopt;
}

std::optional<Doubt> DoubtFinder::about_completeness() const {
  if (const Warning* loss = find_lost_input(warnings_)) return doubt::LostInput{*loss};
  const auto failed = std::ranges::find(warnings_, Anomaly::kJobFailed, &Warning::anomaly);
  if (failed == warnings_.end()) return std::nullopt;
  return doubt::JobFailed{*failed};
}

std::optional<Doubt> DoubtFinder::from_warnings(const std::optional<std::string>& allocator, bool needs_steps) const {
  for (const Warning& warning : warnings_) {
    if (!warning.concerns(allocator)) continue;
    const bool misplaces_steps = warning.anomaly == Anomaly::kBufferedStepMarkers;
    if (warning.severity() == Severity::kUntrusted || (needs_steps && misplaces_steps)) {
      return doubt::UntrustedLog{warning};
    }
  }
  return std::nullopt;
}

}  // namespace mlog

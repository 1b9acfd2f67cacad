#include "view/leak_words.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/unreachable.h"
#include "tf/kernels.h"
#include "view/doubt_words.h"

namespace mlog {
namespace {

// Above a tenth, the total visibly differs from what the tensor's shape would give.
bool has_much_padding(const LeakSite& site) {
  constexpr Bytes kRequestedForEachPaddingByte = 10;
  Bytes requested = 0;
  for (const Buffer* buffer : site.buffers) requested += buffer->requested;
  return site.bytes - requested > requested / kRequestedForEachPaddingByte;
}

std::string describe_pace(const LeakSite& site) {
  if (!site.bytes_per_step) return " piles up as the run goes on";
  std::string text = fmt::format(" keeps {} more each step", format_size(*site.bytes_per_step));
  if (site.evidence.period != 1) text += " on average";
  return text;
}

// "rose by 9.77 MiB from step 4 on, every 4 steps".
std::string describe_rises(const Evidence& evidence) {
  const std::string amount = "rose by " + format_size(evidence.rise);
  if (!evidence.since_step)
    return fmt::format("{} over the run's allocations, in {}", amount, count_of(evidence.rises, "rise"));
  if (evidence.rises == 1) return fmt::format("{} in step {}", amount, evidence.last_rise_step.value_or(0));
  std::string rhythm = "unevenly";
  if (evidence.period) rhythm = "every " + count_of(*evidence.period, "step");
  if (evidence.period == 1) rhythm = "in every step";
  return fmt::format("{} from step {} on, {}", amount, *evidence.since_step, rhythm);
}

}  // namespace

std::string leak_verdict_name(Verdict verdict) {
  switch (verdict) {
    case Verdict::kGrowing:
      return "growing";
    case Verdict::kUndecided:
      return "undecided";
    case Verdict::kStable:
      return "stable";
  }
  unreachable();
}

std::string grouping_name(GroupedBy grouped_by) {
  switch (grouped_by) {
    case GroupedBy::kKernel:
      return "kernel";
    case GroupedBy::kName:
      return "name";
    case GroupedBy::kSize:
      return "size";
    case GroupedBy::kAllocator:
      return "allocator";
  }
  unreachable();
}

std::string site_label(const LeakSite& site, const Names& names) {
  const std::string& first = names[site.kernel()];
  const int64_t others = std::ssize(site.kernels) - 1;
  if (others == 0) return first;
  if (site.kind == SiteKind::kUnnamed) {
    const auto [smallest, largest] = std::ranges::minmax(site.buffers, {}, &Buffer::requested);
    return fmt::format("(unnamed {} to {})", format_size(smallest->requested), format_size(largest->requested));
  }
  if (site.grouped_by == GroupedBy::kName) return fmt::format("{} and {} like it", first, others);
  if (site.grouped_by == GroupedBy::kSize)
    return fmt::format("{} and {} of its size", first, count_of(others, "other"));
  return fmt::format("{} and {}", first, count_of(others, "other"));
}

std::string describe_growth(const LeakSite& site, const Names& names, const Accounts& accounts) {
  std::string text = site_label(site, names);
  const std::string& later = names[site.typical().later_name];
  if (!later.empty() && !kernel_traits(later).pass_through && site.kernels.size() == 1) {
    text += fmt::format(" (later {})", later);
  }
  text += describe_pace(site);
  if (accounts.reported.size() > 1) text += " on " + names[site.allocator];
  std::string total = format_size(site.bytes) + " in all";
  if (site.released_at_step) {
    total = fmt::format("{} until it is released in step {}", format_size(site.bytes), *site.released_at_step);
  }
  if (has_much_padding(site)) total += ", padding included";
  return fmt::format("{} ({})", text, total);
}

Paragraph leak_finding(const Leaks& leaks, const Names& names, const Accounts& accounts, const Selection& selection) {
  const auto growing = std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict);
  if (growing > 0) {
    std::string text = fmt::format("Leak: {}.", describe_growth(leaks.sites.front(), names, accounts));
    if (growing > 1) {
      text += fmt::format(" With {}, {} has leaked.", count_of(growing - 1, "smaller site"),
                          format_size(leaks.leaked_bytes.value_or(0)));
    }
    return {text, Tone::kBad};
  }
  if (leaks.doubt) return {fmt::format("A leak cannot be ruled out: {}.", describe_doubt(*leaks.doubt)), Tone::kDoubt};
  if (leaks.grows_in_other_steps) {
    return {
        "The run leaks, but no leaked buffer is from these steps. (What the last step keeps cannot be told from its "
        "result.)",
        Tone::kDoubt};
  }
  if (selection.limits_kernels()) {
    if (leaks.sites.empty()) return {"No kernel that matches --kernel keeps any memory."};
    return {"No leak among the kernels that match --kernel."};
  }
  if (leaks.basis == Basis::kAllocations) {
    return {"No leak: nothing piles up in the second half of the run's allocations.", Tone::kGood};
  }
  if (leaks.sites.empty()) return {"No leak: every buffer here is freed.", Tone::kGood};
  std::string since = "after warm-up";
  if (leaks.level_since_step) since = fmt::format("from step {} on", *leaks.level_since_step);
  return {fmt::format("No leak: the {} that stays allocated is level {}.", format_size(leaks.candidate_bytes), since),
          Tone::kGood};
}

std::string describe_evidence(const LeakSite& site) {
  const Evidence& evidence = site.evidence;
  switch (site.reason) {
    case Reason::kClimbs:
      return describe_rises(evidence);
    case Reason::kTooShortToTell:
      return "the run is too short to tell";
    case Reason::kUnclearClimb:
      return describe_rises(evidence) + "; that is too brief, noisy or fading to be sure";
    case Reason::kLateRise:
      if (evidence.rises == 1 || !evidence.last_rise_step) return describe_rises(evidence) + ", late in the run";
      return describe_rises(evidence) + fmt::format(", and stopped only in step {}", *evidence.last_rise_step);
    case Reason::kNoFrees:
      return describe_rises(evidence) + ", but its frees may just be unlogged";
    case Reason::kAfterLastStep:
      return "piles up after the last step";
    case Reason::kLevel:
      if (!evidence.since_step) return "does not pile up";
      return fmt::format("no higher since step {}", *evidence.since_step);
    case Reason::kHandOver:
      return "only takes the place of other buffers of its size";
  }
  unreachable();
}

std::string where_to_look(const Leaks& leaks, const Names& names) {
  const LeakSite& site = leaks.sites.front();
  const Buffer& leaked = site.typical();
  if (is_python_scalar(names[leaked.kernel], leaked.requested)) {
    return "These are Python numbers made into tensors. In eager mode TensorFlow caches one for each distinct value, "
           "for good. Pass a number that changes as a NumPy array or a tf.Variable.";
  }
  // The constants of a model that is built again have no name of their own, so its variables speak for them.
  const auto grows_by_number = [](const LeakSite& each) {
    return each.verdict() == Verdict::kGrowing && each.grouped_by == GroupedBy::kName &&
           each.kind != SiteKind::kUnnamed;
  };
  if (grows_by_number(site) || (leaked.special_step_id != 0 && std::ranges::any_of(leaks.sites, grows_by_number))) {
    return "TensorFlow numbers a name that is used again. Look for a model, layer, variable or op that is made inside "
           "the loop.";
  }
  if (site.kind == SiteKind::kUnnamed) {
    return "No record names these buffers, so they are results of eager ops or XLA. Look for a list, dict or callback "
           "that keeps tensors of this size.";
  }
  return "Look for a list, dict, queue or callback that keeps this kernel's result.";
}

}  // namespace mlog

#include "view/leak_words.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "base/unreachable.h"
#include "tf/kernels.h"
#include "view/doubt_words.h"

namespace mlog {
namespace {

// Above a tenth, the rate visibly differs from what the tensor's shape would give.
bool has_much_padding(const LeakSite& site) {
  constexpr Bytes kRequestedForEachPaddingByte = 10;
  Bytes requested = 0;
  for (const Buffer* buffer : site.buffers) requested += buffer->requested;
  return site.bytes - requested > requested / kRequestedForEachPaddingByte;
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

std::string site_label(const LeakSite& site, const Names& names) {
  if (site.kernels.size() == 1) return names[site.kernel()];
  if (site.kind != SiteKind::kUnnamed) {
    return fmt::format("{} and {} like it", names[site.kernel()], site.kernels.size() - 1);
  }
  const auto [smallest, largest] = std::ranges::minmax(site.buffers, {}, &Buffer::requested);
  return fmt::format("(unnamed {} to {})", format_size(smallest->requested), format_size(largest->requested));
}

std::string describe_growth(const LeakSite& site, const Names& names, const Accounts& accounts) {
  std::string text = site_label(site, names);
  const std::string& later = names[site.newest().later_name];
  if (!later.empty() && !kernel_traits(later).pass_through) text += fmt::format(" (later {})", later);
  text += fmt::format(" keeps {} more each step", format_size(site.bytes_per_step.value_or(0)));
  if (accounts.reported.size() > 1) text += " on " + names[site.allocator];
  if (has_much_padding(site)) text += ", padding included";
  if (!site.released_at_step) return fmt::format("{} ({} in all)", text, format_size(site.bytes));
  return fmt::format("{} ({} until it is released in step {})", text, format_size(site.bytes), *site.released_at_step);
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
  if (leaks.sites.empty()) return {"No leak: every buffer here is freed.", Tone::kGood};
  return {
      fmt::format("No leak: the {} that stays allocated is level after warm-up.", format_size(leaks.candidate_bytes)),
      Tone::kGood};
}

std::string where_to_look(const LeakSite& site, const Names& names) {
  const Buffer& leaked = site.newest();
  if (is_python_scalar(names[leaked.kernel], leaked.requested)) {
    return "These are Python numbers made into tensors. In eager mode TensorFlow caches one for each distinct value, "
           "for good. Pass a number that changes as a NumPy array or a tf.Variable.";
  }
  if (site.kind == SiteKind::kUnnamed) {
    return "No record names these buffers, so they are results of eager ops or XLA. Look for a list, dict or callback "
           "that keeps tensors of this size.";
  }
  return "Look for a list, dict, queue or callback that keeps this kernel's result.";
}

}  // namespace mlog

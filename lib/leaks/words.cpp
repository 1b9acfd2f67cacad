#include "leaks/words.h"

#include <fmt/format.h>

#include <algorithm>

#include "answer/doubt.h"
#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "render/table.h"
#include "tf/allocators.h"
#include "tf/jax.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

// Above a tenth, the total visibly differs from what the tensor's shape would give.
bool has_much_padding(const LeakSite& site) {
  constexpr Bytes kRequestedForEachPaddingByte = 10;
  const Bytes requested = total_requested(site.buffers);
  return site.bytes - requested > requested / kRequestedForEachPaddingByte;
}

// "8.00 MiB more each epoch of `fit` at train.py:41". It must have a rate.
std::string describe_rate(const LeakSite& site, const Phases& phases) {
  const bool is_by_step = !site.bytes_per_iteration || phases[site.loop].gives_steps;
  const Bytes rate = site.bytes_per_iteration.value_or(site.bytes_per_step.value_or(0));
  const std::string unit = site.bytes_per_iteration ? unit_of(phases, site.loop) : "step";
  const bool is_even = !is_by_step || site.evidence.period == 1 || site.reason == Reason::kEqualRises;
  return fmt::format("{} more each {}{}", format_size(rate), unit, is_even ? "" : " on average");
}

std::string describe_rhythm(const Evidence& evidence) {
  std::string rhythm = "unevenly";
  if (evidence.period) rhythm = "every " + count_of(*evidence.period, "step");
  if (evidence.period == 1) rhythm = "in every step";
  return fmt::format("from step {} on, {}", evidence.since_step.value_or(0), rhythm);
}

// "rose by 9.77 MiB from step 4 on, every 4 steps".
std::string describe_rises(const LeakSite& site) {
  const Evidence& evidence = site.evidence;
  const std::string amount = "rose by " + format_size(evidence.rise);
  if (!evidence.since_step) {
    const std::string_view over = site.loop == kNoPhase ? "the run's allocations" : "its loop";
    return fmt::format("{} over {}, in {}", amount, over, count_of(evidence.rises, "rise"));
  }
  if (evidence.rises == 1) return fmt::format("{} in step {}", amount, evidence.last_rise_step.value_or(0));
  return amount + " " + describe_rhythm(evidence);
}

std::string on_allocator(const LeakSite& site, const Names& names, const Accounts& accounts) {
  if (accounts.reported.size() == 1) return "";
  return " on " + short_allocator_name(names[site.allocator]);
}

// "512 KiB more each step on GPU_0_bfc" or, without a rate, "piles up on GPU_0_bfc as the run goes on".
std::string describe_pace(const LeakSite& site, const Run& run) {
  const std::string where = on_allocator(site, *run.names, run.accounts);
  if (!site.bytes_per_step) return fmt::format("piles up{} as the run goes on", where);
  return describe_rate(site, run.steps.phases) + where;
}

std::string describe_total(const LeakSite& site) {
  std::string total = format_size(site.bytes) + " in all";
  if (site.released_at_step) {
    total = fmt::format("{} until it is released in step {}", format_size(site.bytes), *site.released_at_step);
  }
  if (has_much_padding(site)) total += ", padding included";
  if (site.bound) total += fmt::format(", and its bound of {} does not fit", format_size(*site.bound));
  return total;
}

// For use in brackets, beside a line.
std::string plain_kernel_name(const std::string& kernel) {
  std::string name = short_kernel_name(kernel);
  const bool is_label = name.starts_with('(') && name.ends_with(')');
  if (is_label) return name.substr(1, name.size() - 2);
  return name;
}

// "512 KiB more each step, made at train.py:41 (MatMul) and held by `history`".
std::string describe_by_line(const LeakSite& site, const Run& run) {
  const Names& names = *run.names;
  std::string text = (site.bytes_per_step ? "" : "memory ") + describe_pace(site, run);
  const Place place = site.place(names);
  const std::string maker = place.layer.empty() ? plain_kernel_name(names[site.typical().kernel]) : place.layer;
  const bool has_other_lines = std::ranges::any_of(
      site.buffers, [&](const Buffer* buffer) { return names[buffer->place].source != place.source; });
  text += fmt::format(", made at {} ({})", place.source, maker);
  if (has_other_lines) text += " among other lines";
  if (site.held_by) text += fmt::format(" and held by `{}`", *site.held_by);
  return text;
}

std::vector<Paragraph> describe_tensor_leak(const Leaks& leaks, const Run& run) {
  const Names& names = *run.names;
  const LeakSite& site = leaks.sites.front();
  std::string others;
  if (const auto growing = std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict); growing > 1) {
    others = fmt::format(" With {}, {} has leaked.", count_of(growing - 1, "other site"),
                         format_size(leaks.leaked_bytes.value_or(0)));
  }
  if (!site.place(names).source.empty()) {
    return {{fmt::format("Leak: {}.", describe_by_line(site, run)), Tone::kBad},
            {fmt::format("That is {}.{}", describe_total(site), others)}};
  }
  std::string text = "Leak: " + describe_growth(site, run);
  if (site.held_by) text += fmt::format(", held by `{}`", *site.held_by);
  return {{text + "." + others, Tone::kBad}};
}

std::string describe_smaller_leak(const Leaks& leaks, const Run& run) {
  if (std::ranges::count(leaks.sites, Verdict::kGrowing, &LeakSite::verdict) == 1) {
    const std::optional<std::string>& holder = leaks.sites.front().held_by;
    return fmt::format("Also, {}{}.", describe_growth(leaks.sites.front(), run),
                       holder ? fmt::format(", held by `{}`", *holder) : "");
  }
  return fmt::format("Tensors leak too, but less: {} in all.", format_size(leaks.leaked_bytes.value_or(0)));
}

Paragraph describe_tensors_beside_host(const Leaks& leaks, const Run& run, const Selection& selection) {
  const Accounts& accounts = run.accounts;
  if (leaks.host && leaks.host->excuse == HostExcuse::kLastRise && accounts.reported.empty()) return {};
  if (leaks.doubt) return {fmt::format("It may be tensors: {}.", describe_doubt(*leaks.doubt)), Tone::kDoubt};
  if (leaks.grows_in_other_steps) return {"Tensors leak too, in other steps.", Tone::kDoubt};
  if (selection.limits_kernels()) return {"The kernels that match --kernel do not leak."};
  if (std::ranges::any_of(accounts.all, &Account::is_lower_bound)) return {"The tensors that the log shows are level."};
  return {run.agent.is_jax() ? "JAX's arrays are level." : "TensorFlow's tensors are level."};
}

Paragraph describe_absence_of_leak(const Leaks& leaks, const Selection& selection) {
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
  std::string_view opening = "No leak";
  if (leaks.host && leaks.host->verdict == Verdict::kUndecided) {
    opening = "The run is too short to judge the process's RSS, but its tensors do not leak";
  }
  if (leaks.basis == Basis::kAllocations) {
    return {fmt::format("{}: nothing piles up in the second half of the run's allocations.", opening), Tone::kGood};
  }
  const auto has_excuse = [](const LeakSite& site) { return site.is_excused() && site.reason != Reason::kBookkeeping; };
  if (std::ranges::any_of(leaks.sites, has_excuse) || (leaks.host && leaks.host->bound)) {
    return {fmt::format("{}: what rises has an end, and the rest is level.", opening), Tone::kGood};
  }
  if (leaks.sites.empty()) return {fmt::format("{}: every buffer here is freed.", opening), Tone::kGood};
  std::string since = "after warm-up";
  if (leaks.level_since_step) since = fmt::format("from step {} on", *leaks.level_since_step);
  return {
      fmt::format("{}: the {} that stays allocated is level {}.", opening, format_size(leaks.candidate_bytes), since),
      Tone::kGood};
}

// The largest few.
void add_bounds(std::vector<Paragraph>& findings, const Leaks& leaks, const Names& names) {
  constexpr size_t kMostBounds = 2;
  struct Cache {
    std::string whose;
    std::string source;
    Bytes bound = 0;
  };
  std::vector<Cache> caches;
  for (const LeakSite& site : leaks.sites) {
    if (site.reason != Reason::kBounded) continue;
    std::string whose = site.held_by ? fmt::format("`{}`", *site.held_by) : "A cache";
    if (!site.held_by && is_jax_argument(names[site.typical().kernel])) {
      whose = "JAX's queue of calls";
    } else if (!site.held_by && site.gains_buffers) {
      // The bound of its tensors leaves out what their strings hold.
      if (leaks.host && leaks.host->buffer_source) continue;
      whose = "A dataset's cache or shuffle buffer";
    }
    auto cache = std::ranges::find(caches, whose, &Cache::whose);
    if (cache == caches.end() && caches.size() == kMostBounds) continue;
    if (cache == caches.end()) cache = caches.insert(cache, {whose, site.place(names).source});
    cache->bound = std::min(cache->bound + site.bound.value_or(0), kMaxBytes);
  }
  for (const auto& [whose, source, bound] : caches) {
    findings.push_back(
        {fmt::format("{} fills up to {}{}.", whose, format_size(bound), source.empty() ? "" : ", from " + source)});
  }
  if (leaks.host) findings.push_back({describe_host_bound(*leaks.host)});
}

// The first sentence, and what belongs to it.
std::vector<Paragraph> describe_host(const HostGrowth& host, std::string_view opening, const Phases& phases) {
  const Tone tone = host.verdict == Verdict::kGrowing ? Tone::kBad : Tone::kDoubt;
  std::vector<Paragraph> findings{{fmt::format("{} {}.", opening, describe_host_growth(host, phases)), tone}};
  if (host.split.cause) findings.push_back({describe_remaking(*host.split.cause), tone});
  findings.push_back({describe_host_shares(host)});
  return findings;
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
  std::string first = short_kernel_name(names[site.kernel()]);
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

std::string describe_growth(const LeakSite& site, const Run& run) {
  const Names& names = *run.names;
  std::string text = site_label(site, names);
  const std::string& later = names[site.typical().later_name];
  if (!later.empty() && !kernel_traits(later).pass_through && site.kernels.size() == 1) {
    text += fmt::format(" (later {})", short_kernel_name(later));
  }
  if (!site.place(names).source.empty()) text += " at " + site.place(names).source;
  return fmt::format("{} {}{} ({})", text, site.bytes_per_step ? "keeps " : "", describe_pace(site, run),
                     describe_total(site));
}

std::vector<Paragraph> leak_findings(const Session& session) {
  const Leaks& leaks = leaks_of(session);
  const Run& run = session.run();
  const Phases& phases = run.steps.phases;
  const Selection& selection = session.selection();

  std::vector<Paragraph> findings;
  const bool tensors_leak = leaks.leaked_bytes > 0;
  const bool is_host_first = leaks.host_rises() && (leaks.host_leads() || !tensors_leak);
  if (leaks.host && is_host_first) {
    findings = describe_host(*leaks.host, leaks.host_grows() ? "Leak:" : "A leak cannot be ruled out:", phases);
    findings.push_back(tensors_leak ? Paragraph{describe_smaller_leak(leaks, run), Tone::kBad}
                                    : describe_tensors_beside_host(leaks, run, selection));
  } else if (tensors_leak) {
    findings = describe_tensor_leak(leaks, run);
  } else {
    findings.push_back(describe_absence_of_leak(leaks, selection));
  }
  if (leaks.cause_of_tensors && !leaks.host_leads_with_measures())
    findings.push_back({describe_remaking(*leaks.cause_of_tensors), Tone::kBad});
  if (leaks.host && leaks.host_rises() && !is_host_first) {
    for (Paragraph& each : describe_host(*leaks.host, "Also,", phases)) {
      if (std::ranges::count(findings, each.text, &Paragraph::text) == 0) findings.push_back(std::move(each));
    }
  }
  add_bounds(findings, leaks, *run.names);
  std::erase_if(findings, [](const Paragraph& each) { return each.text.empty(); });
  return findings;
}

void add_findings(Page& page, const std::vector<Paragraph>& findings) {
  for (size_t i = 0; i < findings.size(); ++i) page.add({findings[i].text, findings[i].tone, i > 0});
}

std::string describe_evidence(const LeakSite& site) {
  const Evidence& evidence = site.evidence;
  switch (site.reason) {
    case Reason::kClimbs:
      return describe_rises(site);
    case Reason::kEqualRises:
      return "gained as much in each iteration of its loop";
    case Reason::kFilledUntilKilled:
      return "was still filling when the job was killed";
    case Reason::kTooShortToTell:
      return "the run is too short to tell";
    case Reason::kUnclearClimb:
      return describe_rises(site) + "; that is too brief, noisy or fading to be sure";
    case Reason::kLateRise:
      if (evidence.rises == 1 || !evidence.last_rise_step) return describe_rises(site) + ", late in the run";
      return describe_rises(site) + fmt::format(", and stopped only in step {}", *evidence.last_rise_step);
    case Reason::kNoFrees:
      return describe_rises(site) + ", but its frees may just be unlogged";
    case Reason::kAfterLastStep:
      return "piles up after the last step";
    case Reason::kLevel:
      if (!evidence.since_step) return "does not pile up";
      return fmt::format("no higher since step {}", *evidence.since_step);
    case Reason::kCacheOfUnknownSize:
      return "fills a dataset's cache, whose length is not known";
    case Reason::kBounded:
      return "fills up to " + format_size(site.bound.value_or(0));
    case Reason::kBookkeeping:
      return site.held_by ? "keeps only a figure for each epoch or step"
                          : "is the framework's own bookkeeping, too small to matter";
    case Reason::kPrepared:
      return "is made once, before training";
    case Reason::kGathered:
      return "is output that its loop gathers";
    case Reason::kHandOver:
      return "only takes the place of other buffers of its size";
  }
  unreachable();
}

std::string describe_course(const LeakSite& site) {
  if (site.reason != Reason::kClimbs) return describe_evidence(site);
  if (!site.evidence.since_step) return "grows in " + count_of(site.evidence.rises, "rise");
  return "grows " + describe_rhythm(site.evidence);
}

std::string where_to_look(const Leaks& leaks, const Run& run) {
  const bool tensors_say_more = leaks.cause_of_tensors && !leaks.host_leads_with_measures();
  if (leaks.leaked_bytes.value_or(0) == 0 || (leaks.host_leads() && !tensors_say_more))
    return advice_on_host(leaks.host.value());
  const LeakSite& site = leaks.sites.front();
  if (leaks.is_of_input_pipeline() && site.bound) return std::string(kShrinkDatasetsBuffer);
  if (leaks.cause_of_tensors && !site.held_by) return advice_on(*leaks.cause_of_tensors, "");
  if (site.held_by && site.buffers.size() == 1) {
    return fmt::format("`{}` gets larger at each step. Bound it, or gather its parts on the host.", *site.held_by);
  }
  if (site.held_by) {
    return fmt::format("Bound `{}`, or keep in it only what you need, as a Python number or on disk.", *site.held_by);
  }
  if (site.loop != kNoPhase && run.steps.phases[site.loop].kind == PhaseKind::kPredict) {
    return "Keras gathers every batch's result before predict returns. Call predict_on_batch, and write each result "
           "out. If a callback keeps these, let go of them there.";
  }
  const Names& names = *run.names;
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
  const bool is_renumbered =
      grows_by_number(site) || (leaked.special_step_id != 0 && std::ranges::any_of(leaks.sites, grows_by_number));
  if (is_renumbered && !run.agent.is_jax()) {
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

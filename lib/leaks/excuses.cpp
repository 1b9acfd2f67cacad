#include "leaks/excuses.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "leaks/by_loop.h"
#include "leaks/host_growth.h"
#include "tf/allocators.h"
#include "tf/jax.h"

namespace mlog {
namespace {

// Under a mebibyte in 10,000 steps.
constexpr Bytes kMostBookkeepingPerStep = kMiB / 10'000;

std::optional<Bytes> bound_of_container(const LeakSite& site, const Holders& holders) {
  const Sighting seen = holders.of_pile(site.buffers);
  if (!seen || !seen.holding->share_filled || !site.gains_buffers) return std::nullopt;
  // The scan may have sampled the container, and an item may have tensors from several ops.
  std::set<Time> births;
  for (const Buffer* buffer : site.buffers) births.insert(buffer->born);
  const auto own =
      std::ranges::count_if(seen.holding->buffers, [&](const HeldBuffer& each) { return births.contains(each.born); });
  const double buffers = static_cast<double>(own) * seen.holding->tensors_for_each / *seen.holding->share_filled;
  const double each = lasting_bytes(site.buffers) / static_cast<double>(site.buffers.size());
  // A pile that has outgrown the container is also kept elsewhere.
  if (static_cast<double>(site.buffers.size()) > 2 * buffers) return std::nullopt;
  return to_size(buffers * each);
}

// A few batches are always on their way through a pipeline, and may outweigh a thousand labels that wait in it.
Bytes size_that_piles_up(const LeakSite& site) {
  constexpr int64_t kMostOnTheirWay = 8;
  std::map<Bytes, int64_t> counts;
  for (const Buffer* buffer : site.buffers) ++counts[buffer->requested];
  const auto rank = [](const auto& each) { return std::pair(each.second > kMostOnTheirWay, each.first * each.second); };
  return std::ranges::max_element(counts, {}, rank)->first;
}

// Of the caches and shuffle buffers that could hold the pile, the largest. Null if none could.
const DatasetBuffer* dataset_holding(const LeakSite& site, const AgentReport& agent) {
  const Bytes size = size_that_piles_up(site);
  const DatasetBuffer* found = nullptr;
  const auto rank = [size](const DatasetBuffer* buffer) {
    return std::pair(std::ranges::count(buffer->tensor_bytes, size) > 0, buffer->elements.value_or(kMaxBytes));
  };
  for (const DatasetBuffer& buffer : agent.dataset_buffers) {
    const auto could_be = [size](Bytes bytes) { return bytes == size || bytes == 0; };
    const auto tensors = std::ssize(buffer.tensor_bytes);
    // Some more are on their way through the pipeline.
    const bool has_room = tensors > 0 && std::ssize(site.buffers) / tensors / 2 <= buffer.elements.value_or(kMaxBytes);
    if (!has_room || std::ranges::none_of(buffer.tensor_bytes, could_be)) continue;
    if (found == nullptr || rank(&buffer) > rank(found)) found = &buffer;
  }
  return found;
}

Bytes bound_of_dataset(const LeakSite& site, const DatasetBuffer& dataset) {
  // One op may make several tensors of an element.
  std::set<Bytes> sizes;
  for (const Buffer* buffer : site.buffers) sizes.insert(buffer->requested);
  const auto named = std::ranges::count_if(dataset.tensor_bytes, [&](Bytes bytes) { return sizes.contains(bytes); });
  const auto tensors =
      std::max<size_t>(static_cast<size_t>(named), std::min(sizes.size(), dataset.tensor_bytes.size()));
  const double each = lasting_bytes(site.buffers) / static_cast<double>(site.buffers.size());
  return to_size(each * static_cast<double>(tensors) * static_cast<double>(dataset.elements.value_or(0)));
}

bool has_room_for(Bytes more, AllocatorId allocator, const Run& run) {
  const Account& account = run.accounts[allocator];
  const auto failed_there = [&](const LoggedFailure& logged) { return logged.run == run.number && logged.error; };
  if (more > 0 && std::ranges::any_of(run.failures, failed_there)) return false;
  if (account.peak.bytes + more > account.limit.value_or(kMaxBytes)) return false;
  if (allocator_traits((*run.names)[allocator]).on_device()) return true;
  // The RAM may be shared, or have a limit that the agent cannot read.
  const bool was_killed_filling = more > 0 && run.agent.last_rise && run.agent.last_rise->is_of_tensors();
  return !was_killed_filling && fits_in_machine(more, run.agent);
}

bool is_last_rise(const LeakSite& site, const AgentReport& agent) {
  return agent.last_rise && site.bytes > agent.last_rise->bytes / 2 && is_in_input_pipeline(site, agent);
}

// The job runs ahead of its GPU, and each call that waits has its arguments there.
std::optional<Bytes> bound_of_queued_calls(const LeakSite& site, const Names& names) {
  if (site.held_by || !is_jax_argument(names[site.typical().kernel])) return std::nullopt;
  std::set<SpanIndex> calls;
  for (const Buffer* buffer : site.buffers) calls.insert(buffer->owner);
  if (std::ssize(calls) > 2 * kMostQueuedJaxCalls) return std::nullopt;
  return std::max(site.bytes, site.bytes / std::ssize(calls) * kMostQueuedJaxCalls);
}

void find_bound(LeakSite& site, const Run& run, const Holders& holders) {
  site.bound = bound_of_container(site, holders);
  if (!site.bound && site.verdict() != Verdict::kStable) site.bound = bound_of_queued_calls(site, *run.names);
  if (site.verdict() == Verdict::kStable || !is_in_input_pipeline(site, run.agent)) return;
  const DatasetBuffer* dataset = dataset_holding(site, run.agent);
  if (dataset == nullptr) return;
  if (dataset->elements) {
    site.bound = bound_of_dataset(site, *dataset);
  } else if (run.failures.empty()) {
    site.reason = Reason::kCacheOfUnknownSize;
  }
}

// Attention keeps its keys and its values in buffers of one size, which get longer together until the text is done.
void bound_keys_and_values(std::span<LeakSite> sites, const Run& run) {
  const bool ran_to_its_end = run.capture && run.capture->finished() && run.failures.empty() && !run.was_stopped();
  if (!ran_to_its_end) return;
  std::map<std::pair<PhaseIndex, Bytes>, std::vector<LeakSite*>> alike;
  for (LeakSite& site : sites) {
    if (site.gains_buffers || site.loop == kNoPhase || run.steps.phases[site.loop].trains) continue;
    for (const Buffer* buffer : site.buffers) alike[{site.loop, buffer->requested}].push_back(&site);
  }
  for (const auto& [key, rows] : alike) {
    if (rows.size() < 2) continue;
    for (LeakSite* site : rows) site->bound = site->bytes;
  }
}

bool is_bookkeeping(const LeakSite& site, const Run& run) {
  const Steps& steps = run.steps;
  int64_t rounds = steps.count() - steps.count_before(site.buffers.front()->owner);
  const Phase* loop = site.loop == kNoPhase ? nullptr : &steps.phases[site.loop];
  if (site.held_by) {
    if (site.typical().requested > kMostBookkeepingPerStep) return false;
    // A list with a loss for each epoch. In JAX, one for each step is usual: to ask for the number would make it wait.
    const bool is_by_epoch = loop != nullptr && !loop->gives_steps && is_outer_loop(steps.phases, site.loop);
    const Bytes most = kMostBookkeepingPerStep * steps.count();
    return run.agent.is_jax() ? total_requested(site.buffers) <= most : is_by_epoch && site.bytes <= most;
  }
  if (loop != nullptr) rounds = std::max(rounds, loop->iterations);
  // The pile also has what the last call of fit made, and the next would have let go of. The measured rise does not.
  const Evidence& seen = site.evidence;
  const int64_t numbers_apart = seen.since_step ? seen.last_rise_step.value_or(0) - *seen.since_step : 0;
  const int64_t steps_of_rise = std::min(numbers_apart, rounds);  // A job's own numbers may skip some.
  if (steps_of_rise > 0 && seen.rise <= kMostBookkeepingPerStep * steps_of_rise) return true;
  return total_requested(site.buffers) <= kMostBookkeepingPerStep * rounds;
}

// One op has made a buffer of all of them, while they were still there.
bool is_joined(const Buffers& pile, const Lifetimes& lifetimes) {
  const Bytes sum = total_requested(pile);
  // The pile may lack the loop's first result and its last.
  const Bytes most = sum + 2 * pile.front()->requested;
  const Time end = pile.front()->freed;
  const std::span<const Buffer> all = lifetimes.buffers;
  const std::span<const Buffer> later(std::ranges::upper_bound(all, pile.back()->born, {}, &Buffer::born), all.end());
  return std::ranges::any_of(
      later, [&](const Buffer& each) { return each.born < end && each.requested >= sum && each.requested <= most; });
}

// A pile of one pass through a loop that does not train, which the program has then used, or let go of by itself.
bool is_gathered(const LeakSite& site, const Run& run) {
  const Phases& phases = run.steps.phases;
  const Phase& loop = phases[site.loop];
  const auto begins_among_them = [&](const Round& round) {
    return round.begins_pass && round.time.first > site.buffers.front()->born &&
           round.time.first <= site.buffers.back()->born;
  };
  if (loop.trains || loop.is_scope() || std::ranges::any_of(loop.rounds, begins_among_them)) return false;
  if (site.gains_buffers && site.buffers.size() > 2 && is_joined(site.buffers, run.lifetimes)) return true;
  const Time release = std::ranges::max(site.buffers, {}, &Buffer::freed)->freed;
  const bool is_predicts = loop.kind == PhaseKind::kPredict && !site.held_by;
  // It was the recorder that kept this call from returning.
  if (is_predicts && run.was_stopped()) return true;
  if (release == kNever || release > run.agent.exit_time) return false;
  if (is_predicts) return true;
  // A leak in `main` is let go too, but then no op follows. Nor need one in JAX, whose results NumPy joins.
  const bool goes_on = run.agent.is_jax() || release < run.lifetimes.buffers[run.lifetimes.buffers.size() - 1].born;
  return goes_on && is_beside_training(phases, site.loop);
}

}  // namespace

void excuse_what_is_no_leak(std::span<LeakSite> sites, const Run& run, const Holders& holders) {
  if (!run.agent.has_agent) return;
  for (LeakSite& site : sites) find_bound(site, run, holders);
  bound_keys_and_values(sites, run);
  std::map<AllocatorId, Bytes> still_to_come;
  for (LeakSite& site : sites) {
    if (site.bound) site.bound = std::max(*site.bound, site.verdict() == Verdict::kStable ? 0 : site.bytes);
    Bytes& sum = still_to_come[site.allocator];
    sum = std::min(sum + std::max<Bytes>(0, site.bound.value_or(0) - site.bytes), kMaxBytes);
  }
  for (LeakSite& site : sites) {
    if (site.verdict() == Verdict::kStable) continue;
    const bool has_loop = site.loop != kNoPhase;
    if (site.bound) {
      if (has_room_for(still_to_come[site.allocator], site.allocator, run)) site.excuse(Reason::kBounded);
      if (site.reason == Reason::kTooShortToTell && is_last_rise(site, run.agent))
        site.reason = Reason::kFilledUntilKilled;
    } else if (has_loop && prepares_for_training(run.steps.phases, site.loop)) {
      site.excuse(Reason::kPrepared);
    } else if (has_loop && is_gathered(site, run)) {
      site.excuse(Reason::kGathered);
    } else if (site.evidence.rises > 0 && is_bookkeeping(site, run)) {
      site.excuse(Reason::kBookkeeping);
    }
  }
}

bool is_in_input_pipeline(const LeakSite& site, const AgentReport& agent) {
  return !site.held_by && agent.made_by_datasets.contains({site.typical().kernel, site.typical().place});
}

}  // namespace mlog

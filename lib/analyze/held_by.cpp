#include "analyze/held_by.h"

#include <algorithm>
#include <map>

namespace mlog {
namespace {

struct Sighting {
  const HolderScan* scan;
  const Holding* holding;

  auto operator<=>(const Sighting&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

using SightingsByBirth = std::multimap<Time, Sighting>;

// The newest buffer of a pile is also in the loop's own variable, which must not pass for the holder.
std::optional<std::string> holder_of_pile(const LeakSite& site, const SightingsByBirth& sightings) {
  std::map<Sighting, double> held;
  for (const Buffer* buffer : site.buffers) {
    const auto [first, last] = sightings.equal_range(buffer->born);
    for (auto seen = first; seen != last; ++seen) held[seen->second] += seen->second.holding->tensors_for_each;
  }
  std::optional<std::string> holder;
  for (const auto& [sighting, buffers] : held) {
    if (buffers <= 1 && site.buffers.size() > 1) continue;
    const Time time = sighting.scan->time;
    const auto present =
        std::ranges::count_if(site.buffers, [time](const Buffer* each) { return each->live_at(time); });
    if (2 * buffers > static_cast<double>(present)) holder = sighting.holding->path;
  }
  return holder;
}

// One buffer that is replaced by ever larger ones was another buffer at each scan, from the same site.
std::optional<std::string> holder_of_successor(const Buffer& buffer, std::span<const HolderScan> scans) {
  std::optional<std::string> holder;
  for (const HolderScan& scan : scans) {
    Bytes largest = 0;
    for (const Holding& holding : scan.holdings) {
      for (const HeldBuffer& held : holding.buffers) {
        if (held.site != buffer.site || held.bytes <= largest) continue;
        largest = held.bytes;
        holder = holding.path;
      }
    }
  }
  return holder;
}

}  // namespace

void name_holders(std::span<LeakSite> sites, std::span<const HolderScan> scans) {
  SightingsByBirth sightings;
  for (const HolderScan& scan : scans) {
    for (const Holding& holding : scan.holdings) {
      for (const HeldBuffer& buffer : holding.buffers) sightings.emplace(buffer.born, Sighting{&scan, &holding});
    }
  }
  if (sightings.empty()) return;
  for (LeakSite& site : sites) {
    site.held_by = holder_of_pile(site, sightings);
    const bool is_one_growing_buffer = site.buffers.size() == 1 && site.verdict() == Verdict::kGrowing;
    if (!site.held_by && is_one_growing_buffer) site.held_by = holder_of_successor(*site.buffers.front(), scans);
  }
}

}  // namespace mlog

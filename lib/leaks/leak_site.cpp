#include "leaks/leak_site.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/containers.h"
#include "base/variant.h"

namespace mlog {

Verdict LeakSite::verdict() const {
  switch (reason) {
    case Reason::kClimbs:
      return Verdict::kGrowing;
    case Reason::kTooShortToTell:
    case Reason::kUnclearClimb:
    case Reason::kLateRise:
    case Reason::kNoFrees:
    case Reason::kAfterLastStep:
      return Verdict::kUndecided;
    case Reason::kLevel:
    case Reason::kHandOver:
    case Reason::kGatheredByPredict:
      return Verdict::kStable;
  }
  unreachable();
}

Place LeakSite::place(const Names& names) const {
  const PlaceId first = buffers.front()->place;
  if (std::ranges::all_of(buffers, [first](const Buffer* each) { return each->place == first; })) return names[first];
  Place place = names[typical().place];
  if (std::ranges::any_of(buffers, [&](const Buffer* each) { return names[each->place].layer != place.layer; })) {
    place.layer.clear();
  }
  return place;
}

const Buffer& LeakSite::typical() const {
  if (buffers.size() == 1) return *buffers.back();
  IntegerMap<Bytes, Bytes> by_size;
  const Buffer* found = buffers.back();
  for (const Buffer* buffer : buffers) by_size[buffer->requested] += buffer->requested;
  for (const Buffer* buffer : buffers) {
    if (by_size[buffer->requested] >= by_size[found->requested]) found = buffer;
  }
  return *found;
}

}  // namespace mlog

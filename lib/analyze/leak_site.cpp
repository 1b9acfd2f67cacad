#include "analyze/leak_site.h"

#include "base/unreachable.h"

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
      return Verdict::kStable;
  }
  unreachable();
}

}  // namespace mlog

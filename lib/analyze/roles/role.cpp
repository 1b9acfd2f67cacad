#include "analyze/roles/role.h"

#include "base/unreachable.h"

namespace mlog {

std::string role_name(Role role) {
  switch (role) {
    case Role::kWeights:
      return "weights";
    case Role::kOptimizer:
      return "optimizer";
    case Role::kActivations:
      return "activations";
    case Role::kGradients:
      return "gradients";
    case Role::kInputs:
      return "inputs";
    case Role::kScratch:
      return "scratch";
    case Role::kLeaked:
      return "leaked";
    case Role::kPadding:
      return "padding";
    case Role::kOther:
      return "other";
  }
  unreachable();
}

}  // namespace mlog

#pragma once

#include <span>
#include <vector>

#include "model/account.h"
#include "model/buffer.h"
#include "model/steps.h"
#include "model/warning.h"

namespace mlog {

struct Coverage {
  std::vector<AllocatorId> reported;  // The allocators that hold memory, highest peak first.
  Warnings warnings;                  // Of whatever the run's records do not show.
};

// `accounts` are by AllocatorId.
Coverage assess_coverage(const Names& names, std::span<const Account> accounts, const Steps& steps,
                         std::span<const Buffer> buffers);

// Marks the accounts of which those warnings say that much is missing.
void mark_lower_bounds(Accounts& accounts, const Warnings& warnings, const Names& names);

}  // namespace mlog

#pragma once

#include "check/rules.h"
#include "options.h"

namespace mlog {

// The rules of `check`, as typed.
struct BudgetOptions {
  Budget budget;
  std::optional<std::string> baseline_path;
  std::optional<Allowance> max_increase;
  std::optional<size_t> warm_up;

  void declare(Options& options);
  bool has_rule() const;
};

}  // namespace mlog

#pragma once

#include <span>

#include "analyze/budget.h"
#include "view/subject.h"

namespace mlog {

struct FileCheck {
  std::string name;
  std::vector<RuleResult> rules{};
  Warnings warnings{};

  RuleStatus status() const;
};

// The worst file comes last on the page.
Document check_document(std::span<const FileCheck> files);

}  // namespace mlog

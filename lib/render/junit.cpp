#include "render/junit.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace mlog {
namespace {

std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : printable(text))
    result += contains("<>&\"'", {&c, 1}) ? fmt::format("&#{};", int{c}) : std::string(1, c);
  return result;
}

}  // namespace

void write_junit(std::span<const RuleResult> results, Output& output) {
  const std::string counts = fmt::format(R"(tests="{}" failures="{}" errors="{}")", results.size(),
                                         std::ranges::count(results, RuleStatus::kFailed, &RuleResult::status),
                                         std::ranges::count(results, RuleStatus::kUndecided, &RuleResult::status));
  output << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
         << fmt::format("<testsuites name=\"memlog\" {0}>\n  <testsuite name=\"memlog check\" {0}>\n", counts);
  for (const RuleResult& result : results) {
    // No figures in the name: CI tracks a case from build to build by it.
    const std::string name = result.rule + (result.allocator ? " " + *result.allocator : "");
    output << fmt::format("    <testcase classname=\"{}\" name=\"{}\">\n", escaped(result.file), escaped(name));
    if (result.status == RuleStatus::kPassed) {
      output << fmt::format("      <system-out>{}</system-out>\n", escaped(result.message));
    } else {
      output << fmt::format("      <{0} message=\"{1}\">{1}</{0}>\n",
                            result.status == RuleStatus::kFailed ? "failure" : "error", escaped(result.message));
    }
    output << "    </testcase>\n";
  }
  output << "  </testsuite>\n</testsuites>\n";
}

}  // namespace mlog

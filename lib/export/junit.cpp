#include "export/junit.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/unicode.h"
#include "base/unreachable.h"
#include "view/rule_words.h"

namespace mlog {
namespace {

std::string xml_text(std::string_view text) {
  std::string result;
  for (const char c : printable(text)) {
    if (is_one_of(c, "<>&\"'")) {
      result += fmt::format("&#{};", int{c});
    } else {
      result += c;
    }
  }
  return result;
}

std::string outcome_element(const RuleResult& rule) {
  const std::string message = xml_text(rule_message(rule));
  switch (rule.status()) {
    case RuleStatus::kPassed:
      return fmt::format("<system-out>{}</system-out>", message);
    case RuleStatus::kUndecided:
      return fmt::format(R"(<error message="{0}">{0}</error>)", message);
    case RuleStatus::kFailed:
      return fmt::format(R"(<failure message="{0}">{0}</failure>)", message);
  }
  unreachable();
}

std::string count_attributes(std::span<const FileCheck> files) {
  int64_t tests = 0;
  int64_t failures = 0;
  int64_t errors = 0;
  for (const FileCheck& file : files) {
    tests += std::ssize(file.rules);
    failures += std::ranges::count(file.rules, RuleStatus::kFailed, &RuleResult::status);
    errors += std::ranges::count(file.rules, RuleStatus::kUndecided, &RuleResult::status);
  }
  return fmt::format(R"(tests="{}" failures="{}" errors="{}")", tests, failures, errors);
}

}  // namespace

void write_junit(std::span<const FileCheck> files, Output& output) {
  output << "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
         << fmt::format("<testsuites name=\"memlog\" {0}>\n  <testsuite name=\"memlog check\" {0}>\n",
                        count_attributes(files));
  std::map<std::pair<std::string, std::string>, int> uses;
  for (const FileCheck& file : files) {
    for (const RuleResult& rule : file.rules) {
      // No figures in the name: CI tracks a case from build to build by it.
      std::string name = rule_name(rule.rule);
      if (rule.allocator) name += " " + *rule.allocator;
      const int use = ++uses[{file.title, name}];
      if (use > 1) name += fmt::format(" #{}", use);
      output << fmt::format("    <testcase classname=\"{}\" name=\"{}\">\n      {}\n    </testcase>\n",
                            xml_text(file.title), xml_text(name), outcome_element(rule));
    }
  }
  output << "  </testsuite>\n</testsuites>\n";
}

}  // namespace mlog

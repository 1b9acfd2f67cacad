#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "answer/doubt.h"
#include "answer/labels.h"
#include "answer/warning_words.h"
#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "base/variant.h"
#include "check/rules.h"
#include "check/words.h"

namespace mlog {
namespace {

struct RuleRow {
  const FileCheck* file;
  const RuleResult* rule;
};

std::vector<RuleRow> rule_rows(std::span<const FileCheck> files) {
  std::vector<RuleRow> rows;
  for (const FileCheck& file : files) {
    for (const RuleResult& rule : file.rules) rows.push_back({&file, &rule});
  }
  return rows;
}

TablePtr culprits_table(const RuleRow& row) {
  Columns<Culprit> columns{{"kernel", "", [](const Culprit& culprit) { return culprit.kernel; }},
                           {"bytes", "", [](const Culprit& culprit) { return Size{culprit.bytes}; }},
                           {"held_by", "", [](const Culprit& culprit) { return maybe<std::string>(culprit.held_by); }}};
  return make_table(row.rule->culprits,
                    with_place(std::move(columns), [](const Culprit& culprit) { return culprit.place; }));
}

Columns<RuleRow> rule_columns() {
  using Row = RuleRow;
  return {
      {"file", "", [](const Row& row) { return row.file->name; }},
      {"rule", "RULE", [](const Row& row) { return rule_name(row.rule->rule); }},
      {"allocator", "ALLOCATOR",
       [](const Row& row) {
         return known_if(row.rule->allocator.has_value(), allocator_name(row.rule->allocator.value_or("")));
       }},
      {"status", "STATUS", [](const Row& row) { return rule_status_name(row.rule->status()); }},
      {"limit_bytes", "LIMIT", [](const Row& row) { return maybe<Size>(row.rule->limit); }},
      {"actual_bytes", "ACTUAL", [](const Row& row) { return maybe<Size>(row.rule->actual); }},
      {"step", "STEP", [](const Row& row) { return maybe<int64_t>(row.rule->step); }},
      {"message", "", [](const Row& row) { return rule_message(*row.rule); }},
      {"ignored", "", [](const Row& row) { return row.rule->ignored; }},
      {"process", "", [](const Row& row) { return maybe<int64_t>(row.file->process); }},
  };
}

TablePtr flat_rules_table(std::span<const FileCheck> files) {
  return make_table(rule_rows(files), rule_columns(), {.top = 0});
}

TablePtr rules_with_culprits(std::span<const FileCheck> files) {
  Columns<RuleRow> columns = rule_columns();
  columns.push_back({"kernels", "", culprits_table});
  return make_table(rule_rows(files), std::move(columns));
}

TablePtr checked_files_table(std::span<const FileCheck> files) {
  using Row = const FileCheck*;
  return make_table<Row>(pointers_to(files),
                         {{"file", "", [](Row file) { return file->name; }},
                          {"process", "", [](Row file) { return maybe<int64_t>(file->process); }},
                          {"passed", "", [](Row file) { return file->status() == RuleStatus::kPassed; }},
                          {"rules", "",
                           [](Row file) {
                             return rules_with_culprits({file, 1});
                           }},
                          {"warnings", "", [](Row file) { return warnings_table(file->warnings); }}});
}

Tone tone_of(RuleStatus status) {
  switch (status) {
    case RuleStatus::kPassed:
      return Tone::kGood;
    case RuleStatus::kUndecided:
      return Tone::kDoubt;
    case RuleStatus::kFailed:
      return Tone::kBad;
  }
  unreachable();
}

std::string describe_outcome(const FileCheck& file) {
  const auto count = std::ranges::count(file.rules, file.status(), &RuleResult::status);
  const std::string rules = count_of(std::ssize(file.rules), "rule");
  switch (file.status()) {
    case RuleStatus::kPassed:
      return fmt::format("{} passed {}.", file.title, rules);
    case RuleStatus::kUndecided:
      return fmt::format("{} cannot be judged on {} of {}.", file.title, count, rules);
    case RuleStatus::kFailed:
      return fmt::format("{} failed {} of {}.", file.title, count, rules);
  }
  unreachable();
}

// Its status, then how far its worst rule is over the limit, or how near to it.
std::pair<RuleStatus, Bytes> badness(const FileCheck* file) {
  Bytes excess = -kMaxBytes;
  for (const RuleResult& rule : file->rules) {
    if (rule.actual && rule.limit) excess = std::max(excess, *rule.actual - *rule.limit);
  }
  return {file->status(), excess};
}

Page check_page(std::span<const FileCheck> files, int64_t passing) {
  std::vector<const FileCheck*> best_first = pointers_to(files);
  std::erase_if(best_first, [](const FileCheck* file) { return file->rules.empty(); });
  std::ranges::stable_sort(best_first, {}, badness);
  Page page;
  for (const FileCheck* file : best_first) {
    page.add_paragraph(describe_outcome(*file), tone_of(file->status()));
    page.add_table(flat_rules_table({file, 1}));
    for (const RuleResult& rule : file->rules) {
      if (rule.status() == RuleStatus::kPassed && rule.ignored.empty() && !mentions_host_growth(rule)) continue;
      page.add_paragraph(rule_name(rule.rule) + ": " + rule_message(rule));
    }
  }
  if (best_first.size() < 2) return page;
  const FileCheck& worst = *best_first.back();
  std::string_view which = "worst";
  if (worst.status() == RuleStatus::kPassed) which = "nearest to a limit";
  page.add_paragraph(fmt::format("{} of {} logs passed. The {} is {}.", passing, files.size(), which, worst.title),
                     tone_of(worst.status()));
  return page;
}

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

FileCheck check_session(const Session& session, const Budget& budget) {
  return {session.name(), session.title(), session.process(), judge_rules(session, budget),
          warnings_for_gate(session.run())};
}

Baseline baseline_of(std::span<const SessionPtr> sessions, const Budget& budget) {
  Baseline highest{{}, budget.warm_up};
  for (const SessionPtr& session : sessions) {
    const auto peaks =
        peaks_as_baseline(*session, budget.for_allocators(session->run().accounts.list_names(session->names())));
    if (const auto* why = std::get_if<Doubt>(&peaks)) {
      throw Error("{} cannot serve as a baseline: {}", session->title(), reason_to_decline(*why));
    }
    highest.merge(std::get<Baseline>(peaks));
  }
  return highest;
}

Answer check_answer(std::span<const FileCheck> files) {
  const auto passing = std::ranges::count(files, RuleStatus::kPassed, &FileCheck::status);
  Answer answer;
  answer.fields = {{"passed", passing == std::ssize(files)},
                   {"rules", rules_with_culprits(files)},
                   {"files", checked_files_table(files)}};
  answer.csv = flat_rules_table(files);
  answer.page = check_page(files, passing);
  for (const FileCheck& file : files) {
    add_warnings(answer.warnings, file.warnings, shown_if(files.size() > 1, file.title));
  }
  return answer;
}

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

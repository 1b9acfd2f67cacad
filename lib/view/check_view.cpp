#include "view/check_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "render/json.h"

namespace mlog {
namespace {

std::string status_name(RuleStatus status) {
  constexpr std::array kNames{"passed", "undecided", "failed"};
  return kNames.at(static_cast<size_t>(status));
}

Tone tone_of(RuleStatus status) {
  constexpr std::array kTones{Tone::kGood, Tone::kDoubt, Tone::kBad};
  return kTones.at(static_cast<size_t>(status));
}

TablePtr culprits_table(std::vector<Culprit> culprits) {
  return make_table<Culprit>(std::move(culprits), {{"kernel", "", [](const Culprit& row) { return row.kernel; }},
                                                   {"bytes", "", [](const Culprit& row) { return Size{row.bytes}; }}});
}

TablePtr rules_table(std::vector<RuleResult> rules, bool with_culprits) {
  using Row = RuleResult;
  std::vector<Column<Row>> columns{
      {"file", "", [](const Row& row) { return row.file; }},
      {"rule", "RULE", [](const Row& row) { return row.rule; }},
      {"allocator", "ALLOCATOR", [](const Row& row) { return maybe<std::string>(row.allocator); }},
      {"status", "STATUS", [](const Row& row) { return status_name(row.status); }},
      {"limit_bytes", "LIMIT", [](const Row& row) { return maybe<Size>(row.limit); }},
      {"actual_bytes", "ACTUAL", [](const Row& row) { return maybe<Size>(row.actual); }},
      {"step", "STEP", [](const Row& row) { return maybe<int64_t>(row.step); }},
      {"message", "", [](const Row& row) { return row.message; }},
      {"ignored", "", [](const Row& row) { return row.ignored; }},
  };
  if (with_culprits) columns.push_back({"kernels", "", [](const Row& row) { return culprits_table(row.culprits); }});
  return make_table(std::move(rules), std::move(columns), {.top = 0});
}

TablePtr files_table(std::span<const FileCheck> files) {
  using Row = FileCheck;
  return make_table<Row>({files.begin(), files.end()},
                         {{"file", "", [](const Row& file) { return file.name; }},
                          {"passed", "", [](const Row& file) { return file.status() == RuleStatus::kPassed; }},
                          {"rules", "", [](const Row& file) { return rules_table(file.rules, true); }},
                          {"warnings", "", [](const Row& file) {
                             Document own;
                             own.warn(file.warnings);
                             return warnings_table(own.warnings);
                           }}});
}

std::string verdict_of(const FileCheck& file) {
  const auto count = std::ranges::count(file.rules, file.status(), &RuleResult::status);
  const std::string rules = count_of(std::ssize(file.rules), "rule");
  if (file.status() == RuleStatus::kPassed) return fmt::format("{} passed {}.", file.name, rules);
  if (file.status() == RuleStatus::kFailed) return fmt::format("{} failed {} of {}.", file.name, count, rules);
  return fmt::format("{} cannot be judged on {} of {}.", file.name, count, rules);
}

// How far the worst rule is over its limit, or how near to it.
std::pair<RuleStatus, Bytes> badness(const FileCheck* file) {
  Bytes excess = -kMaxBytes;
  for (const RuleResult& rule : file->rules) {
    if (rule.actual && rule.limit) excess = std::max(excess, *rule.actual - *rule.limit);
  }
  return {file->status(), excess};
}

}  // namespace

RuleStatus FileCheck::status() const {
  return rules.empty() ? RuleStatus::kPassed : std::ranges::max(rules, {}, &RuleResult::status).status;
}

Document check_document(std::span<const FileCheck> files) {
  Document document;
  std::vector<RuleResult> rules;
  std::vector<const FileCheck*> best_first;
  for (const FileCheck& file : files) {
    rules.insert(rules.end(), file.rules.begin(), file.rules.end());
    document.warn(file.warnings, files.size() > 1 ? file.name : "");
    if (!file.rules.empty()) best_first.push_back(&file);
  }
  std::ranges::stable_sort(best_first, {}, badness);
  const auto passing = std::ranges::count(files, RuleStatus::kPassed, &FileCheck::status);
  document.fields = {
      {"passed", passing == std::ssize(files)}, {"rules", rules_table(rules, true)}, {"files", files_table(files)}};
  document.csv = rules_table(std::move(rules), false);

  for (const FileCheck* file : best_first) {
    document.say(verdict_of(*file), tone_of(file->status()));
    document.show(rules_table(file->rules, false));
    for (const RuleResult& rule : file->rules) {
      if (rule.status != RuleStatus::kPassed || !rule.ignored.empty()) document.say(rule.rule + ": " + rule.message);
    }
  }
  if (best_first.size() > 1) {
    const FileCheck& worst = *best_first.back();
    document.say(fmt::format("{} of {} logs passed. The {} is {}.", passing, files.size(),
                             worst.status() == RuleStatus::kPassed ? "nearest to a limit" : "worst", worst.name),
                 tone_of(worst.status()));
  }
  return document;
}

}  // namespace mlog

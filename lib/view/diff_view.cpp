#include "view/diff_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analyze/kernel_totals.h"
#include "base/text.h"

namespace mlog {
namespace {

constexpr size_t kMostLeaksNamed = 3;

std::string status_name(Presence presence, bool changed) {
  if (presence != Presence::kBoth) return presence == Presence::kNew ? "new" : "gone";
  return changed ? "changed" : "same";
}

Value leak_value(LeakChange leak) {
  constexpr std::array kNames{"", "appeared", "fixed", "remains", "unknown"};
  return leak == LeakChange::kNone ? Value() : Value(std::string(kNames.at(static_cast<size_t>(leak))));
}

Value marks_of(const KernelChange& change) {
  std::vector<std::string> marks;
  if (change.presence() != Presence::kBoth) marks.push_back(status_name(change.presence(), true));
  if (change.leak != LeakChange::kNone) {
    marks.push_back(change.leak == LeakChange::kUnknown ? "leaks on one side"
                                                        : "leak " + for_people(leak_value(change.leak)));
  }
  if (change.before.shape && change.after.shape && change.shape_changed()) {
    marks.push_back(fmt::format("{} -> {}", format_shape(*change.before.shape), format_shape(*change.after.shape)));
  }
  return marks.empty() ? Value() : Value(join(marks, ", "));
}

TablePtr allocators_table(std::vector<AllocatorChange> changes) {
  using Row = AllocatorChange;
  return make_table<Row>(std::move(changes),
                         {{"name", "ALLOCATOR", [](const Row& row) { return row.name; }},
                          {"before_bytes", "BEFORE", [](const Row& row) { return maybe<Size>(row.before); }},
                          {"after_bytes", "AFTER", [](const Row& row) { return maybe<Size>(row.after); }},
                          {"delta_bytes", "CHANGE", [](const Row& row) { return maybe<SizeChange>(row.delta()); }},
                          {"status", "", [](const Row& row) { return status_name(row.presence, row.delta() != 0); }}});
}

TablePtr kernels_table(std::vector<KernelChange> changes, bool several_allocators, const RowOptions& rows) {
  using Row = KernelChange;
  return make_table<Row>(
      std::move(changes),
      {{"kernel", "KERNEL", [](const Row& row) { return row.kernel; }},
       {"allocator", several_allocators ? "ALLOCATOR" : "", [](const Row& row) { return row.allocator; }},
       {"before_bytes", "BEFORE", [](const Row& row) { return Size{row.before.at_peak}; }, !several_allocators},
       {"after_bytes", "AFTER", [](const Row& row) { return Size{row.after.at_peak}; }, !several_allocators},
       {"delta_bytes", "CHANGE", [](const Row& row) { return SizeChange{row.delta()}; }, !several_allocators},
       {"", "NOTE", marks_of},
       {"status", "",
        [](const Row& row) { return status_name(row.presence(), row.delta() != 0 || row.shape_changed()); }},
       {"before_shape", "", [](const Row& row) { return maybe<Shape>(row.before.shape); }},
       {"after_shape", "", [](const Row& row) { return maybe<Shape>(row.after.shape); }},
       {"shape_changed", "", [](const Row& row) { return row.shape_changed(); }},
       {"leak", "", [](const Row& row) { return leak_value(row.leak); }}},
      rows);
}

Paragraph headline(const Comparison& comparison, const std::string& before, const std::string& after) {
  const std::optional<Bytes> delta =
      comparison.allocators.empty() ? std::nullopt : comparison.allocators.front().delta();
  if (!delta) return {fmt::format("The peaks of {} and {} cannot be compared.", before, after), Tone::kDoubt};
  if (*delta == 0) return {fmt::format("The peaks are the same in {} and {}.", before, after), Tone::kTitle};
  return {fmt::format("The peak of {} is {} {} in {} than in {}.", comparison.allocators.front().name,
                      format_size(std::abs(*delta)), *delta > 0 ? "higher" : "lower", after, before),
          *delta > 0 ? Tone::kBad : Tone::kGood};
}

}  // namespace

Document diff_document(Comparison comparison, const std::string& before, const std::string& after,
                       const RowOptions& rows) {
  Document document;
  document.page.emplace_back(headline(comparison, before, after));
  for (const LeakChange kind : {LeakChange::kAppeared, LeakChange::kFixed}) {
    std::vector<std::string> kernels;
    for (const KernelChange& change : comparison.kernels) {
      if (change.leak == kind) kernels.push_back(change.kernel);
    }
    const bool fixed = kind == LeakChange::kFixed;
    if (kernels.empty()) continue;
    document.go_on(fmt::format("A leak {}: {}.", fixed ? "was fixed" : "appeared", list_some(kernels, kMostLeaksNamed)),
                   fixed ? Tone::kGood : Tone::kBad);
  }
  const bool several = comparison.allocators.size() > 1;
  document.list("allocators", allocators_table(std::move(comparison.allocators)));
  document.show(document.csv);
  document.list("kernels", kernels_table(comparison.kernels, several, rows));
  std::erase_if(comparison.kernels,
                [](const KernelChange& change) { return change.delta() == 0 && marks_of(change).index() == 0; });
  if (!comparison.kernels.empty()) document.say("Each kernel's bytes at the peak:");
  document.show(kernels_table(std::move(comparison.kernels), several, rows));
  return document;
}

}  // namespace mlog

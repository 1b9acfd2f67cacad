#include "analyze/stacks.h"

#include <algorithm>

#include "analyze/peak_contents.h"
#include "base/text.h"

namespace mlog {
namespace {

Stack make_stack(const std::string& allocator, const Place& place, std::string_view kernel, Bytes bytes,
                 const Selection& selection) {
  Stack stack{{}, allocator, bytes};
  if (selection.allocators().size() > 1) stack.frames.push_back(allocator);
  if (!place.source.empty()) stack.frames.push_back(place.source);
  if (!place.layer.empty()) stack.frames.push_back(place.layer);
  do {
    std::string_view scope = take_until(kernel, '/');
    if (scope.empty()) scope = "(no name)";
    stack.frames.emplace_back(scope);
  } while (!kernel.empty());
  return stack;
}

}  // namespace

std::vector<Stack> stacks_of_totals(std::span<const KernelRow> totals, Bytes KernelRow::*weight, const Names& names,
                                    const Selection& selection) {
  std::vector<Stack> stacks;
  for (const KernelRow& row : totals) {
    const Place place{std::string(row.source), std::string(row.layer)};
    if (row.*weight > 0) stacks.push_back(make_stack(names[row.allocator], place, row.name, row.*weight, selection));
  }
  std::ranges::sort(stacks, {}, &Stack::frames);
  return stacks;
}

std::vector<Stack> stacks_of_leaks(const Leaks& leaks, const Names& names, const Selection& selection) {
  std::vector<Stack> stacks;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() != Verdict::kGrowing) continue;
    for (const KernelShare& share : shares_by_kernel(site.buffers, names)) {
      if (share.bytes == 0) continue;
      stacks.push_back(
          make_stack(names[site.allocator], names[share.largest->place], names[share.kernel], share.bytes, selection));
    }
  }
  std::ranges::sort(stacks, {}, &Stack::frames);
  return stacks;
}

}  // namespace mlog

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>

#include "attribution/attribution.h"
#include "kernels/kernels.h"
#include "report/page.h"
#include "summary/summary.h"

namespace mlog {
namespace {

constexpr size_t kMostKernels = 1500;

// As people read it, but a figure stays a number, to be sorted by.
Json cell_json(const Value& value) {
  if (std::holds_alternative<std::monostate>(value)) return nullptr;
  if (const std::optional<int64_t> number = as_integer(value)) return *number;
  return brief_name(for_people(value));
}

// An allocator, a kernel, its line and its layer.
using KernelKey = std::tuple<AllocatorId, std::string_view, std::string_view, std::string_view>;

std::map<KernelKey, BytesByRole> roles_by_kernel(const Session& session) {
  const Names& names = session.names();
  std::map<KernelKey, BytesByRole> roles;
  for (const AllocatorId allocator : session.selection().allocators()) {
    for (const Piece& piece : peak_composition_of(session, allocator).pieces) {
      const Place& place = names[piece.buffer->place];
      roles[{allocator, names[piece.buffer->kernel], place.source, place.layer}].add(piece.role, *piece.buffer);
    }
  }
  return roles;
}

}  // namespace

Json kernel_rows(const Session& session, size_t thinning) {
  Columns<KernelRow> columns =
      kernel_columns(session.names(), session.run().accounts, GroupBy::kKernel, KernelDetail::kFull);
  std::erase_if(columns, [](const Column<KernelRow>& column) { return column.heading.empty(); });
  Json headings = Json::array();
  for (const Column<KernelRow>& column : columns) headings.push_back(column.heading);
  const std::vector<KernelRow>& kernels = *kernels_by_peak_of(session);
  std::map<KernelKey, BytesByRole> roles = roles_by_kernel(session);
  Json rows = Json::array();
  Json roles_at_peak = Json::array();
  for (const KernelRow& row : std::span(kernels).first(std::min(kernels.size(), kMostKernels / thinning))) {
    Json& cells = rows.emplace_back(Json::array());
    for (const Column<KernelRow>& column : columns) cells.push_back(cell_json(column.value(row)));
    const BytesByRole& bytes = roles[{row.allocator, row.name, row.source, row.layer}];
    Json& own = roles_at_peak.emplace_back(Json::object());
    for (const Role role : bytes.roles()) own[role_name(role)] = bytes[role];
  }
  return {{"count", kernels.size()}, {"headings", headings}, {"rows", rows}, {"roles_at_peak", roles_at_peak}};
}

}  // namespace mlog

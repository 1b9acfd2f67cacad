// What did each kernel allocate, and what does it hold at the peak? The same goes for scopes, dtypes, shapes, layers,
// lines and roles. A replay does not keep every buffer, so the sums are made as it runs.
#pragma once

#include <string>
#include <string_view>

#include "answer/answer.h"
#include "render/table.h"
#include "session/session.h"

namespace mlog {

struct Grouping {
  GroupBy by = GroupBy::kKernel;
  size_t depth = 1;  // Of scopes.
};

struct KernelRow {
  std::string name;
  AllocatorId allocator{};
  // What all its buffers have in common. The views are into the names.
  std::string_view source{};
  std::string_view layer{};
  int64_t allocations = 0;
  int64_t block_parts = 0;  // Those of the allocations that are in XLA's block, and not the allocator's.
  bool has_rest_of_block = false;
  Bytes allocated = 0;
  Bytes requested = 0;
  Bytes temporary = 0;  // Freed before another step or call began.
  Bytes inferred = 0;
  Bytes live = 0;
  Bytes peak = 0;
  Bytes at_peak = 0;
  bool has_peak = true;  // A fold keeps it only for the usual groups, over the whole run.
};

// A session must be opened with this to have totals. They and its peaks are limited to the filters' steps.
Question question_with_totals(const Filters& filters, Grouping grouping = {}, Needs needs = Needs::kRecords);
// Most allocated first. What is in no layer comes last, as a remainder does.
const SharedRows<KernelRow>& totals_of(const Session& session);

// How many of the columns people see. Programs get all.
enum class KernelDetail : uint8_t { kBrief, kFull };

Columns<KernelRow> kernel_columns(const Names& names, const Accounts& accounts, GroupBy by, KernelDetail detail);
Answer kernels_answer(const Session& session, GroupBy by, const RowOptions& rows);

}  // namespace mlog

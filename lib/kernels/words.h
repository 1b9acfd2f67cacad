#pragma once

#include "answer/answer.h"
#include "kernels/kernel_totals.h"
#include "session/session.h"

namespace mlog {

// How many of the columns people see. Programs get all.
enum class KernelDetail : uint8_t { kBrief, kFull };

Columns<KernelRow> kernel_columns(const Names& names, const Accounts& accounts, GroupBy by, KernelDetail detail);

Answer kernels_answer(const ReplayedLog& log, const Selection& selection, std::vector<KernelRow> totals, GroupBy by,
                      const RowOptions& rows);

}  // namespace mlog

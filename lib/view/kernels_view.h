#pragma once

#include "analyze/kernel_totals.h"
#include "view/subject.h"

namespace mlog {

std::shared_ptr<Table> kernels_table(const Run& run, std::vector<KernelRow> totals, GroupBy by, const RowOptions& rows);

Document kernels_document(const Subject& subject, const Selection& selection, std::vector<KernelRow> totals, GroupBy by,
                          const RowOptions& rows);

}  // namespace mlog

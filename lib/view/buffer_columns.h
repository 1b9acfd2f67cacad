// A buffer in a table's cells. The *_value functions take null for a buffer that no record describes.
#pragma once

#include <string>

#include "model/account.h"
#include "model/buffer.h"
#include "model/steps.h"
#include "render/table.h"

namespace mlog {

Value dtype_value(const Buffer* buffer);
Value shape_value(const Names& names, const Buffer* buffer);
// "float32[64, 256]"; empty if neither is known.
std::string tensor_text(Dtype dtype, const std::optional<std::vector<int64_t>>& shape);
Value tensor_value(const Names& names, const Buffer* buffer);
Value name_value(const Names& names, KernelId kernel);
// Its kernel for people, or else what it is in XLA's block.
std::string buffer_label(const Buffer& buffer, const Names& names);

// People need the column only where there are several allocators.
std::string allocator_heading(const Accounts& accounts);

// One row a buffer.
Columns<const Buffer*> buffer_columns(const Names& names, const Steps& steps, const Accounts& accounts);

}  // namespace mlog

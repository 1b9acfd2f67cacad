#include "view/buffer_columns.h"

#include "analyze/block_parts.h"
#include "base/text.h"
#include "tf/dtype.h"
#include "tf/step_ids.h"
#include "view/name_words.h"
#include "view/place_columns.h"

namespace mlog {
namespace {

Value context_value(const Buffer* buffer) {
  if (buffer->special_step_id == 0) return {};
  return std::string(special_step_name(buffer->special_step_id));
}

}  // namespace

Value dtype_value(const Buffer* buffer) {
  if (buffer == nullptr) return {};
  return maybe<std::string>(dtype_name(buffer->dtype));
}

Value shape_value(const Names& names, const Buffer* buffer) {
  if (buffer == nullptr) return {};
  return maybe<Integers>(names[buffer->shape]);
}

std::string tensor_text(Dtype dtype, const std::optional<std::vector<int64_t>>& shape) {
  std::string text = dtype_name(dtype).value_or("");
  if (shape) text += in_brackets(*shape);
  return text;
}

Value tensor_value(const Names& names, const Buffer* buffer) {
  if (buffer == nullptr) return {};
  return unless_empty(tensor_text(buffer->dtype, names[buffer->shape]));
}

Value name_value(const Names& names, KernelId kernel) { return unless_empty(kernel_name(names[kernel])); }

std::string buffer_label(const Buffer& buffer, const Names& names) {
  if (buffer.origin == Origin::kRestOfBlock) return std::string(kRestOfBlockLabel);
  if (buffer.origin == Origin::kOpcodeInBlock) return "(XLA's " + names[buffer.kernel] + ")";
  if (block_of(buffer, names) != nullptr) return "(XLA's temporaries)";
  return short_kernel_name(names[buffer.kernel]);
}

std::string allocator_heading(const Accounts& accounts) { return shown_if(accounts.reported.size() > 1, "ALLOCATOR"); }

Columns<const Buffer*> buffer_columns(const Names& names, const Steps& steps, const Accounts& accounts) {
  using Row = const Buffer*;
  Columns<Row> columns{
      {"kernel", "KERNEL",
       [&](Row buffer) {
         return Name{names[buffer->kernel], buffer_label(*buffer, names)};
       }},
      {"bytes", "SIZE", [](Row buffer) { return Size{buffer->bytes}; }, kAddsUp},
      {"step", "STEP", [&](Row buffer) { return maybe<int64_t>(steps.number_at(buffer->owner)); }},
      {"", "TENSOR", [&](Row buffer) { return tensor_value(names, buffer); }},
      {"dtype", "", dtype_value},
      {"shape", "", [&](Row buffer) { return shape_value(names, buffer); }},
      {"later_name", "LATER NAME", [&](Row buffer) { return name_value(names, buffer->later_name); }},
      {"allocation_id", "ID", [](Row buffer) { return id_value(buffer->id); }},
      {"allocator", allocator_heading(accounts), [&](Row buffer) { return allocator_name(names[buffer->allocator]); }},
      {"requested_bytes", "", [](Row buffer) { return Size{buffer->requested}; }},
      {"address", "", [](Row buffer) { return nonzero_id(buffer->address); }},
      {"inferred", "", [](Row buffer) { return buffer->origin == Origin::kInferred; }},
      {"context", "", context_value},
  };
  return with_place(std::move(columns), [&](Row buffer) { return names[buffer->place]; });
}

}  // namespace mlog

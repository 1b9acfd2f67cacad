#include "view/subject.h"

#include <fmt/format.h>

#include <array>

#include "analyze/kernel_totals.h"

namespace mlog {

std::string Subject::command(std::string_view verb, std::string_view options) const {
  return fmt::format("memlog {} {}{}{}", verb, arguments, options.empty() ? "" : " ", options);
}

Document begin_document(const Subject& subject, const Selection& selection) {
  Document document;
  for (const Warning& warning : subject.run.warnings) {
    if (selection.concerns(warning)) document.warnings.push_back({warning});
  }
  return document;
}

Value dtype_value(const Buffer* buffer) {
  return buffer != nullptr ? maybe<std::string>(dtype_name(buffer->dtype)) : Value();
}

Value shape_value(const Names& names, const Buffer* buffer) {
  return buffer != nullptr ? maybe<Shape>(names[buffer->shape]) : Value();
}

std::string tensor_text(Dtype dtype, const std::optional<std::vector<int64_t>>& shape) {
  return dtype_name(dtype).value_or("") + (shape ? format_shape(*shape) : "");
}

Value tensor_value(const Names& names, const Buffer* buffer) {
  std::string text = buffer != nullptr ? tensor_text(buffer->dtype, names[buffer->shape]) : "";
  return text.empty() ? Value() : Value(std::move(text));
}

Value name_value(const Names& names, KernelId kernel) {
  return kernel == KernelId::kNone ? Value() : Value(names[kernel]);
}

std::string when(const Run& run, std::optional<StepIndex> step) {
  if (step) return fmt::format(" in step {}", run.steps.list[*step].number);
  return run.steps.list.empty() ? "" : " before the first step";
}

std::string meaning_of_step_id(int64_t id) {
  constexpr std::array kMeanings{"constant folding", "kernel construction", "C API",
                                 "network buffer",   "copy to a proto",     "outside any kernel"};
  return kMeanings.at(static_cast<size_t>(-id - 1));
}

std::vector<Column<const Buffer*>> buffer_columns(const Run& run) {
  using Row = const Buffer*;
  const Names& names = *run.names;
  return {
      {"kernel", "KERNEL", [&](Row buffer) { return names[buffer->kernel]; }},
      {"bytes", "SIZE", [](Row buffer) { return Size{buffer->bytes}; }, kAddsUp},
      {"step", "STEP", [&](Row buffer) { return maybe<int64_t>(run.steps.number_at(buffer->owner)); }},
      {"", "TENSOR", [&](Row buffer) { return tensor_value(names, buffer); }},
      {"dtype", "", dtype_value},
      {"shape", "", [&](Row buffer) { return shape_value(names, buffer); }},
      {"later_name", "LATER NAME", [&](Row buffer) { return name_value(names, buffer->later_name); }},
      {"allocation_id", "ID", [](Row buffer) { return Id{std::to_string(buffer->id)}; }},
      {"allocator", run.allocators.size() > 1 ? "ALLOCATOR" : "", [&](Row buffer) { return names[buffer->allocator]; }},
      {"requested_bytes", "", [](Row buffer) { return Size{buffer->requested}; }},
      {"address", "",
       [](Row buffer) { return buffer->address != 0 ? Value(Id{std::to_string(buffer->address)}) : Value(); }},
      {"inferred", "", [](Row buffer) { return buffer->origin == Origin::kInferred; }},
      {"context", "",
       [](Row buffer) {
         return buffer->special_step_id != 0 ? Value(meaning_of_step_id(buffer->special_step_id)) : Value();
       }},
  };
}

}  // namespace mlog

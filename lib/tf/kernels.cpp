#include "tf/kernels.h"

#include "base/text.h"

namespace mlog {

KernelTraits kernel_traits(std::string_view name) {
  constexpr std::string_view kArgument = "args_";
  const std::string_view leaf = name.substr(name.rfind('/') + 1);
  return {
      .dataset_argument =
          name.size() > kArgument.size() && name.starts_with(kArgument) && is_digit(name[kArgument.size()]),
      .gradient = contains(name, "gradient_tape/") || contains(name, "gradients/"),
      .pass_through = leaf.starts_with("Identity") || leaf.starts_with('_') || leaf == "read",
  };
}

void TraitsByKernel::add_up_to(KernelId kernel) {
  for (auto next = static_cast<uint32_t>(traits_.size()); next <= kernel.index; ++next) {
    traits_.push_back(kernel_traits(names_[KernelId{next}]));
  }
}

std::string_view scope_of(std::string_view kernel, size_t depth) {
  size_t end = 0;
  for (size_t parts = 0; parts < depth && end != kNotFound; ++parts) end = kernel.find('/', end + 1);
  return kernel.substr(0, end);
}

bool is_inside_function_call(std::string_view kernel) { return scope_of(kernel, 1).ends_with("PartitionedCall"); }

std::string without_numbering(std::string_view kernel) {
  std::string name;
  while (!kernel.empty()) {
    const std::string_view part = take_until(kernel, '/');
    name.append(part.substr(0, part.find_last_not_of("0123456789_:") + 1)).append("/");
  }
  return name;
}

bool is_python_scalar(std::string_view kernel, Bytes requested) {
  constexpr Bytes kLargestPythonNumber = 8;
  return requested <= kLargestPythonNumber && kernel == "TF_NewTensor";
}

}  // namespace mlog

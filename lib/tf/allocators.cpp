#include "tf/allocators.h"

#include <algorithm>

#include "base/pattern.h"
#include "base/text.h"

namespace mlog {
namespace {

constexpr std::string_view kCpuBfcForPeople = "CPU_bfc";

}  // namespace

AllocatorTraits allocator_traits(std::string_view name) {
  const bool xla_compilation = name == "xla_compilation";
  const bool scoped_allocator_field = contains(name, "_field_");
  return {.on_cpu = contains(name, "cpu"),
          .pinned_host_memory = contains(name, "host_bfc"),
          .xla_compilation = xla_compilation,
          .traces_only_large = name == "mklcpu",
          .is_bfc = contains(name, "bfc"),
          .takes_all_of_host = contains(name, "cpu") && name != kCpuBfcAllocator,
          .holds_memory = !xla_compilation && !scoped_allocator_field};
}

std::string pool_allocator_beside(std::string_view name) {
  static const Pattern async(R"(^gpu_async_(\d+)$)");
  return async.replace_all(name, R"(GPU_\1_bfc)");
}

bool is_cpu_device(std::string_view device) { return contains(device, "CPU:"); }

bool is_on_chip_memory(std::string_view space) { return space == "vmem" || space == "smem"; }

std::string short_allocator_name(std::string_view name) {
  if (name == kCpuBfcAllocator) name = kCpuBfcForPeople;
  return std::string(name);
}

std::string logged_allocator_name(std::string_view name) {
  if (name == kCpuBfcForPeople) name = kCpuBfcAllocator;
  return std::string(name);
}

std::string allocator_meant(const std::string& name, std::span<const std::string> present) {
  const bool has_only_pool =
      std::ranges::count(present, name) == 0 && std::ranges::count(present, kCpuBfcAllocator) > 0;
  if (has_only_pool && (name == "cpu" || name == "mklcpu")) return std::string(kCpuBfcAllocator);
  return name;
}

bool is_known_allocator_name(std::string_view text) {
  static const Pattern allocator(R"(^(\w+_bfc|bfc_\w+|(mkl)?cpu(_pool)?|gpu_(async_\d+|debug|nan_reset))"
                                 R"(|xla_compilation|HostScalarTensorBuffer|\w+_field_\d+)$)");
  return allocator.found_in(text);
}

}  // namespace mlog

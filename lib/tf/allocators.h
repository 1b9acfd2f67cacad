// What an allocator's name says about it. The names differ between releases and devices.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace mlog {

// The CPU's allocator under TF_CPU_ALLOCATOR_USE_BFC, with or without a GPU.
constexpr std::string_view kCpuBfcAllocator = "bfc_cpu_allocator_for_gpu";

// What an allocator's name says about it.
struct AllocatorTraits {
  bool on_cpu = false;
  bool pinned_host_memory = false;  // The staging buffers for a GPU's copies.
  bool xla_compilation = false;     // It hands out placeholders while XLA compiles.
  bool traces_only_large = false;   // oneDNN's has a BFC pool for 256 KiB and more, and takes the rest from malloc.
  bool is_bfc = false;
  bool takes_all_of_host = false;  // It has no pool of a set size, so it fails only when the host has no more.
  bool holds_memory = true;        // Not placeholders, nor slices of a buffer that another allocator counts.

  bool on_device() const { return !on_cpu && !pinned_host_memory; }
};

AllocatorTraits allocator_traits(std::string_view name);

// The BFC allocator of the same GPU, for cuda_malloc_async's; else the same name.
std::string pool_allocator_beside(std::string_view name);
// Of a device's full name: "/job:localhost/replica:0/task:0/device:CPU:0".
bool is_cpu_device(std::string_view device);
// Whether it is the small memory of a TPU's core, and not its main memory.
bool is_on_chip_memory(std::string_view space);

// The name for people, which --allocator takes too; and the way back.
std::string short_allocator_name(std::string_view name);
std::string logged_allocator_name(std::string_view name);

// The allocator that a budget or a filter means by `name`, in a log that has these. A process has one allocator for the
// CPU, and which one depends on how it was recorded.
std::string allocator_meant(const std::string& name, std::span<const std::string> present);

// Whether TensorFlow has an allocator of this name.
bool is_known_allocator_name(std::string_view text);

}  // namespace mlog

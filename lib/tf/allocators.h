#pragma once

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
  bool holds_memory = true;  // Not placeholders, nor slices of a buffer that another allocator counts.

  bool on_device() const { return !on_cpu && !pinned_host_memory; }
};

AllocatorTraits allocator_traits(std::string_view name);

// The name for people, which --allocator takes too; and the way back.
std::string short_allocator_name(std::string_view name);
std::string logged_allocator_name(std::string_view name);

// Whether TensorFlow has an allocator of this name.
bool is_known_allocator_name(std::string_view text);

}  // namespace mlog

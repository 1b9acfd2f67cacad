// What a process will run on, which decides how TensorFlow's logging is switched on. The recorder asks before the job
// starts. The agent asks again through the tap, inside the job, so this needs only the C library.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace mlog {

// cuda_malloc_async is a GPU's allocator without a trace.
enum class Device : uint8_t { kCpu, kGpu, kUntracedGpu };

// On a machine with a GPU, by the values of CUDA_VISIBLE_DEVICES and TF_GPU_ALLOCATOR. Null stands for unset.
constexpr Device device_for(const char* visible_devices, const char* gpu_allocator) {
  // CUDA stops at the first entry that names no device, as -1 does.
  std::string_view first = visible_devices != nullptr ? visible_devices : "0";
  first.remove_prefix(std::min(first.size(), first.find_first_not_of(" \t\r\n")));
  const bool is_number = first.find_first_of("0123456789") == 0;
  if (!is_number && !first.starts_with("GPU-") && !first.starts_with("MIG-")) return Device::kCpu;
  const bool is_untraced = gpu_allocator != nullptr && std::string_view(gpu_allocator).starts_with("cuda_malloc");
  return is_untraced ? Device::kUntracedGpu : Device::kGpu;
}

// By this machine's device files, and this process's environment as it is now.
inline Device current_device() {
  const auto exists = [](const char* path) { return ::access(path, F_OK) == 0; };
  if (!exists("/dev/nvidiactl") && !exists("/dev/dxg") && !exists("/dev/kfd")) return Device::kCpu;
  return device_for(std::getenv("CUDA_VISIBLE_DEVICES"), std::getenv("TF_GPU_ALLOCATOR"));
}

}  // namespace mlog

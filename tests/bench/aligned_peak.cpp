// For LD_PRELOAD. XLA takes its buffers on a CPU with the C library's functions for aligned memory, which little else
// in a job calls. At exit this prints the most of that memory that was live at once.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <cstdio>

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" void* __libc_memalign(size_t alignment, size_t size);
extern "C" void __libc_free(void* address);
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)

namespace {

// The compiler asks for aligned memory too, but in small pieces or with less alignment.
constexpr size_t kAlignmentOfBuffers = 64;
constexpr size_t kSmallestCounted = 1024;

struct Block {
  void* address;
  size_t size;
};

// It may not allocate, so the table has a fixed size.
std::array<Block, 1 << 16> blocks;
size_t used = 0;
size_t live = 0;
size_t peak = 0;
std::atomic_flag is_busy;

void lock() {
  while (is_busy.test_and_set(std::memory_order_acquire)) {
  }
}

void* allocate(size_t alignment, size_t size) {
  void* address = __libc_memalign(alignment, size);
  if (address == nullptr || size < kSmallestCounted || alignment < kAlignmentOfBuffers) return address;
  lock();
  blocks.at(used++) = {address, size};
  live += size;
  peak = std::max(peak, live);
  is_busy.clear(std::memory_order_release);
  return address;
}

[[gnu::destructor]] void report() { static_cast<void>(std::fprintf(stderr, "aligned peak %zu\n", peak)); }

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

void* aligned_alloc(size_t alignment, size_t size) noexcept { return allocate(alignment, size); }

int posix_memalign(void** address, size_t alignment, size_t size) noexcept {
  *address = allocate(alignment, size);
  return *address == nullptr ? ENOMEM : 0;
}

void free(void* address) noexcept {
  if (address != nullptr && malloc_usable_size(address) >= kSmallestCounted) {
    lock();
    Block* found =
        std::find_if(blocks.data(), blocks.data() + used, [&](const Block& each) { return each.address == address; });
    if (found != blocks.data() + used) {
      live -= found->size;
      *found = blocks.at(--used);
    }
    is_busy.clear(std::memory_order_release);
  }
  __libc_free(address);
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

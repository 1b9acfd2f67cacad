// Keeps the samples of the process's memory, each with the part that TensorFlow's allocators account for.
#pragma once

#include <map>
#include <vector>

#include "base/containers.h"
#include "model/run.h"
#include "replay/events/books.h"
#include "replay/events/event.h"

namespace mlog {

class HostTracker {
 public:
  explicit HostTracker(const Names& names) : names_(names) {}

  void on_event(const Event& event);
  // For a sample with the agent's figures alone.
  void on_sample(HostSample sample, Books& books, std::vector<HostSample>& samples);
  // The part of the RSS that the allocators are taken to hold now.
  Bytes in_pools(Books& books);

  void begin_fold(Fold& fold) const;
  void save(Fold& fold) const;
  void restore(const Fold& fold);

 private:
  enum class Residency : uint8_t {
    kNotAsked,
    kElsewhere,     // On a device.
    kWhileLive,     // From malloc.
    kOnceUsed,      // A pool never gives pages back, and the kernel supplies each at its first use.
    kFromTheStart,  // Pinned.
  };
  struct Region {
    Bytes size = 0;
    Bytes used = 0;  // The allocator fills a region from its low end.
  };
  struct Pool {
    Residency residency = Residency::kNotAsked;
    std::map<uint64_t, Region> regions;
    Bytes resident = 0;
  };

  Pool& pool_of(AllocatorId allocator);
  Residency residency_of(AllocatorId allocator) const;
  void note_size(Bytes bytes);
  static void note_use(Pool& pool, uint64_t address, Bytes bytes);

  const Names& names_;
  std::vector<Pool> pools_;  // By allocator.
  SpanIndex last_sampled_span_ = 0;
  IntegerSet<Bytes> sizes_;
  std::vector<Bytes> sizes_in_order_;
  bool has_new_size_ = false;
};

}  // namespace mlog

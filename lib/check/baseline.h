#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>

#include "base/sizes.h"
#include "io/input.h"
#include "io/output.h"

namespace mlog {

// An allocator's peak, and each kernel's bytes in it.
struct PeakProfile {
  Bytes bytes = 0;
  std::map<std::string, Bytes> by_kernel{};
  std::optional<Bytes> reported{};  // The allocator's own figure.
  bool lacks_padding = false;       // It is the CPU's own allocator's, and is to be compared with a pool's.
};

// What a later run is held to.
struct Baseline {
  std::map<std::string, PeakProfile> allocators;
  size_t warm_up = 0;  // The steps that were left out.

  // Keeps the higher peak of each allocator.
  void merge(const Baseline& other) {
    for (const auto& [name, peak] : other.allocators) {
      const auto [own, added] = allocators.try_emplace(name, peak);
      const std::optional<Bytes> reported = std::max(own->second.reported, peak.reported);
      if (peak.bytes > own->second.bytes) own->second = peak;
      own->second.reported = reported;
    }
  }
};

// The JSON file of `check --save-baseline`. People commit it, so every later version must read it.

void write_baseline(const Baseline& baseline, Output& output);

// Nothing if the source is not a baseline file, and so may be a log. Throws Error if it is a damaged one.
std::optional<Baseline> read_baseline(std::unique_ptr<ByteSource> source, const std::string& name);

bool begins_as_baseline(std::string_view head);

}  // namespace mlog

// Which of the user's variables holds a buffer, from the agent's scans.
#pragma once

#include <map>
#include <span>

#include "leaks/growth.h"
#include "model/run.h"

namespace mlog {

// One variable in one scan.
struct Sighting {
  const HolderScan* scan = nullptr;
  const Holding* holding = nullptr;

  explicit operator bool() const { return holding != nullptr; }
  auto operator<=>(const Sighting&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it.
};

// The scans must outlive it.
class Holders {
 public:
  explicit Holders(std::span<const HolderScan> scans);

  // The variable with most of the pile, in the latest scan that found one.
  Sighting of_pile(const Buffers& pile) const;
  // The one that held the largest buffer of this one's site. A buffer that is replaced was another at each scan.
  Sighting of_successor(const Buffer& buffer) const;
  // The one that held this very buffer, or else one of its size from the same op.
  Sighting of_buffer(const Buffer& buffer) const;
  // The collection that has had the most models, if any has had several.
  Sighting of_models() const { return most_models_; }

 private:
  Sighting most_models_;
  std::multimap<Time, Sighting> by_birth_;
  std::map<std::pair<SiteIndex, Bytes>, Sighting> by_site_;  // And size; the latest.
};

}  // namespace mlog

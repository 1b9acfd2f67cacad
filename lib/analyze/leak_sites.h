// The leak rules: which buffers are candidates, and what becomes of each site. docs/figures.md gives them in words.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analyze/trend.h"
#include "model/buffer.h"
#include "model/names.h"
#include "model/steps.h"

namespace mlog {

enum class Verdict : uint8_t { kGrowing, kUndecided, kStable };

struct LeakSite {
  AllocatorId allocator;
  SiteKind kind = SiteKind::kKernel;
  std::vector<KernelId> kernels;  // Several, where the growth is spread over numbered names.
  Verdict verdict = Verdict::kStable;
  std::vector<const Buffer*> buffers;  // The candidates, oldest first; never empty. They point into the lifetimes.
  Bytes bytes = 0;
  std::optional<Bytes> bytes_per_step;
  std::optional<int64_t> released_at_step;
  std::vector<Level> levels;  // For a growing site.

  KernelId kernel() const { return kernels.front(); }
  const Buffer& newest() const { return *buffers.back(); }
  // It climbs, but most of its buffers are inferred, and their frees may just be unlogged.
  bool climbs_without_frees() const { return verdict == Verdict::kUndecided && bytes_per_step.has_value(); }
};

// Every site with candidates, in no useful order.
std::vector<LeakSite> find_leak_sites(const Names& names, const Steps& steps, const Lifetimes& lifetimes);

Bytes total_bytes(std::span<const Buffer* const> buffers);

}  // namespace mlog

#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "analyze/kernel_totals.h"

namespace mlog {

// An allocator's live bytes over time, stacked by its largest scopes.
struct MemoryCurve {
  static constexpr size_t kMaxScopes = 8;

  struct Point {
    Time time = 0;
    SpanIndex span = 0;
    Bytes total = 0;
    std::array<Bytes, kMaxScopes> by_scope{};
  };

  AllocatorId allocator;
  std::vector<std::string> scopes;  // The last may stand for all the others.
  std::vector<Point> points;
};

// Follows a second pass. Time is cut into even stretches and each keeps its highest point, so the peak survives.
class CurveTracer final : public BufferObserver {
 public:
  CurveTracer(const Names& names, Time end_time, const std::vector<KernelRow>& totals,
              const std::vector<AllocatorId>& allocators, size_t points_each);

  void on_allocate(const Buffer& buffer, const Moment& moment) override { change(buffer, buffer.bytes, moment); }
  void on_free(const Buffer& buffer, const Moment& moment) override { change(buffer, -buffer.bytes, moment); }
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override {
    on_amend(freed, survivor, moment);
  }

  std::vector<MemoryCurve> finish();

 private:
  struct Trace {
    MemoryCurve curve;
    std::map<std::string, size_t, std::less<>> scope_by_kernel;
    IntegerMap<uint32_t, size_t> known_scopes;  // The same by KernelId, filled in as they occur.
    MemoryCurve::Point now;
  };

  Trace* trace_of(AllocatorId allocator);
  size_t scope_for(Trace& trace, KernelId kernel) const;
  void change(const Buffer& buffer, Bytes bytes, const Moment& moment);

  const Names& names_;
  Time stretch_;
  std::vector<Trace> traces_;
};

}  // namespace mlog

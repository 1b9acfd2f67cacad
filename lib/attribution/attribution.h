// Whose each buffer is: its kernel, layer, line and role. They are decided here alone, as Pieces. Every breakdown of
// a peak, in a table, a chart or a profile, rolls up from those, so that all add up to the same totals.
//
// Two things make a piece differ from the buffer that was logged. XLA's block counts as the buffers that are in it. And
// a buffer that holds a variable belongs to the variable's layer and line, wherever it was made. The agent reports
// those: for an optimizer's slot, it gives the layer of the slot's weight (keras/layers.py).
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "attribution/roles.h"
#include "model/run.h"
#include "session/session.h"

namespace mlog {

// A buffer, or a part of XLA's block.
struct Piece {
  const Buffer* buffer = nullptr;         // At the place where it belongs.
  const JobVariable* variable = nullptr;  // That it holds, where the agent has reported one.
  Role role = Role::kOther;
  PlaceId made_at{};  // Of a variable's buffer: the place that the log gave it.

  // What it counts for in its role.
  Bytes bytes_without_padding() const { return std::min(buffer->requested, buffer->bytes); }
};

// Makes pieces, and keeps those of their buffers that the run does not have as they are. It must outlive the pieces.
class Attribution {
 public:
  Attribution(const Run& run, const RoleJudge& judge) : run_(&run), judge_(&judge) {}

  // For each of the buffers that are live at `time`, the variable that it holds; null if none. A variable changes its
  // buffer as it is updated, and cannot be asked for the address, so they are matched by size, unless the agent has
  // named the buffer.
  std::vector<const JobVariable*> match_variables(std::span<const Buffer* const> live, Time time) const;
  // Adds one piece, or else the parts of a block.
  void add_pieces(const Buffer& buffer, const JobVariable* variable, std::vector<Piece>& pieces);

 private:
  const Run* run_;
  const RoleJudge* judge_;
  std::unique_ptr<std::deque<Buffer>> made_ = std::make_unique<std::deque<Buffer>>();
};

// One layer, or one line that is in none. Its bytes are the requested ones.
struct LayerShare {
  Place place;  // For a layer, the line that holds the most.
  BytesByRole bytes{};
};

// What one allocator holds at one moment.
struct Composition {
  AllocatorId allocator;
  Attribution attribution;
  std::vector<const Buffer*> buffers{};  // Whole, and each at the place where it belongs.
  std::vector<Piece> pieces{};           // In the same order. The parts of a block stand together.
  BytesByRole bytes{};                   // They add up to the buffers.
  std::vector<LayerShare> layers{};      // Largest first.

  bool has_layers() const;
  // Those that match --kernel. XLA's block also matches by any of its parts.
  std::vector<const Buffer*> selected_buffers(const Selection& selection) const;
};

// `live` are one allocator's buffers at `time`.
Composition compose(AllocatorId allocator, std::vector<const Buffer*> live, Time time, const Run& run,
                    const RoleJudge& judge);

// What was live when the allocator peaked, as it was logged. Largest first.
std::vector<const Buffer*> buffers_at_peak(const Run& run, AllocatorId allocator);

const RoleJudge& role_judge_of(const Session& session);
// One for each allocator that holds memory.
const std::vector<Composition>& peak_compositions_of(const Session& session);
// The allocator must be one of those.
const Composition& peak_composition_of(const Session& session, AllocatorId allocator);

// The pieces that a row of a table stands for.
struct PieceShare {
  const Piece* largest = nullptr;
  Bytes bytes = 0;
  int64_t pieces = 0;
};

// Those with one kernel, place and role, or the one that holds a variable. Largest first.
std::vector<PieceShare> shares_of_pieces(std::span<const Piece* const> pieces, const Names& names);

// The same for the buffers of one kernel and place.
struct KernelShare {
  const Buffer* largest = nullptr;
  Bytes bytes = 0;
};

std::vector<KernelShare> shares_by_kernel(std::span<const Buffer* const> buffers, const Names& names);

}  // namespace mlog

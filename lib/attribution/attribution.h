#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "attribution/roles.h"
#include "model/buffer.h"

namespace mlog {

// For each of the buffers that are live at `time`, the variable that it holds; null if none.
// A variable changes its buffer as it is updated, and cannot be asked for the address, so they are matched by size.
std::vector<const JobVariable*> match_variables(std::span<const Buffer* const> live, Time time,
                                                std::span<const JobVariable> variables, const RoleJudge& judge,
                                                const Names& names);

// What the buffers of one moment are for, and whose they are.

// A buffer, or a part of XLA's block.
struct Piece {
  const Buffer* buffer = nullptr;
  const JobVariable* variable = nullptr;  // That it holds, where the agent has reported one.
  Role role = Role::kOther;

  // A variable's buffer may have been made anywhere, and belongs where the variable does.
  PlaceId place() const { return variable != nullptr ? variable->place : buffer->place; }
  // What it counts for in its role.
  Bytes bytes_without_padding() const { return std::min(buffer->requested, buffer->bytes); }
};

// `variable` is the one that the buffer holds, or null.
Piece piece_of(const Buffer& buffer, const JobVariable* variable, const RoleJudge& judge);

// One layer, or one line that is in none. Its bytes are the requested ones.
struct LayerShare {
  Place place;  // For a layer, the line that holds the most.
  BytesByRole bytes{};
};

// It points into itself, so it is moved and never copied.
struct Composition {
  AllocatorId allocator;
  std::vector<Piece> pieces{};       // In the order of the buffers. The parts of a block stand together.
  BytesByRole bytes{};               // They add up to the buffers.
  std::vector<LayerShare> layers{};  // Largest first.
  std::unique_ptr<std::deque<Buffer>> block_parts = std::make_unique<std::deque<Buffer>>();

  bool has_layers() const;
};

// `live` are one allocator's buffers at `time`.
Composition compose(AllocatorId allocator, std::span<const Buffer* const> live, Time time, const RoleJudge& judge,
                    std::span<const JobVariable> variables, const Names& names);

// The pieces with one kernel, place and role, or the one that holds a variable.
struct PieceShare {
  const Piece* largest = nullptr;
  Bytes bytes = 0;
  int64_t pieces = 0;
};

// Largest first.
std::vector<PieceShare> shares_of_pieces(std::span<const Piece* const> pieces, const Names& names);

// The role of every buffer of a run. A role depends on how the buffer ends, so this follows one pass over the log, for
// a later one to ask.
class RoleLog final : public BufferObserver {
 public:
  explicit RoleLog(const RoleJudge& judge) : judge_(judge) {}

  void on_allocate(const Buffer& buffer, const Moment& /*moment*/) override { note(buffer); }
  void on_free(const Buffer& buffer, const Moment& /*moment*/) override { note(buffer); }
  void on_amend(const Buffer& /*before*/, const Buffer& after, const Moment& /*moment*/) override { note(after); }
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) override;
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) override;
  void on_untracked(const Buffer& buffer) override { note(buffer); }

  // Variables are told only among the buffers of a peak.
  void adopt(const Composition& composition);
  Role role_of(const Buffer& buffer) const;

 private:
  void note(const Buffer& buffer);

  const RoleJudge& judge_;
  std::vector<Role> by_birth_;
};

}  // namespace mlog

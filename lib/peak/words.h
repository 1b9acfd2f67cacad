// What a peak is made of, in sentences and tables.
#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "answer/answer.h"
#include "attribution/attribution.h"
#include "model/run.h"
#include "peak/peak.h"
#include "render/table.h"
#include "session/selection.h"
#include "session/session.h"

namespace mlog {

// "48% activations, 21% optimizer, 10% weights".
std::string describe_roles(const BytesByRole& bytes);
std::string describe_saving(const Saving& saving);
// Why much of the peak is padding, or `other`, if it is.
std::optional<std::string> explain_padding(const Composition& composition, const Names& names);
std::optional<std::string> explain_other(const Composition& composition, const Run& run);
// A sentence for each, the largest saving first.
std::vector<std::string> advice_on_size(const Composition& composition, const Run& run, const RoleJudge& judge);

TablePtr roles_table(const Composition& composition);
// People see no more than `on_screen` rows.
TablePtr layers_table(const Composition& composition, size_t on_screen = 8);

// The buffers at a peak with their roles, and XLA's block with its parts.

// Tables make their cells when they are written, and so share this.
class PeakPieces {
 public:
  const Composition& add(Composition composition);

  // One, or else the parts of a block.
  std::span<const Piece> of(const Buffer& buffer) const;
  // A block also matches --kernel by any of its parts.
  bool matches(const Buffer& buffer, const Selection& selection) const;

 private:
  std::deque<Composition> compositions_;
  IntegerMap<Time, std::span<const Piece>> by_birth_;
};

using SharedPieces = std::shared_ptr<const PeakPieces>;

// Its variable, or else its kernel.
Value piece_label(const Piece& piece, const Run& run);
// What is left of XLA's block may be mostly padding.
Role main_role_of(const Piece& piece);

void add_role_columns(Columns<const Buffer*>& columns, const SharedPieces& pieces);
void add_parts_column(Columns<const Buffer*>& columns, const SharedPieces& pieces, const Names& names);

// A leak is thousands of like buffers, so people get a row for each kernel or variable.
TablePtr piece_shares_table(const SharedPieces& owner, const Composition& composition, const Selection& selection,
                            const Run& run, const RowOptions& rows);

// Its size, its step, and what set it.
void describe_peak(Page& page, const Peak& peak, const Run& run);
void describe_composition(Page& page, const Composition& composition, const Run& run, const RoleJudge& judge);

// With steps selected, the log must have been replayed with their window.
Answer peak_answer(const ReplayedLog& log, const Selection& selection, const RowOptions& rows, bool single_buffers);

}  // namespace mlog

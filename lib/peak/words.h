// A peak in sentences and tables. `summary`, `oom` and the report use the same ones as `memlog peak`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "answer/answer.h"
#include "peak/peak.h"

namespace mlog {

// "cpu peaked at `size` in step 7.", unless the log shows only a part of its memory.
std::string describe_peak_level(const Run& run, const Peak& peak, const std::string& size);
// A line on why the allocator's own count of its peak is another figure, if it is.
void explain_reported_peak(Page& page, const Session& session, AllocatorId allocator);
// Both of those, and what set the peak.
void describe_peak(Page& page, const Peak& peak, const Session& session);

// "48% activations, 21% optimizer, 10% weights".
std::string describe_roles(const BytesByRole& bytes);
// Why much of the peak is `other`, if it is.
std::optional<std::string> explain_other(const Composition& composition, const Run& run);
std::string describe_saving(const Saving& saving, Framework framework);
// A sentence for each, the largest saving first.
std::vector<std::string> advice_on_size(const Session& session, const Composition& composition);

TablePtr roles_table(const Composition& composition);
// People see no more than `on_screen` rows.
TablePtr layers_table(const Composition& composition, size_t on_screen = 8);
// Both tables, and the advice.
void describe_composition(Page& page, const Session& session, const Composition& composition);

// Its variable, or else its kernel.
Value piece_label(const Piece& piece, const Run& run);
// What is left of XLA's block may be mostly padding.
Role main_role_of(const Piece& piece);

Answer peak_answer(const Session& session, const RowOptions& rows, bool single_buffers);

}  // namespace mlog

#include <fmt/format.h>

#include <algorithm>

#include "answer/labels.h"
#include "peak/words.h"
#include "session/session.h"

namespace mlog {
namespace {

TablePtr parts_table(std::span<const Piece> parts, const Names& names) {
  using Row = const Piece*;
  const auto kernel = [&names](Row part) {
    return known_if(part->buffer->origin != Origin::kRestOfBlock, names[part->buffer->kernel]);
  };
  Columns<Row> columns{{"kernel", "", kernel},
                       {"bytes", "", [](Row part) { return Size{part->buffer->requested}; }},
                       {"dtype", "", [](Row part) { return dtype_value(part->buffer); }},
                       {"shape", "", [&names](Row part) { return shape_value(names, part->buffer); }},
                       {"role", "", [](Row part) { return role_name(part->role); }}};
  if (parts.back().buffer->requested == 0) parts = parts.first(parts.size() - 1);
  return make_table(pointers_to(parts),
                    with_place(std::move(columns), [&names](Row part) { return names[part->place()]; }));
}

}  // namespace

Role main_role_of(const Piece& piece) {
  const Buffer& buffer = *piece.buffer;
  if (buffer.origin == Origin::kRestOfBlock && buffer.bytes > 2 * buffer.requested) return Role::kPadding;
  return piece.role;
}

Value piece_label(const Piece& piece, const Run& run) {
  if (piece.variable != nullptr && !piece.variable->name.empty()) return piece.variable->name;
  const Buffer& buffer = *piece.buffer;
  const std::string& kernel = (*run.names)[buffer.kernel];
  if (buffer.origin == Origin::kUnnamed && piece.role == Role::kScratch) {
    return (uses_xla(run) ? "XLA's temporaries " : "scratch memory ") + kernel;
  }
  return Name{kernel, buffer_label(buffer, *run.names)};
}

const Composition& PeakPieces::add(Composition composition) {
  const Composition& kept = compositions_.emplace_back(std::move(composition));
  for (const Piece& piece : kept.pieces) {
    std::span<const Piece>& known = by_birth_[piece.buffer->born];
    known = {known.empty() ? &piece : known.data(), known.size() + 1};
  }
  return kept;
}

std::span<const Piece> PeakPieces::of(const Buffer& buffer) const { return by_birth_.at(buffer.born); }

bool PeakPieces::matches(const Buffer& buffer, const Selection& selection) const {
  return std::ranges::any_of(of(buffer), [&](const Piece& piece) { return selection.has_kernel_of(*piece.buffer); });
}

void add_role_columns(Columns<const Buffer*>& columns, const SharedPieces& pieces) {
  using Row = const Buffer*;
  const auto role = [pieces](Row buffer) {
    const Piece& piece = pieces->of(*buffer).front();
    return known_if(!piece.buffer->is_in_block(), role_name(piece.role));
  };
  const auto variable = [pieces](Row buffer) -> Value {
    const JobVariable* held = pieces->of(*buffer).front().variable;
    if (held == nullptr) return {};
    return held->name;
  };
  columns.insert(std::ranges::find(columns, "bytes", &Column<Row>::key), {"", "ROLE", role});
  columns.insert(columns.end(), {{"role", "", role}, {"variable", "", variable}});
}

void add_parts_column(Columns<const Buffer*>& columns, const SharedPieces& pieces, const Names& names) {
  columns.push_back({"parts", "", [pieces, &names](const Buffer* buffer) -> Value {
                       const std::span<const Piece> parts = pieces->of(*buffer);
                       if (!parts.front().buffer->is_in_block()) return {};
                       return parts_table(parts, names);
                     }});
}

TablePtr piece_shares_table(const SharedPieces& owner, const Composition& composition, const Selection& selection,
                            const Run& run, const RowOptions& rows) {
  using Row = PieceShare;
  constexpr size_t kSharesOnScreen = 10;
  const Names& names = *run.names;
  std::vector<const Piece*> selected = pointers_to<Piece>(composition.pieces);
  std::erase_if(selected, [&](const Piece* piece) { return !selection.has_kernel_of(*piece->buffer); });
  const auto whole = static_cast<double>(std::max<Bytes>(composition.bytes.total(), 1));
  // Its capture of `owner` keeps the rows' pieces alive.
  Columns<Row> columns{{"kernel", "KERNEL", [owner, &run](const Row& row) { return piece_label(*row.largest, run); }},
                       {"", "ROLE", [](const Row& row) { return role_name(main_role_of(*row.largest)); }},
                       {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
                       {"", "SHARE", [whole](const Row& row) { return Share{static_cast<double>(row.bytes) / whole}; }},
                       {"buffers", "BUFFERS", [](const Row& row) { return Count{row.pieces}; }, kAddsUp},
                       {"", "LARGEST", [&](const Row& row) { return tensor_value(names, row.largest->buffer); }},
                       {"", "LATER NAME", [&](const Row& row) {
                          return known_if(row.largest->variable == nullptr,
                                          name_value(names, row.largest->buffer->later_name));
                        }}};
  return make_table(shares_of_pieces(selected, names),
                    with_place(std::move(columns), [&](const Row& row) { return names[row.largest->place()]; }),
                    rows.with_on_screen(kSharesOnScreen));
}

namespace {

struct PeakRow {
  Peak peak;
  TablePtr roles;
  TablePtr layers;
  TablePtr buffers;
  Bytes unlisted;  // What --kernel and --top leave out.
};

// A few bytes that happened to come last explain nothing.
bool is_worth_naming(const Buffer& set_the_peak, Bytes peak) {
  constexpr Bytes kMostPeakForEachByte = 1000;
  return set_the_peak.bytes >= peak / kMostPeakForEachByte;
}

Value part_of_peak(const PeakRow& row, Bytes bytes) { return known_if(row.peak.bytes.has_value(), Size{bytes}); }

Columns<PeakRow> peak_columns(const Names& names, const Steps& steps) {
  using Row = PeakRow;
  const auto set_by = [&](const Row& row) -> Value {
    if (row.peak.set_by == nullptr) return {};
    return names[row.peak.set_by->kernel];
  };
  return {
      {"allocator", "", [&](const Row& row) { return names[row.peak.allocator]; }},
      {"peak_bytes", "", [](const Row& row) { return maybe<Size>(row.peak.bytes); }},
      {"step", "", [&](const Row& row) { return maybe<int64_t>(steps.number_of(row.peak.step)); }},
      {"set_by", "", set_by},
      {"carried_in_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.carried_in); }},
      {"own_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.own_bytes()); }},
      {"inferred_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.inferred); }},
      {"unlisted_bytes", "", [](const Row& row) { return part_of_peak(row, row.unlisted); }},
      {"roles", "", [](const Row& row) { return known_if(row.peak.bytes.has_value(), row.roles); }},
      {"layers", "", [](const Row& row) { return known_if(row.peak.bytes.has_value(), row.layers); }},
      {"buffers", "", [](const Row& row) { return row.buffers; }},
  };
}

}  // namespace

void describe_peak(Page& page, const Peak& peak, const Run& run) {
  const Names& names = *run.names;
  if (!peak.bytes) {
    page.add_paragraph(fmt::format("The peak of {} is unknown.", short_allocator_name(names[peak.allocator])),
                       Tone::kDoubt);
    return;
  }
  page.add_paragraph(describe_peak_level(run, peak, format_exact_size(*peak.bytes)), Tone::kTitle);
  if (const Buffer* buffer = peak.set_by; buffer != nullptr && is_worth_naming(*buffer, *peak.bytes)) {
    std::string text =
        fmt::format("{} set the peak with {}", at_place(buffer_label(*buffer, names), names[buffer->place]),
                    format_size(buffer->bytes));
    const std::string tensor = tensor_text(buffer->dtype, names[buffer->shape]);
    if (!tensor.empty()) text += " for " + tensor;
    page.add_line(text + ".");
  }
  if (peak.step) {
    page.add_line(fmt::format("{} was carried in from earlier, and {} is the step's own.", format_size(peak.carried_in),
                              format_size(peak.own_bytes())));
  }
  if (peak.inferred > 0) {
    page.add_line(
        fmt::format("{} is inferred from kernel outputs: its allocation was not logged.", format_size(peak.inferred)));
  }
}

// The answer first: what the peak is for, and whose it is. Then what would make it smaller.
void describe_composition(Page& page, const Composition& composition, const Run& run, const RoleJudge& judge) {
  page.add_table(roles_table(composition));
  if (const auto reason = explain_padding(composition, *run.names)) page.add_paragraph(*reason);
  if (const auto reason = explain_other(composition, run)) page.add_paragraph(*reason);
  page.add_table(layers_table(composition));
  const std::vector<std::string> advice = advice_on_size(composition, run, judge);
  for (size_t i = 0; i < advice.size(); ++i) page.add({advice[i], Tone::kPlain, i > 0});
}

Answer peak_answer(const ReplayedLog& log, const Selection& selection, const RowOptions& rows, bool single_buffers) {
  const Run& run = log.run;
  const RoleJudge judge = role_judge_of(run);
  const auto pieces = std::make_shared<PeakPieces>();
  Columns<const Buffer*> columns = buffer_columns(log.names(), run.steps, run.accounts);
  add_role_columns(columns, pieces);
  Columns<const Buffer*> with_parts = columns;
  add_parts_column(with_parts, pieces, log.names());
  Answer answer;
  std::vector<PeakRow> peaks;
  std::vector<const Buffer*> all_buffers;
  for (const AllocatorId allocator : selection.allocators()) {
    Peak peak = peak_of(run, allocator);
    const Composition& composition = pieces->add(composition_of_peak(run, allocator, judge));
    std::vector<const Buffer*> buffers = std::move(peak.buffers);
    std::erase_if(buffers, [&](const Buffer* buffer) { return !pieces->matches(*buffer, selection); });
    const TablePtr listed = make_table(buffers, with_parts, rows);
    Bytes unlisted = peak.bytes.value_or(0);
    for (size_t row = 0; row < listed->rows_for_programs(); ++row) unlisted -= buffers[listed->source_of(row)]->bytes;

    describe_peak(answer.page, peak, run);
    if (!selection.limits_kernels()) describe_composition(answer.page, composition, run, judge);
    const TablePtr shown =
        single_buffers || rows.sort ? listed : piece_shares_table(pieces, composition, selection, run, rows);
    answer.page.add_table(shown);
    if (const auto note = explain_unnamed(*shown, run)) answer.page.add_paragraph(*note);
    all_buffers.insert(all_buffers.end(), buffers.begin(), buffers.end());
    peaks.push_back({std::move(peak), roles_table(composition), layers_table(composition), listed, unlisted});
  }
  answer.fields = {{"peaks", make_table(std::move(peaks), peak_columns(log.names(), run.steps))}};
  answer.csv = make_table(std::move(all_buffers), columns, rows);
  answer.warnings = warnings_about(run.warnings, selection);
  return answer;
}

}  // namespace mlog

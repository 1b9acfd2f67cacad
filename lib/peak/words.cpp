#include "peak/words.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <set>

#include "answer/labels.h"
#include "base/containers.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/leaks.h"
#include "session/session.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

double share_of(Bytes part, Bytes whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<Bytes>(whole, 1));
}

std::string heading_of(Role role) {
  std::string heading = role_name(role);
  for (char& letter : heading) letter = static_cast<char>(std::toupper(letter));
  return heading;
}

std::optional<std::string> explain_padding(const Composition& composition, const Names& names) {
  constexpr double kShareWorthExplaining = 0.1;
  if (share_of(composition.bytes[Role::kPadding], composition.bytes.total()) < kShareWorthExplaining)
    return std::nullopt;
  const auto padding_of = [](const Piece& piece) { return piece.buffer->bytes - piece.buffer->requested; };
  const Piece& worst = *std::ranges::max_element(composition.pieces, {}, padding_of);
  Bytes requested = 0;
  for (const Piece& piece : composition.pieces) {
    if (piece.buffer->born == worst.buffer->born) requested += piece.buffer->requested;
  }
  std::string name = short_kernel_name(names[worst.buffer->kernel]);
  if (worst.variable != nullptr) name = worst.variable->name;
  if (worst.buffer->is_in_block()) name = "XLA's block";
  return fmt::format("Padding is what the allocator gives beyond a request: {} asked for {} and holds {}.", name,
                     format_size(requested), format_size(requested + padding_of(worst)));
}

std::string when_it_peaked(const Steps& steps, const Peak& peak) {
  std::string when = describe_moment(steps, steps.number_of(peak.step), peak.phase);
  if (when.empty() && !steps.list.empty()) return " before the first step";
  return when;
}

// "train.py:41 < train.py:80".
std::string describe_callers(const Buffer& buffer, const Names& names) { return joined(names[buffer.callers], " < "); }

// Of the user's. A tf.Variable has a name of its own.
Value holder_value(const Piece& piece, const Holders& holders) {
  if (piece.variable != nullptr || piece.buffer->is_in_block()) return {};
  const Sighting seen = holders.of_buffer(*piece.buffer);
  if (!seen) return {};
  return seen.holding->path;
}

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
                    with_place(std::move(columns), [&names](Row part) { return names[part->buffer->place]; }));
}

// By a buffer's birth: one piece, or else the parts of a block.
using PiecesByBirth = IntegerMap<Time, std::span<const Piece>>;

PiecesByBirth index_pieces(const Session& session) {
  PiecesByBirth by_birth;
  for (const AllocatorId allocator : session.selection().allocators()) {
    for (const Piece& piece : peak_composition_of(session, allocator).pieces) {
      std::span<const Piece>& known = by_birth[piece.buffer->born];
      known = {known.empty() ? &piece : known.data(), known.size() + 1};
    }
  }
  return by_birth;
}

void add_role_columns(Columns<const Buffer*>& columns, const PiecesByBirth& pieces) {
  using Row = const Buffer*;
  const auto role = [&pieces](Row buffer) {
    const Piece& piece = pieces.at(buffer->born).front();
    return known_if(!piece.buffer->is_in_block(), role_name(piece.role));
  };
  const auto variable = [&pieces](Row buffer) -> Value {
    const JobVariable* held = pieces.at(buffer->born).front().variable;
    if (held == nullptr) return {};
    return held->name;
  };
  columns.insert(std::ranges::find(columns, "bytes", &Column<Row>::key), {"", "ROLE", role});
  columns.insert(columns.end(), {{"role", "", role}, {"variable", "", variable}});
}

void add_holder_columns(Columns<const Buffer*>& columns, const PiecesByBirth& pieces, const Session& session) {
  using Row = const Buffer*;
  columns.push_back({"held_by", "HELD BY", [&pieces, &session](Row buffer) {
                       return holder_value(pieces.at(buffer->born).front(), holders_of(session));
                     }});
  columns.push_back({"callers", "", [&session](Row buffer) { return session.names()[buffer->callers]; }});
}

// A line in a helper says little without the calls that led there.
void explain_helpers(Page& page, std::span<const PieceShare> shares, Bytes peak, const Names& names) {
  constexpr size_t kMostLines = 3;
  constexpr double kShareWorthALine = 0.05;
  std::set<std::string> told;
  for (const PieceShare& share : shares) {
    const Buffer& buffer = *share.largest->buffer;
    if (share_of(share.bytes, peak) < kShareWorthALine || told.size() == kMostLines) break;
    if (share.largest->variable != nullptr || names[buffer.callers].empty()) continue;
    const std::string line =
        fmt::format("{} is called from {}.", names[buffer.place].source, describe_callers(buffer, names));
    if (told.insert(line).second) page.add({line, Tone::kPlain, told.size() > 1});
  }
}

void add_parts_column(Columns<const Buffer*>& columns, const PiecesByBirth& pieces, const Names& names) {
  columns.push_back({"parts", "", [&pieces, &names](const Buffer* buffer) -> Value {
                       const std::span<const Piece> parts = pieces.at(buffer->born);
                       if (!parts.front().buffer->is_in_block()) return {};
                       return parts_table(parts, names);
                     }});
}

// A leak is thousands of like buffers, so people get a row for each kernel or variable.
std::vector<PieceShare> selected_shares(const Composition& composition, const Session& session) {
  std::vector<const Piece*> selected = pointers_to<Piece>(composition.pieces);
  std::erase_if(selected, [&](const Piece* piece) { return !session.selection().has_kernel_of(*piece->buffer); });
  return shares_of_pieces(selected, session.names());
}

TablePtr piece_shares_table(std::vector<PieceShare> shares, const Composition& composition, const Session& session,
                            const RowOptions& rows) {
  using Row = PieceShare;
  constexpr size_t kSharesOnScreen = 10;
  const Run& run = session.run();
  const Names& names = *run.names;
  const auto whole = static_cast<double>(std::max<Bytes>(composition.bytes.total(), 1));
  Columns<Row> columns{
      {"kernel", "KERNEL", [&run](const Row& row) { return piece_label(*row.largest, run); }},
      {"", "ROLE", [](const Row& row) { return role_name(main_role_of(*row.largest)); }},
      {"bytes", "SIZE", [](const Row& row) { return Size{row.bytes}; }, kAddsUp},
      {"", "SHARE", [whole](const Row& row) { return Share{static_cast<double>(row.bytes) / whole}; }},
      {"buffers", "BUFFERS", [](const Row& row) { return Count{row.pieces}; }, kAddsUp},
      {"", "LARGEST", [&](const Row& row) { return tensor_value(names, row.largest->buffer); }},
      {"", "HELD BY", [&session](const Row& row) { return holder_value(*row.largest, holders_of(session)); }},
      {"", "LATER NAME", [&](const Row& row) {
         return known_if(row.largest->variable == nullptr, name_value(names, row.largest->buffer->later_name));
       }}};
  return make_table(std::move(shares),
                    with_place(std::move(columns), [&](const Row& row) { return names[row.largest->buffer->place]; }),
                    rows.with_on_screen(kSharesOnScreen));
}

struct PeakRow {
  Peak peak;
  TablePtr roles;
  TablePtr layers;
  TablePtr buffers;
  std::optional<Bytes> donation;
  bool is_computed;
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
      {"phase", "", [&](const Row& row) { return phase_name_value(steps.phases, row.peak.phase); }},
      {"phase_source", "", [&](const Row& row) { return phase_source_value(steps.phases, row.peak.phase); }},
      {"set_by", "", set_by},
      {"carried_in_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.carried_in); }},
      {"own_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.own_bytes()); }},
      {"inferred_bytes", "", [](const Row& row) { return part_of_peak(row, row.peak.inferred); }},
      {"unlisted_bytes", "", [](const Row& row) { return part_of_peak(row, row.unlisted); }},
      {"roles", "", [](const Row& row) { return known_if(row.peak.bytes.has_value(), row.roles); }},
      {"layers", "", [](const Row& row) { return known_if(row.peak.bytes.has_value(), row.layers); }},
      {"buffers", "", [](const Row& row) { return row.buffers; }},
      {"computed", "", [](const Row& row) { return row.is_computed; }},
      {"donation_bytes", "", [](const Row& row) { return maybe<Size>(row.donation); }},
  };
}

}  // namespace

std::string describe_saving(const Saving& saving, Framework framework) {
  const std::string size = format_size(saving.bytes);
  switch (saving.remedy) {
    case Remedy::kMixedPrecision:
      return fmt::format("Mixed precision would about halve the {} of float32 activations and gradients.", size);
    case Remedy::kMixedPrecisionElsewhere:
      return fmt::format("On a GPU or TPU, bfloat16 would about halve the {} of float32 activations and gradients.",
                         size);
    case Remedy::kRecompute:
      return fmt::format("Recomputation (`{}`) trades time for some of the {} of activations.",
                         framework == Framework::kJax ? "jax.checkpoint" : "tf.recompute_grad", size);
    case Remedy::kDonate:
      return fmt::format(
          "Donating {} to the call{} (`donate_argnums`) would save about {}, as the old and the new values are now "
          "held at once.",
          saving.arguments.empty() ? "the state" : "`" + joined(saving.arguments, "` and `") + "`",
          saving.source.empty() ? "" : " at " + saving.source, size);
    case Remedy::kLeanerOptimizer:
      return fmt::format("A leaner optimizer (Adafactor, Lion, SGD) would save half or more of its {}.", size);
    case Remedy::kSmallerShuffleBuffer:
      return fmt::format("A smaller shuffle buffer or cache would save much of the {} of waiting inputs.", size);
    case Remedy::kStreamDataset:
      return fmt::format("Reading the data from files, batch by batch, would save the {} that is held whole.", size);
  }
  unreachable();
}

std::string describe_roles(const BytesByRole& bytes) {
  std::vector<std::string> parts;
  for (const Role role : bytes.roles()) {
    const auto percent = std::lround(100 * share_of(bytes[role], bytes.total()));
    if (percent > 0) parts.push_back(fmt::format("{}% {}", percent, role_name(role)));
  }
  return joined(parts, ", ");
}

std::optional<std::string> explain_other(const Composition& composition, const Run& run) {
  if (share_of(composition.bytes[Role::kOther], composition.bytes.total()) < kShareWorthSaving) return std::nullopt;
  if (run.agent.is_snapshot) return "A profile does not say what its arrays are for.";
  if (!run.agent.has_agent)
    return "Other is what the log's names do not explain. A recording by `memlog record` knows more.";
  if (run.input.memory_records == 0) return "Other is what no kernel was seen to make. `record --records` knows more.";
  return "Other is constants, and what the job makes as it sets up.";
}

std::vector<std::string> advice_on_size(const Session& session, const Composition& composition) {
  std::vector<std::string> advice;
  const Run& run = session.run();
  const PhaseIndex phase = peak_phase(run.accounts[composition.allocator], run.steps);
  const bool trains = role_judge_of(session).run_trains() && run.steps.phases.may_train_in(phase);
  for (const Saving& saving : find_savings(composition, run, trains))
    advice.push_back(describe_saving(saving, run.agent.framework));
  return advice;
}

TablePtr roles_table(const Composition& composition) {
  const BytesByRole bytes = composition.bytes;
  return make_table<Role>(composition.bytes.roles(),
                          {{"role", "ROLE", role_name},
                           {"bytes", "SIZE", [bytes](Role role) { return Size{bytes[role]}; }},
                           {"", "SHARE", [bytes](Role role) { return Share{share_of(bytes[role], bytes.total())}; }}});
}

TablePtr layers_table(const Composition& composition, size_t on_screen) {
  using Row = LayerShare;
  // A row or a column that would only have crumbs takes room from the others.
  constexpr double kLeastShareOnScreen = 0.005;
  const Bytes whole = composition.bytes.total();
  Columns<Row> columns{{"layer", "LAYER", [](const Row& row) { return unless_empty(row.place.layer); }},
                       {"source", "SOURCE", [](const Row& row) { return unless_empty(row.place.source); }},
                       {"bytes", "REQUESTED", [](const Row& row) { return Size{row.bytes.total()}; }, kAddsUp}};
  for (const Role role : composition.bytes.roles()) {
    if (role == Role::kPadding || share_of(composition.bytes[role], whole) < kLeastShareOnScreen) continue;
    columns.push_back({"", heading_of(role),
                       [role](const Row& row) { return known_if(row.bytes[role] > 0, Size{row.bytes[role]}); },
                       kAddsUp});
  }
  const auto large_rows = std::ranges::count_if(composition.layers, [whole](const Row& row) {
    return share_of(row.bytes.total(), whole) >= kLeastShareOnScreen;
  });
  return make_table(composition.layers, std::move(columns),
                    {.on_screen = std::clamp<size_t>(static_cast<size_t>(large_rows), 1, on_screen)});
}

std::string describe_peak_level(const Run& run, const Peak& peak, const std::string& size) {
  const std::string allocator = short_allocator_name((*run.names)[peak.allocator]);
  const std::string when = when_it_peaked(run.steps, peak);
  const Account& account = run.accounts[peak.allocator];
  if (run.agent.is_snapshot) return fmt::format("{} held {} when the profile was saved.", allocator, size);
  if (!account.is_lower_bound)
    return fmt::format("{} peaked at {}{}{}.", allocator, size, when, shown_if(account.is_computed, ", as computed"));
  return fmt::format("The peak of {} is unknown. The part that the log shows reached {}{}.", allocator, size, when);
}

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

void explain_reported_peak(Page& page, const Session& session, AllocatorId allocator) {
  const Run& run = session.run();
  const Account& account = run.accounts[allocator];
  const std::optional<ReportedPeak> reported = differing_reported_peak(account);
  // The allocator's own figure is for the whole run.
  if (!reported || session.selection().limits_steps()) return;
  const bool is_higher = reported->bytes > account.peak.bytes;
  std::string_view reason = "The log's buffers add up to more, so some of their sizes or frees are off";
  if (is_higher) reason = "The log does not show all that it held then";
  if (is_higher && run.input.is_profile && !reported->span) reason = "It reached that before the profile began";
  if (account.totals.estimated_sizes > 0 && reported->span)
    reason = "The log's figure rests in part on estimated padding";
  page.add_line(fmt::format("By its own count, {} has peaked at {} (the reported peak). {}.",
                            short_allocator_name(session.names()[allocator]), format_size(reported->bytes), reason));
}

void describe_peak(Page& page, const Peak& peak, const Session& session) {
  const Run& run = session.run();
  const Names& names = *run.names;
  if (!peak.bytes) {
    page.add_paragraph(fmt::format("The peak of {} is unknown.", short_allocator_name(names[peak.allocator])),
                       Tone::kDoubt);
    return;
  }
  page.add_paragraph(describe_peak_level(run, peak, format_exact_size(*peak.bytes)), Tone::kTitle);
  if (const Buffer* buffer = peak.set_by;
      buffer != nullptr && !run.agent.is_snapshot && is_worth_naming(*buffer, *peak.bytes)) {
    std::string text =
        fmt::format("{} set the peak with {}", at_place(buffer_label(*buffer, names), names[buffer->place]),
                    format_size(buffer->bytes));
    const std::string tensor = tensor_text(buffer->dtype, names[buffer->shape]);
    if (!tensor.empty()) text += " for " + tensor;
    page.add_line(text + ".");
  }
  if (peak.step && (run.steps.source != StepSource::kAgentLoop || run.steps.phases[peak.phase].gives_steps)) {
    page.add_line(fmt::format("{} was carried in from earlier, and {} is the step's own.", format_size(peak.carried_in),
                              format_size(peak.own_bytes())));
  }
  if (peak.before_profile > 0) {
    page.add_line(fmt::format("{} was allocated before the profile began, and so has no names.",
                              format_size(peak.before_profile)));
  }
  if (const Bytes inferred = peak.inferred - peak.before_profile; inferred > 0) {
    page.add_line(
        fmt::format("{} is inferred from kernel outputs: its allocation was not logged.", format_size(inferred)));
  }
  explain_reported_peak(page, session, peak.allocator);
}

// The answer first: what the peak is for, and whose it is. Then what would make it smaller.
void describe_composition(Page& page, const Session& session, const Composition& composition) {
  const Run& run = session.run();
  page.add_table(roles_table(composition));
  if (const auto reason = explain_padding(composition, *run.names)) page.add_paragraph(*reason);
  if (const auto reason = explain_other(composition, run)) page.add_paragraph(*reason);
  page.add_table(layers_table(composition));
  const std::vector<std::string> advice = advice_on_size(session, composition);
  for (size_t i = 0; i < advice.size(); ++i) page.add({advice[i], Tone::kPlain, i > 0});
}

Answer peak_answer(const Session& session, const RowOptions& rows, bool single_buffers) {
  const Run& run = session.run();
  const Selection& selection = session.selection();
  const PiecesByBirth& pieces = session.once<index_pieces>();
  Columns<const Buffer*> columns = buffer_columns(session.names(), run.steps, run.accounts);
  add_role_columns(columns, pieces);
  add_holder_columns(columns, pieces, session);
  Columns<const Buffer*> with_parts = columns;
  add_parts_column(with_parts, pieces, session.names());
  Answer answer;
  std::vector<PeakRow> peaks;
  std::vector<const Buffer*> all_buffers;
  for (const AllocatorId allocator : selection.allocators()) {
    const Peak peak = peak_of(session, allocator);
    const Composition& composition = peak_composition_of(session, allocator);
    const std::vector<const Buffer*> buffers = composition.selected_buffers(selection);
    const TablePtr listed = make_table(buffers, with_parts, rows);
    Bytes unlisted = peak.bytes.value_or(0);
    for (size_t row = 0; row < listed->rows_for_programs(); ++row) unlisted -= buffers[listed->source_of(row)]->bytes;

    describe_peak(answer.page, peak, session);
    if (!selection.limits_kernels()) describe_composition(answer.page, session, composition);
    const std::vector<PieceShare> shares = selected_shares(composition, session);
    const TablePtr shown =
        single_buffers || rows.sort ? listed : piece_shares_table(shares, composition, session, rows);
    answer.page.add_table(shown);
    explain_helpers(answer.page, shares, composition.bytes.total(), session.names());
    if (const auto note = explain_unnamed(*shown, run)) answer.page.add_paragraph(*note);
    all_buffers.insert(all_buffers.end(), buffers.begin(), buffers.end());
    peaks.push_back({peak, roles_table(composition), layers_table(composition), listed,
                     run.agent.is_jax() ? std::optional(find_donation(composition, run).bytes) : std::nullopt,
                     run.accounts[allocator].is_computed, unlisted});
  }
  answer.fields = {{"peaks", make_table(std::move(peaks), peak_columns(session.names(), run.steps))}};
  answer.csv = make_table(std::move(all_buffers), columns, rows);
  answer.warnings = session.warnings();
  return answer;
}

}  // namespace mlog

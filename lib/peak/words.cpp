#include "peak/words.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cctype>
#include <cmath>

#include "answer/labels.h"
#include "base/variant.h"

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

}  // namespace

std::string describe_saving(const Saving& saving) {
  const std::string size = format_size(saving.bytes);
  switch (saving.remedy) {
    case Remedy::kMixedPrecision:
      return fmt::format("Mixed precision would about halve the {} of float32 activations and gradients.", size);
    case Remedy::kRecompute:
      return fmt::format("Recomputation (`tf.recompute_grad`) trades time for some of the {} of activations.", size);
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
  return fmt::format("{}", fmt::join(parts, ", "));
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

std::optional<std::string> explain_other(const Composition& composition, const Run& run) {
  if (share_of(composition.bytes[Role::kOther], composition.bytes.total()) < kShareWorthSaving) return std::nullopt;
  if (!run.agent.has_agent)
    return "Other is what the log's names do not explain. A recording by `memlog record` knows more.";
  if (run.input.memory_records == 0) return "Other is what no kernel was seen to make. `record --records` knows more.";
  return "Other is constants, and what the job makes as it sets up.";
}

std::vector<std::string> advice_on_size(const Composition& composition, const Run& run, const RoleJudge& judge) {
  std::vector<std::string> advice;
  for (const Saving& saving : find_savings(composition, run.steps, judge.run_trains()))
    advice.push_back(describe_saving(saving));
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

}  // namespace mlog

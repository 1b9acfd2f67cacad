#include "peak/peak.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <set>
#include <tuple>

#include "base/containers.h"
#include "tf/allocators.h"
#include "tf/dtype.h"
#include "tf/jax.h"
#include "tf/kernels.h"
#include "tf/xla.h"

namespace mlog {
namespace {

// It costs nothing, so far less is worth it than of any other remedy.
constexpr double kShareWorthDonating = 0.01;
constexpr size_t kMostArgumentsNamed = 3;

struct PieceSums {
  Bytes full_precision = 0;  // Of the activations and their gradients. Those of the weights stay float32.
  Bytes half_precision = 0;
  Bytes data_kept_whole = 0;  // Of the inputs: what was there before the first step, in a few large buffers.
  Bytes elements = 0;
  bool recomputes = false;
};

PieceSums sum_pieces(const Composition& composition, const Run& run) {
  const Steps& steps = run.steps;
  std::set<Bytes> weight_sizes;
  for (const Piece& piece : composition.pieces) {
    if (piece.role == Role::kWeights) weight_sizes.insert(piece.buffer->requested);
  }
  PieceSums sums;
  const Bytes largest_element = composition.bytes[Role::kInputs] / kBuffersOfShuffling;
  for (const Piece& piece : composition.pieces) {
    const Buffer& buffer = *piece.buffer;
    if (buffer.is_in_block() && is_under_jax_checkpoint((*run.names)[buffer.kernel])) sums.recomputes = true;
    if (piece.role == Role::kGradients && weight_sizes.contains(buffer.requested)) continue;
    if (piece.role == Role::kActivations || piece.role == Role::kGradients) {
      if (buffer.dtype == kFloat32) sums.full_precision += buffer.requested;
      if (buffer.dtype == kFloat16 || buffer.dtype == kBfloat16) sums.half_precision += buffer.requested;
    } else if (piece.role == Role::kInputs && buffer.requested <= largest_element) {
      sums.elements += buffer.requested;
    } else if (piece.role == Role::kInputs && buffer.phase != OpPhase::kInput && !steps.list.empty() &&
               !steps.index_at(buffer.owner) && buffer.freed >= steps.window_of(steps.list.size() - 1).first) {
      sums.data_kept_whole += buffer.requested;
    }
  }
  return sums;
}

// XLA keeps temporaries in the buffers of the new state. Those of a donated one are still in use at that time.
Bytes growth_of_block_if_donated(const Composition& composition, const Names& names) {
  for (const Buffer* buffer : composition.buffers) {
    const XlaBlock* block = block_of(*buffer, names);
    if (block == nullptr) continue;
    std::vector<BlockPart> parts = block->parts;
    for (BlockPart& part : parts) {
      // XLA copies an argument that it may not write to, and a donation spares it that.
      const bool is_copy_of_argument =
          !part.has_op && names[part.kernel] == "copy" && part.bytes == part.borrowed_bytes;
      if (!is_copy_of_argument) part.borrowed_bytes = 0;
    }
    return std::max<Bytes>(0, total_bytes(parts_at_peak(parts)) - block->bytes);
  }
  return 0;
}

}  // namespace

std::optional<StepIndex> peak_step(const Account& account, const Steps& steps) {
  if (!account.has_buffers) return std::nullopt;
  // Steps may overlap, and the peak is that of the step whose buffer set it.
  if (steps.is_step(account.peak.owner)) return steps.index_at(account.peak.owner);
  return steps.index_at(account.peak.span);
}

PhaseIndex peak_phase(const Account& account, const Steps& steps) {
  return account.has_buffers ? steps.phases.at(account.peak.span) : kNoPhase;
}

Peak peak_of(const Session& session, AllocatorId allocator) {
  const Steps& steps = session.run().steps;
  const Account& account = session.run().accounts[allocator];
  Peak peak{allocator, account.known_peak(), peak_step(account, steps)};
  peak.phase = peak_phase(account, steps);
  for (const Buffer* buffer : peak_composition_of(session, allocator).buffers) {
    if (buffer->counted_from == account.peak.time && !account.peak.carried_in) peak.set_by = buffer;
    if (steps.index_at(buffer->owner) != peak.step) peak.carried_in += buffer->bytes;
    if (buffer->origin == Origin::kInferred) peak.inferred += buffer->bytes;
    if (session.names()[buffer->kernel] == kBeforeProfile) peak.before_profile += buffer->bytes;
  }
  return peak;
}

std::optional<ReportedPeak> differing_reported_peak(const Account& account) {
  // Estimated padding is usually off by less.
  constexpr Bytes kPeakForEachByteOff = 100;
  if (!account.has_buffers || !account.reported_peak) return std::nullopt;
  const Bytes gap = std::abs(account.reported_peak->bytes - account.peak.bytes);
  return gap > account.peak.bytes / kPeakForEachByteOff ? account.reported_peak : std::nullopt;
}

Saving find_donation(const Composition& composition, const Run& run) {
  const Names& names = *run.names;
  // Newest first, so that each result is seen before what it replaces.
  std::vector<const Piece*> pieces = pointers_to<Piece>(composition.pieces);
  std::erase_if(pieces, [](const Piece* piece) { return piece->buffer->is_in_block(); });
  std::ranges::sort(pieces, std::greater(), [](const Piece* piece) { return piece->buffer->born; });
  std::multimap<std::tuple<Bytes, ShapeId, const JobVariable*>, const Piece*> results;
  const auto made_at = [](const Piece& piece) {
    return piece.variable != nullptr ? piece.made_at : piece.buffer->place;
  };
  Saving saving{Remedy::kDonate};
  std::set<std::string> arguments;
  for (const Piece* piece : pieces) {
    const Buffer& buffer = *piece->buffer;
    const std::tuple kind(buffer.requested, buffer.shape, piece->variable);
    const auto result = results.find(kind);
    if (result == results.end()) {
      if (run.agent.donations.contains({buffer.kernel, made_at(*piece)})) results.emplace(kind, piece);
      continue;
    }
    const Piece& successor = *result->second;
    // What the job keeps, it cannot donate.
    if (buffer.freed == kNever || run.steps.index_at(buffer.freed_span) != run.steps.index_at(successor.buffer->owner))
      continue;
    saving.bytes += buffer.requested;
    saving.source = names[made_at(successor)].source;
    const std::set<std::string>& own = run.agent.donations.at({successor.buffer->kernel, made_at(successor)});
    arguments.insert(own.begin(), own.end());
    results.erase(result);
  }
  saving.bytes = std::max<Bytes>(0, saving.bytes - growth_of_block_if_donated(composition, names));
  if (!arguments.contains("") && arguments.size() <= kMostArgumentsNamed)
    saving.arguments.assign(arguments.begin(), arguments.end());
  return saving;
}

std::vector<Saving> find_savings(const Composition& composition, const Run& run, bool trains) {
  const Steps& steps = run.steps;
  const BytesByRole& bytes = composition.bytes;
  const PieceSums sums = sum_pieces(composition, run);
  std::vector<Saving> savings;
  const auto offer = [&](Remedy remedy, Bytes amount) {
    const bool is_large = static_cast<double>(amount) >= kShareWorthSaving * static_cast<double>(bytes.total());
    if (amount > 0 && is_large) savings.push_back({remedy, amount});
  };
  // An initialiser's results pass for activations.
  if (!steps.only_builds_model) {
    // On a CPU, XLA computes in float32 all the same, and keeps both.
    const bool halves = !run.agent.is_jax() || !allocator_traits((*run.names)[composition.allocator]).on_cpu;
    if (sums.half_precision == 0)
      offer(halves ? Remedy::kMixedPrecision : Remedy::kMixedPrecisionElsewhere, sums.full_precision);
    if (trains && !sums.recomputes) offer(Remedy::kRecompute, bytes[Role::kActivations]);
  }
  // With one slot for each weight there is little left to save.
  if (bytes[Role::kOptimizer] * 2 > bytes[Role::kWeights] * 3) offer(Remedy::kLeanerOptimizer, bytes[Role::kOptimizer]);
  offer(Remedy::kSmallerShuffleBuffer, sums.elements);
  offer(Remedy::kStreamDataset, sums.data_kept_whole);
  Saving donation = find_donation(composition, run);
  if (static_cast<double>(donation.bytes) > kShareWorthDonating * static_cast<double>(bytes.total()))
    savings.push_back(std::move(donation));
  std::ranges::stable_sort(savings, std::greater(), &Saving::bytes);
  return savings;
}

}  // namespace mlog

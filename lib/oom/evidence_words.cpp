#include <fmt/format.h>

#include <cmath>

#include "answer/labels.h"
#include "base/text.h"
#include "base/variant.h"
#include "leaks/leak_forecast.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "peak/words.h"

namespace mlog {
namespace {

std::string shortage_name(Shortage kind) {
  switch (kind) {
    case Shortage::kScratchRefused:
      return "scratch_refused";
    case Shortage::kDriverRefused:
      return "driver_refused";
    case Shortage::kPinnedRefused:
      return "pinned_refused";
    case Shortage::kLargeOnHost:
      return "large_host_allocation";
    case Shortage::kOverBudget:
      return "program_over_budget";
  }
  unreachable();
}

std::string_view meaning_of(Shortage kind) {
  switch (kind) {
    case Shortage::kScratchRefused:
      return "Some ops may have run more slowly.";
    case Shortage::kDriverRefused:
      return "So the job may have less than its limit: something else holds part of the GPU, and nvidia-smi shows "
             "what.";
    case Shortage::kPinnedRefused:
      return "That is RAM, not the GPU's memory, and the allocator then asks for less.";
    case Shortage::kLargeOnHost:
      return "That is only a warning. If the job ended without a word, the kernel may have killed it: `dmesg -T` says "
             "so.";
    case Shortage::kOverBudget:
      return "That is only a warning, but the program may fail when it runs.";
  }
  unreachable();
}

std::string describe_warnings(Shortage kind, const WarningTally& tally) {
  std::string times = count_of(tally.count, "time");
  if (tally.count == 1) times = "once";
  if (tally.count == 2) times = "twice";
  const std::string largest = format_size(tally.largest);
  switch (kind) {
    case Shortage::kScratchRefused:
      return fmt::format("The allocator also ran short {} and said that it was not a failure.", times);
    case Shortage::kDriverRefused:
      if (tally.count == 1) return fmt::format("The driver refused a request for {}.", largest);
      if (tally.last.bytes == tally.largest) return fmt::format("The driver refused {} to give {}.", times, largest);
      return fmt::format("The driver refused {} to grow the pool, from {} down to {}.", times, largest,
                         format_size(tally.last.bytes));
    case Shortage::kPinnedRefused:
      return fmt::format("The driver refused {} to pin host memory, up to {}.", times, largest);
    case Shortage::kLargeOnHost:
      return fmt::format("TensorFlow warned {} of taking over 10% of the host's free memory in one piece, up to {}.",
                         times, largest);
    case Shortage::kOverBudget:
      return fmt::format("XLA warned that a program needs {}, against a budget of {}.", format_size(tally.last.bytes),
                         format_size(tally.last.budget));
  }
  unreachable();
}

// Each of these gives an empty sentence if it has nothing to say.

std::string quote_error(const Diagnosis& failure) {
  const RaisedError& error = failure.error();
  if (error.quote.empty()) return "";
  return fmt::format("Line {}: {}", error.line, error.quote);
}

std::string describe_tensor(const Diagnosis& failure) {
  if (failure.is_request_small() && !failure.is_program_small() && failure.cause() == FailureCause::kUnknown) {
    return "That is little, so the memory was all but gone before.";
  }
  const std::optional<TensorGuess> guess = failure.tensor_guess();
  // Where something else took the room, it is chance which tensor found none.
  if (!guess || failure.cause() == FailureCause::kLeak || failure.is_request_small()) return "";
  switch (*guess) {
    case TensorGuess::kWholeArray:
      return "_EagerConst copies a NumPy array to the GPU in one piece, as `fit`, `predict` and "
             "`from_tensor_slices` do with all the data that they are given.";
    case TensorGuess::kCompiledStep:
      return "XLA asks for all of a step's working memory at once, so that is the whole step and not one layer.";
    case TensorGuess::kWeight:
      return "Such a tensor is usually a layer's weights, whose size does not depend on the batch.";
    case TensorGuess::kOptimizerState:
      return "Such a tensor is usually the optimizer's, as large as the weight that it updates.";
    case TensorGuess::kFeatureMaps:
      return "Such a tensor is usually a batch of feature maps, which grows with the batch and with the image's area.";
    case TensorGuess::kAttentionScores:
      return "Such a tensor is usually attention's scores, which grow with the square of the sequence's length.";
    case TensorGuess::kLogits:
      return "Such a tensor is usually the logits: batch by sequence by vocabulary.";
  }
  unreachable();
}

std::string describe_program(const Diagnosis& failure) {
  const ProgramSizes& needs = failure.error().needs;
  std::vector<std::string> parts;
  for (const auto& [size, name] : {std::pair{needs.temporaries, "temporaries"}, std::pair{needs.arguments, "arguments"},
                                   std::pair{needs.results, "results"}}) {
    if (size && size->bytes > 0) parts.push_back(fmt::format("{} for {}", format_figure(size), name));
  }
  if (parts.empty()) return "";
  if (!failure.program || failure.cause() == FailureCause::kTooLarge)
    return fmt::format("The program takes {}.", joined(parts, ", "));
  std::string text =
      fmt::format("The program needs {} in all: {}.", format_figure(failure.program), joined(parts, ", "));
  if (failure.is_cause_open() && failure.is_program_small()) {
    text += " That is little, so the memory is held by arrays outside it.";
  }
  return text;
}

std::string describe_tile_padding(const Diagnosis& failure) {
  const ListedBuffer* padded = failure.mostly_padding();
  if (padded == nullptr) return "";
  std::string text = fmt::format("{} of it is the padding of one buffer", format_size(padded->padding));
  if (padded->shape) text += ", " + tensor_text(padded->dtype, padded->shape);
  if (!padded->source.empty()) text += " at " + padded->source;
  return text + ".";
}

std::string describe_device(const Diagnosis& failure) {
  const Failure& logged = failure.failure();
  if (logged.device_free && logged.device_total) {
    return fmt::format("The driver had {} free, of {}.", format_figure(logged.device_free),
                       format_figure(logged.device_total));
  }
  const bool is_told = failure.grounds == Grounds::kPoolMostlyFree || failure.grounds == Grounds::kFull;
  std::vector<std::string> facts;
  if (!failure.in_use && failure.used_share && !is_told) {
    facts.push_back(fmt::format("About {}% of the pool was in use.", std::lround(100 * *failure.used_share)));
  }
  const bool shows_limit =
      failure.grounds == Grounds::kRequestOverLimit || failure.grounds == Grounds::kProgramOverLimit;
  if (!failure.in_use && failure.limit && !shows_limit) {
    facts.push_back(fmt::format("The job may use {} of the device.", format_figure(failure.limit)));
  }
  return joined(facts, " ");
}

std::string describe_earlier_warnings(const Diagnosis& failure) {
  std::vector<std::string> facts;
  const bool is_host = failure.cause() == FailureCause::kHostMemory;
  for (const auto& [kind, tally] : failure.logged->warned) {
    const bool is_of_host = kind == Shortage::kLargeOnHost || kind == Shortage::kPinnedRefused;
    if ((is_host && is_of_host) || (!is_host && kind == Shortage::kDriverRefused))
      facts.push_back(describe_warnings(kind, tally));
  }
  return joined(facts, " ");
}

std::string describe_progress(const Diagnosis& failure) {
  const int64_t epochs = failure.error().epochs_done;
  if (epochs <= 0 || failure.run.step) return "";
  return fmt::format("The job had finished {} before.", count_of(epochs, "epoch"));
}

std::string describe_content(const Diagnosis& failure) {
  const std::optional<BytesByRole>& roles = failure.run.roles;
  if (!roles || roles->total() == 0 || (*roles)[Role::kOther] > roles->total() / 2) return "";
  return fmt::format("In use then: {}.", describe_roles(*roles));
}

std::string describe_growth_behind(const Diagnosis& failure, const Session& session) {
  const Run& run = session.run();
  if (failure.run.leaks == nullptr) return "";
  const Leaks& leaks = *failure.run.leaks;
  const bool is_host = failure.cause() == FailureCause::kHostMemory;
  if (is_host && failure.run.leaked > leaks.climb_on_host())
    return fmt::format("Before that, {}.", describe_leak_behind(failure, session.names()));
  if (is_host && leaks.host && leaks.host_climbs()) {
    return fmt::format("Before that, {}.{}", describe_host_growth(*leaks.host, run.steps.phases),
                       describe_remaking_on_host(*leaks.host));
  }
  if (failure.run.leaked == 0) return "";
  if (failure.cause() != FailureCause::kLeak)
    return fmt::format("Also, {}.", describe_leak_behind(failure, session.names()));
  if (!failure.limit) return "";
  const std::optional<LeakForecast> forecast = forecast_leak(leaks, run, 2 * failure.limit->bytes);
  if (!forecast || !forecast->fails_at_step || forecast->allocator != failure.run.leak_site->allocator) return "";
  return fmt::format("The leak takes {} more each step, so twice the memory would last only until about step {}.",
                     format_size(forecast->bytes_per_step), with_commas(*forecast->fails_at_step));
}

}  // namespace

std::string describe_shortage(Shortage kind, const WarningTally& tally) {
  return fmt::format("{} {}", describe_warnings(kind, tally), meaning_of(kind));
}

int64_t count_warnings(const Shortages& shortages) {
  int64_t count = 0;
  for (const auto& [kind, tally] : shortages) count += tally.count;
  return count;
}

TablePtr shortages_table(const Shortages& shortages) {
  using Row = std::pair<Shortage, WarningTally>;
  return make_table<Row>(
      std::vector<Row>(shortages.begin(), shortages.end()),
      {{"kind", "", [](const Row& row) { return shortage_name(row.first); }},
       {"count", "", [](const Row& row) { return Count{row.second.count}; }},
       {"largest_bytes", "", [](const Row& row) { return known_if(row.second.largest > 0, Size{row.second.largest}); }},
       {"message", "", [](const Row& row) { return describe_shortage(row.first, row.second); }}});
}

std::vector<std::string> evidence_for(const Diagnosis& failure, const Session& session) {
  std::vector<std::string> evidence{
      quote_error(failure),           describe_tensor(failure),  describe_program(failure),
      describe_tile_padding(failure), describe_device(failure),  describe_earlier_warnings(failure),
      describe_progress(failure),     describe_content(failure), describe_growth_behind(failure, session)};
  std::erase(evidence, "");
  return evidence;
}

}  // namespace mlog

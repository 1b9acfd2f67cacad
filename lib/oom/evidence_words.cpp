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
  if (failure.shared_results > 0 && needs.results) {
    const bool are_all = failure.shared_results >= needs.results->bytes;
    parts.back() += fmt::format(" ({} the arguments' memory)",
                                are_all ? "which share" : format_size(failure.shared_results) + " of which share");
  }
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
    const bool is_of_host =
        kind == Shortage::kLargeOnHost || kind == Shortage::kPinnedRefused || kind == Shortage::kUnifiedRefused;
    if ((is_host && is_of_host) || (!is_host && kind == Shortage::kDriverRefused))
      facts.push_back(describe_warnings(kind, tally));
  }
  return joined(facts, " ");
}

std::string describe_progress(const Diagnosis& failure) {
  const JobClues& clues = failure.clues;
  std::vector<std::string> finished;
  if (clues.earlier_fits > 0) finished.push_back(count_of(clues.earlier_fits, "call") + " of `fit`");
  if (clues.epochs_done > 0) finished.push_back(count_of(clues.epochs_done, "epoch"));
  if (finished.empty() || failure.run.step) return "";
  return fmt::format("The job had finished {} before.", joined(finished, " and then "));
}

// The records' phase is in the request's sentence.
std::string describe_activity(const Diagnosis& failure) {
  if (failure.clues.activity != JobActivity::kPredicting || failure.run.phase != kNoPhase) return "";
  if (failure.clues.input_length > 0)
    return fmt::format("It is one prediction, of length {}.", failure.clues.input_length);
  return "The job was predicting or evaluating.";
}

// Where the RSS is too far from any limit that memlog can see to explain a kill.
std::string describe_machine(const Diagnosis& failure) {
  const RunAtFailure& run = failure.run;
  if (!failure.logged->has_error(ErrorKind::kKilled) || !run.machine_memory || run.filled_machine()) return "";
  return fmt::format(
      "The machine or its container has {}, so RAM ran out only if a lower limit applies or other processes took the "
      "rest.",
      format_size(*run.machine_memory));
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
  const bool is_host = failure.is_of_host();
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

std::vector<std::string> evidence_for(const Diagnosis& failure, const Session& session) {
  std::vector<std::string> evidence{quote_error(failure),       describe_tensor(failure),
                                    describe_program(failure),  describe_tile_padding(failure),
                                    describe_device(failure),   describe_earlier_warnings(failure),
                                    describe_progress(failure), describe_activity(failure),
                                    describe_content(failure),  describe_growth_behind(failure, session),
                                    describe_machine(failure)};
  std::erase(evidence, "");
  return evidence;
}

}  // namespace mlog

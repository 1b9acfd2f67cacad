#include <fmt/format.h>

#include "answer/doubt.h"
#include "answer/labels.h"
#include "base/error.h"
#include "base/text.h"
#include "forecast/words.h"
#include "leaks/words.h"
#include "oom/diagnosis.h"
#include "session/selection.h"
#include "session/session.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

// The measured errors hold up to this many times the larger run's batch.
constexpr int64_t kFarthestMeasuredReach = 8;
// Sizes are shown with three digits, so less padding than this could hardly be seen.
constexpr Bytes kPeakForEachByteWorthNaming = 100;

// Both questions have all the fields, so that a script need not know which was answered.
struct ForecastFigures {
  std::string allocator{};
  std::optional<Bytes> limit{};
  std::optional<Bytes> bytes_per_step{};
  std::optional<int64_t> fails_at_step{};
  std::optional<std::vector<int64_t>> batch_sizes{};
  std::optional<int64_t> max_batch{};
  std::optional<PeakForecast> peak{};
  Value phase{};
  std::vector<std::string> unseen_phases{};
};

Columns<ForecastFigures> forecast_columns() {
  using Row = ForecastFigures;
  const auto of_peak = [](Bytes PeakForecast::*figure) {
    return [figure](const Row& row) {
      return known_if(row.peak.has_value(), Size{row.peak.value_or(PeakForecast{}).*figure});
    };
  };
  return {{"allocator", "", [](const Row& row) { return unless_empty(row.allocator); }},
          {"limit_bytes", "", [](const Row& row) { return maybe<Size>(row.limit); }},
          {"bytes_per_step", "", [](const Row& row) { return maybe<Size>(row.bytes_per_step); }},
          {"fails_at_step", "", [](const Row& row) { return maybe<int64_t>(row.fails_at_step); }},
          {"batch_sizes", "", [](const Row& row) { return maybe<Integers>(row.batch_sizes); }},
          {"max_batch_size", "", [](const Row& row) { return maybe<int64_t>(row.max_batch); }},
          {"batch_size", "",
           [](const Row& row) { return known_if(row.peak.has_value(), row.peak.value_or(PeakForecast{}).batch); }},
          {"requested_peak_bytes", "", of_peak(&PeakForecast::requested)},
          {"peak_bytes", "", of_peak(&PeakForecast::peak)},
          {"low_bytes", "", of_peak(&PeakForecast::low)},
          {"high_bytes", "", of_peak(&PeakForecast::high)},
          {"fixed_bytes", "", of_peak(&PeakForecast::fixed)},
          {"bytes_per_example", "", of_peak(&PeakForecast::per_example)},
          {"phase", "", [](const Row& row) { return row.phase; }},
          {"unseen_phases", "", [](const Row& row) { return row.unseen_phases; }}};
}

void set_figures(Answer& answer, const ForecastFigures& figures) {
  answer.fields = fields_of(figures, forecast_columns());
  answer.csv = make_table(std::vector{figures}, forecast_columns());
}

void warn_of_cpu(Page& page, const std::string& allocator) {
  if (allocator_traits(allocator).on_cpu)
    page.add_line("A run on a CPU does not show the scratch memory that a GPU's kernels take.");
}

void describe_level_run(Page& page, const Leaks& leaks, const Account& account, std::optional<Bytes> limit) {
  if (leaks.doubt) {
    page.add_paragraph(
        fmt::format("There is no forecast, and a leak cannot be ruled out: {}.", describe_doubt(*leaks.doubt)),
        Tone::kDoubt);
    page.add_line(std::string(remedy_for(*leaks.doubt)));
  } else if (leaks.leaked_bytes > 0) {
    page.add_paragraph("It leaks, but there is no forecast without steps to count. Name them with --step-marker.",
                       Tone::kDoubt);
  } else if (leaks.host_rises()) {
    page.add_paragraph("No tensor leaks. The process's RSS rises, but not steadily enough for a forecast.",
                       Tone::kDoubt);
  } else if (!leaks.host) {
    page.add_paragraph("Nothing grows among the tensors. The log does not show the process's other memory.",
                       Tone::kGood);
  } else if (leaks.host->bound) {
    page.add_paragraph("Nothing leaks, and what still rises should fit. " + describe_host_bound(*leaks.host),
                       Tone::kGood);
  } else {
    page.add_paragraph("Nothing grows, so running for longer should not make it fail.", Tone::kGood);
  }
  if (limit && account.peak.bytes > *limit) {
    page.add_line(fmt::format("But its peak of {} is already over the limit of {}.", format_size(account.peak.bytes),
                              format_size(*limit)),
                  Tone::kBad);
  }
}

// What has happened needs no forecast, unless the question is about another limit.
std::optional<ForecastFigures> describe_failed_run(Page& page, const Session& session,
                                                   const std::optional<LeakForecast>& leak,
                                                   const ForecastOptions& question) {
  const std::vector<Diagnosis>& failures = failures_of(session);
  if (failures.empty() || failures.back().logged->run != session.run().number) return std::nullopt;
  const Diagnosis& failure = failures.back();
  // What ran out is then not the pool that a forecast is about.
  if (failure.error().is_kill() || failure.error().kind == ErrorKind::kHostAllocation) return std::nullopt;
  ForecastFigures figures{.allocator = failure.failure().allocator};
  if (failure.limit) figures.limit = failure.limit->bytes;
  if (question.limit && question.limit != figures.limit) return std::nullopt;
  if (leak) {
    figures.bytes_per_step = leak->bytes_per_step;
    figures.fails_at_step = failure.run.step;
  }
  std::string text = "This job ran out of memory";
  if (failure.run.step) text += " in step " + with_commas(*failure.run.step);
  page.add_paragraph(text + ".", Tone::kBad);
  page.add_line(leak ? "Give --limit for the step at which its leak would fill a larger pool."
                     : "For the largest batch that fits, record two that run, and give both.");
  page.add_line(suggest_command(session.command("oom")), Tone::kCommand);
  return figures;
}

// The largest run itself is proof for its own limit.
int64_t proven_batch(const ModelledRuns& runs, Bytes limit) {
  const Run& run = runs.largest->run();
  if (run.accounts[runs.allocator].limit != limit || !run.failures.empty()) return 0;
  return runs.used.large;
}

Paragraph describe_largest_batch(int64_t batch, Bytes limit) {
  if (batch == 0)
    return {fmt::format("No batch is sure to fit in {}, not even one example.", format_size(limit)), Tone::kBad};
  return {fmt::format("The largest batch that should fit in {} is {}.", format_size(limit), with_commas(batch)),
          Tone::kTitle};
}

std::string describe_fit(const PeakForecast& peak, int64_t max_batch, Bytes limit) {
  if (peak.batch <= max_batch) return "That should fit.";
  if (peak.low > limit) return "That will not fit.";
  if (peak.requested > limit) return "That is unlikely to fit.";
  return "That may not fit.";
}

void describe_batch_forecast(Page& page, const ForecastFigures& figures, const PeakForecast& peak,
                             bool asks_for_batch) {
  const std::string level = fmt::format("At a batch of {}, {} should peak at about {}, between {} and {}.",
                                        with_commas(peak.batch), short_allocator_name(figures.allocator),
                                        format_size(peak.peak), format_size(peak.low), format_size(peak.high));
  if (asks_for_batch) page.add_paragraph(level, Tone::kTitle);
  if (figures.max_batch && figures.limit) {
    Paragraph largest = describe_largest_batch(*figures.max_batch, *figures.limit);
    if (asks_for_batch)
      largest = {describe_fit(peak, *figures.max_batch, *figures.limit) + " " + largest.text, Tone::kPlain, true};
    page.add(std::move(largest));
  }
  if (!asks_for_batch) page.add_line(level);
  std::string request =
      fmt::format("The job asks for {} of that: {} whatever the batch, and {} for each example.",
                  format_size(peak.requested), format_size(peak.fixed), format_size(peak.per_example));
  if (peak.peak - peak.requested > peak.peak / kPeakForEachByteWorthNaming) request += " The rest is padding.";
  page.add_line(request);
}

// Of the larger run, whose buffers are the model.
std::vector<std::string> unseen_phases(const ModelledRuns& runs) {
  const Run& run = runs.largest->run();
  const Phases& phases = run.steps.phases;
  const Time end = runs.largest->observer<AllocationLog>()->end_on(runs.allocator);
  const auto is_validation = [&](PhaseIndex child) { return phases[child].kind == PhaseKind::kValidation; };
  std::vector<std::string> unseen;
  for (PhaseIndex index = 0; index < phases.size(); ++index) {
    const Phase& phase = phases[index];
    if (phase.validates && std::ranges::none_of(phase.children, is_validation))
      unseen.push_back("validation at " + phase.source);
    if (phase.is_listed && !phase.rounds.empty() && phase.window().first > end)
      unseen.push_back(describe_phase(phases, index));
  }
  if (run.was_stopped() || run.truncated() || run.exit_status().value_or(0) != 0) {
    unseen.push_back(fmt::format("whatever follows step {}", run.steps.count()));
  }
  return unseen;
}

void describe_phases(Page& page, const Phases& phases, PhaseIndex of_peak, const std::vector<std::string>& unseen) {
  constexpr size_t kMostListed = 4;
  if (of_peak != kNoPhase && !phases[of_peak].gives_steps) {
    page.add_line(fmt::format("That peak is in {}.", describe_phase(phases, of_peak)));
  }
  if (unseen.empty()) return;
  page.add_line(fmt::format("Not seen, and perhaps higher: {}.", list_some(unseen, kMostListed)), Tone::kDoubt);
}

void add_cautions(Page& page, const ModelledRuns& runs, int64_t batch) {
  const Run& run = runs.largest->run();
  page.add_paragraph(fmt::format("This is a forecast from batches of {} and {}, not a measurement.", runs.used.small,
                                 runs.used.large));
  if (batch > kFarthestMeasuredReach * runs.used.large) {
    page.add_line(fmt::format("It reaches more than {} times beyond them. A run at a larger batch would make it surer.",
                              kFarthestMeasuredReach));
  }
  warn_of_cpu(page, (*run.names)[runs.allocator]);
  if (all_leaks_of(*runs.largest).leaked_bytes > 0) {
    page.add_line(fmt::format("{} leaks, so a longer run needs more.", runs.largest->name()), Tone::kBad);
    page.add_line(suggest_command(runs.largest->command("leaks")), Tone::kCommand);
  }
}

}  // namespace

Answer leak_forecast_answer(const Session& session, const ForecastOptions& question) {
  const Run& run = session.run();
  const Selection& selection = session.selection();
  const Leaks& leaks = leaks_of(session);
  const std::optional<LeakForecast> forecast = forecast_leak(leaks, run, question.limit);
  Answer answer{.fields = {}, .csv = {}, .page = {}, .warnings = session.warnings()};
  add_warnings(answer.warnings, leaks.warnings);
  Page& page = answer.page;
  if (const std::optional<ForecastFigures> past = describe_failed_run(page, session, forecast, question)) {
    set_figures(answer, *past);
    return answer;
  }
  if (!forecast) {
    ForecastFigures figures{.limit = question.limit};
    Account account;
    if (!selection.allocators().empty()) {
      figures.allocator = session.names()[selection.allocators().front()];
      account = run.accounts[selection.allocators().front()];
    }
    if (!figures.limit) figures.limit = account.limit;
    describe_level_run(page, leaks, account, figures.limit);
    page.add_line("For the largest batch that fits, give a second run at another batch size.");
    set_figures(answer, figures);
    return answer;
  }
  if (!forecast->limit) {
    throw Error(
        "{} grows by {} a step, and does not show how much memory there is. Give that with --limit, as in --limit "
        "16GiB.",
        session.name(), format_size(forecast->bytes_per_step));
  }
  const std::string allocator = forecast->allocator ? session.names()[*forecast->allocator] : "";
  page.add_paragraph(describe_leak_forecast(*forecast, session.names()), Tone::kTitle);
  page.add_line(leak_findings(session).front().text);
  page.add_paragraph(describe_forecast_basis(run.steps));
  warn_of_cpu(page, allocator);
  page.add_line(suggest_command(session.command("leaks")), Tone::kCommand);
  set_figures(answer, {allocator, forecast->limit, forecast->bytes_per_step, forecast->fails_at_step});
  return answer;
}

Answer batch_forecast_answer(std::span<const RunAtBatch> runs, const ForecastOptions& question) {
  const ModelledRuns modelled = model_runs(runs, question.allocator);
  const ForecastPool pool = pool_like(modelled.largest->run().accounts[modelled.allocator],
                                      modelled.largest->names()[modelled.allocator], question.limit);
  if (!pool.limit && !question.batch) {
    throw Error(
        "the runs do not show how much memory there is. Give --limit 16GiB for the largest batch that fits, or --batch "
        "256 for the peak at that batch.");
  }
  ForecastFigures figures{
      .allocator = modelled.largest->names()[modelled.allocator], .limit = pool.limit, .batch_sizes = modelled.batches};
  if (pool.limit)
    figures.max_batch = std::max(largest_batch(modelled.model, pool), proven_batch(modelled, *pool.limit));
  PeakForecast peak =
      forecast_peak(modelled.model, question.batch.value_or(std::max<int64_t>(figures.max_batch.value_or(1), 1)), pool);
  if (pool.limit && peak.batch <= figures.max_batch) peak = within_limit(peak, *pool.limit);
  figures.peak = peak;
  const Phases& phases = modelled.largest->run().steps.phases;
  const PhaseIndex phase = phases.at(modelled.model.highest_point(static_cast<double>(peak.batch)).second);
  figures.phase = phase_name_value(phases, phase);
  figures.unseen_phases = unseen_phases(modelled);

  Answer answer;
  set_figures(answer, figures);
  describe_batch_forecast(answer.page, figures, peak, question.batch.has_value());
  describe_phases(answer.page, phases, phase, figures.unseen_phases);
  add_cautions(answer.page, modelled, peak.batch);
  if (may_err_low(modelled.model, peak)) add_warnings(answer.warnings, {{Anomaly::kOpaqueBlock}});
  for (const RunAtBatch& run : runs) add_warnings(answer.warnings, run.session->run().warnings, run.session->name());
  return answer;
}

}  // namespace mlog

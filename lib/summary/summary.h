// What happened, on one screen. It has no rules of its own: it gathers the other questions' findings.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "answer/answer.h"
#include "kernels/kernels.h"
#include "leaks/leak_forecast.h"
#include "session/session.h"
#include "summary/worst.h"

namespace mlog {

// The session must have totals. Most bytes at the peak first.
const SharedRows<KernelRow>& kernels_by_peak_of(const Session& session);
// Absent unless it leaks at a known rate, and has not failed yet.
const std::optional<LeakForecast>& leak_forecast_of(const Session& session);
// The step at which that reaches a known limit.
std::optional<int64_t> step_of_failure(const Session& session);
// Those of the run, of its leaks and, where that is all there is, of its failures.
Warnings summary_warnings(const Session& session);

// A row for each allocator.
TablePtr summary_allocators_table(const Session& session);
// A line for each of its rows whose two peaks differ.
void explain_reported_peaks(Page& page, const Session& session);
// "At the peak: 48% activations, 21% optimizer."
void describe_make_up(Page& page, const Session& session);
// Whether it leaks, and when that ends the job.
void add_leak_verdict(Page& page, const Session& session);
// What would make the peak smaller, unless it leaks.
void add_best_saving(Page& page, const Session& session);
// The command line that would say most about this run.
std::string command_after_summary(const Session& session);

// The answer in one line.
struct Headline {
  std::string text;  // A failure, the peak, and the verdict. It has names from the log, so it is not yet printable().
  std::string next_command;
};

// Of the processes of one log, at least one. They need no totals.
Headline headline_of(std::span<const Session* const> sessions, bool is_running = false);
// Two of its parts. The first is empty if nothing failed.
std::string describe_first_failure(std::span<const Session* const> sessions, const Worst& worst);
std::string describe_verdict_of_all(std::span<const Session* const> sessions, const Worst& worst, bool is_running);

// The top-level fields are the same for one session or ten: those of the highest peak, with the worst leak.
Answer summary_answer(std::span<const Session* const> sessions, const RowOptions& rows);

}  // namespace mlog

// A failure in sentences and tables: its cause, the evidence and the advice, and the answers of `memlog oom` and
// `memlog chunks`. The tables point into the failures and the session.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "answer/answer.h"
#include "model/failure.h"
#include "oom/diagnosis.h"
#include "oom/pool.h"
#include "render/table.h"
#include "session/session.h"

namespace mlog {

std::string failure_verdict_name(FailureVerdict verdict);
std::string failure_cause_name(FailureCause cause);
// "The pool is full: 37.6 MiB of 48.0 MiB has leaked from dense at train.py:12."
std::string describe_failure_cause(const Diagnosis& failure, const Names& names);
// "Out of memory on GPU_0_bfc in step 26: upsample asked for 4.00 MiB." Empty if it would add nothing to the cause.
std::string describe_request(const Diagnosis& failure);
// Both of those.
std::string describe_failure(const Diagnosis& failure, const Names& names);
// For a page that is about more than failures: the first one, and how many follow.
std::string failure_finding(std::span<const Diagnosis> failures, const Names& names);
std::vector<std::string> describe_missing_facts(const Diagnosis& failure);
// "37.6 MiB has leaked from dense at train.py:12", without the full stop. There must be a leak.
std::string describe_leak_behind(const Diagnosis& failure, const Names& names, const std::string& whole = "");

// One character for each part of the pool: # in use, + partly in use, . free.
std::string draw_pool(const PoolLayout& layout);
std::string format_figure(const std::optional<Figure>& figure);
Value figure_value(const std::optional<Figure>& figure);
std::string format_address(uint64_t address);

// All that the log says about a failure beyond its cause and its request, a sentence each.
std::vector<std::string> evidence_for(const Diagnosis& failure, const Session& session);

// One to three things to do, for this cause, this input and this framework. The most promising comes first.
std::vector<std::string> advice_for(const Diagnosis& failure, const Session& session);

// The warnings of a job that was short of memory and went on.

// What happened.
std::string describe_warnings(Shortage kind, const WarningTally& tally);
// The same, and what it means.
std::string describe_shortage(Shortage kind, const WarningTally& tally);

// Of those about memory.
TablePtr shortages_table(const Shortages& shortages);
Value other_resource_value(const Shortages& shortages);

// What `oom` and `chunks` are told about the failures.
struct FailureChoice {
  std::optional<size_t> number{};
  std::optional<std::string> allocator{};
  GivenFigures given{};
};

// Throws Error for a number or allocator that the log lacks.
std::vector<Diagnosis> choose_failures(const Session& session, const FailureChoice& choice);

Answer oom_answer(const Session& session, std::span<const Diagnosis> failures, const RowOptions& rows);

// For JSON. `rows` arranges each failure's holders.
TablePtr failures_table(const Session& session, std::span<const Diagnosis> failures, const RowOptions& rows);

// The parts of one failure's explanation, for a page that puts them in another order.
TablePtr failure_figures_table(std::span<const Diagnosis> failures);
// With the request and the evidence.
void add_failure_cause(Page& page, const Session& session, const Diagnosis& failure, size_t failure_count);
void add_failure_holders(Page& page, const Diagnosis& failure, const Names& names, const RowOptions& rows);

// Adds the causes, evidence and advice to a page.
void explain_failures(Page& page, const Session& session, std::span<const Diagnosis> failures, const RowOptions& rows,
                      size_t most_in_full);

struct ChunkOptions {
  ChunkFilter filter{};
  bool history = false;
  RowOptions rows{};
};

Answer chunks_answer(const Session& session, const Diagnosis& failure, const ChunkOptions& options);

}  // namespace mlog

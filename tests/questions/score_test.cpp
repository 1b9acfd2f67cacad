// Scores the leak rules on made-up jobs. MEMLOG_FIRST_SEED picks other jobs.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "base/system.h"
#include "base/text.h"
#include "support/made_up_jobs.h"

namespace mlog {
namespace {

constexpr unsigned kJobsOfEachKind = 2000;

struct Outcomes {
  std::vector<std::string> found;    // The leak's own kernel is growing.
  std::vector<std::string> accused;  // Some other kernel is.
  std::vector<std::string> undecided;
  std::vector<std::string> level;
};

Outcomes judge_made_up_jobs(bool leaks) {
  const unsigned first = parse_integer<unsigned>(environment_variable("MEMLOG_FIRST_SEED")).value_or(0);
  Outcomes outcomes;
  for (unsigned seed = first; seed < first + kJobsOfEachKind; ++seed) {
    const MadeUpJob job = make_up_job(seed, leaks);
    const auto run = job.log.replay({{.threads = 1}});
    const Leaks verdicts = all_leaks(run);
    const auto is_leak = [&](KernelId kernel) { return (*run.names)[kernel].starts_with(kLeakingKernel); };
    std::array<bool, 2> grows{};
    for (const LeakSite& site : verdicts.sites) {
      if (site.verdict() == Verdict::kGrowing) grows.at(std::ranges::any_of(site.kernels, is_leak) ? 0 : 1) = true;
    }
    if (grows[0]) outcomes.found.push_back(job.description);
    if (grows[1]) outcomes.accused.push_back(job.description);
    if (!verdicts.leaked_bytes) outcomes.undecided.push_back(job.description);
    if (verdicts.leaked_bytes == 0) outcomes.level.push_back(job.description);
  }
  return outcomes;
}

double percent(const std::vector<std::string>& jobs) {
  return 100.0 * static_cast<double>(jobs.size()) / kJobsOfEachKind;
}

std::string some_of(const std::vector<std::string>& jobs) {
  return fmt::format("{}", fmt::join(std::span(jobs).first(std::min<size_t>(jobs.size(), 20)), "\n"));
}

TEST(Score, LeaksAreFound) {
  const Outcomes leaks = judge_made_up_jobs(true);
  fmt::print("leaks: {}% found, {}% undecided, {}% level; another kernel accused in {}%\n", percent(leaks.found),
             percent(leaks.undecided), percent(leaks.level), percent(leaks.accused));
  EXPECT_GE(percent(leaks.found), 97) << some_of(leaks.undecided);
  EXPECT_LT(percent(leaks.level), 1) << some_of(leaks.level);
  EXPECT_LE(percent(leaks.accused), 1) << some_of(leaks.accused);
}

TEST(Score, BoundedJobsAreNotAccused) {
  const Outcomes bounded = judge_made_up_jobs(false);
  fmt::print("bounded: {}% level, {}% undecided, {}% accused\n", percent(bounded.level), percent(bounded.undecided),
             percent(bounded.accused));
  EXPECT_LE(percent(bounded.accused), 0.5) << some_of(bounded.accused);
  EXPECT_LE(percent(bounded.undecided), 5) << some_of(bounded.undecided);
}

}  // namespace
}  // namespace mlog

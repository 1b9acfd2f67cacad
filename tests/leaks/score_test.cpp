// Scores the leak rules on made-up jobs. A rule stays only if a score here, or the answer on a real recording, gets
// worse without it. MEMLOG_FIRST_SEED picks other jobs.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/system.h"
#include "base/text.h"
#include "support/made_up_jobs.h"
#include "support/made_up_kinds.h"

namespace mlog {
namespace {

constexpr unsigned kMixedJobs = 2000;
constexpr unsigned kJobsOfEachKind = 40;
// The sizes and the times of some leaks are random, so even an exact rate differs from their true average.
constexpr double kErrorOfRightRate = 0.2;

unsigned first_seed() { return parse_integer<unsigned>(environment_variable("MEMLOG_FIRST_SEED")).value_or(0); }

struct Judgement {
  Verdict verdict = Verdict::kUndecided;  // On the whole job.
  bool finds_leak = false;                // The leak's own kernel is growing.
  bool accuses = false;                   // Some other kernel is.
  Bytes leak_per_step = 0;
};

Judgement judge_made_up_job(const MadeUpJob& job) {
  const auto run = job.log.replay({{.threads = 1}});
  const Leaks leaks = all_leaks(run);
  const auto is_leak = [&](KernelId kernel) { return (*run.names)[kernel].starts_with(kLeakingKernel); };
  Judgement judgement;
  if (leaks.leaked_bytes == 0) judgement.verdict = Verdict::kStable;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() != Verdict::kGrowing) continue;
    judgement.verdict = Verdict::kGrowing;
    if (std::ranges::any_of(site.kernels, is_leak)) {
      judgement.finds_leak = true;
      judgement.leak_per_step += site.bytes_per_step.value_or(0);
    } else {
      judgement.accuses = true;
    }
  }
  return judgement;
}

// The jobs' descriptions.
struct Outcomes {
  std::vector<std::string> found;
  std::vector<std::string> accused;
  std::vector<std::string> undecided;
  std::vector<std::string> level;
  int rates = 0;
  int right_rates = 0;
};

Outcomes judge_made_up_jobs(bool leaks) {
  Outcomes outcomes;
  for (unsigned index = 0; index < kMixedJobs; ++index) {
    const MadeUpJob job = make_up_job(first_seed() + index, leaks);
    const Judgement judgement = judge_made_up_job(job);
    if (judgement.finds_leak) outcomes.found.push_back(job.description);
    if (judgement.accuses) outcomes.accused.push_back(job.description);
    if (judgement.verdict == Verdict::kUndecided) outcomes.undecided.push_back(job.description);
    if (judgement.verdict == Verdict::kStable) outcomes.level.push_back(job.description);
    if (!job.leak_per_step) continue;
    ++outcomes.rates;
    const double error = std::abs(static_cast<double>(judgement.leak_per_step) / *job.leak_per_step - 1);
    if (error <= kErrorOfRightRate) ++outcomes.right_rates;
  }
  return outcomes;
}

double percent(const std::vector<std::string>& jobs) { return 100.0 * static_cast<double>(jobs.size()) / kMixedJobs; }

std::string some_of(const std::vector<std::string>& jobs) {
  return fmt::format("{}", fmt::join(std::span(jobs).first(std::min<size_t>(jobs.size(), 20)), "\n"));
}

TEST(Score, LeaksAreFound) {
  const Outcomes leaks = judge_made_up_jobs(true);
  const double right_rates = 100.0 * leaks.right_rates / leaks.rates;
  fmt::print("leaks: {}% found, {}% undecided, {}% level; another kernel accused in {}%; {:.1f}% of rates right\n",
             percent(leaks.found), percent(leaks.undecided), percent(leaks.level), percent(leaks.accused), right_rates);
  EXPECT_GE(percent(leaks.found), 97) << some_of(leaks.undecided);
  EXPECT_LT(percent(leaks.level), 1) << some_of(leaks.level);
  EXPECT_LE(percent(leaks.accused), 1) << some_of(leaks.accused);
  EXPECT_GE(right_rates, 84);
}

TEST(Score, BoundedJobsAreNotAccused) {
  const Outcomes bounded = judge_made_up_jobs(false);
  fmt::print("bounded: {}% level, {}% undecided, {}% accused\n", percent(bounded.level), percent(bounded.undecided),
             percent(bounded.accused));
  EXPECT_LE(percent(bounded.accused), 0.5) << some_of(bounded.accused);
  EXPECT_LE(percent(bounded.undecided), 5) << some_of(bounded.undecided);
}

// A job of the mix that gets a worse verdict without the rule. These rules each mend too few jobs for the limits above
// to notice their loss.
struct JobForRule {
  std::string_view rule;
  unsigned seed;
  bool leaks;
  Verdict verdict;
};

constexpr auto kJobsForRules = std::to_array<JobForRule>({
    {"two regular rises of stuck bytes are enough", 12772, true, Verdict::kGrowing},
    {"two rises must be evenly spaced", 19846, false, Verdict::kStable},
    {"a regular climb may have an odd wait", 8698, true, Verdict::kGrowing},
    {"an uneven level takes five rises", 13008, false, Verdict::kStable},
    {"a regular level takes three", 17149, true, Verdict::kGrowing},
    {"only the late rises of a level count", 19978, false, Verdict::kStable},
    {"a level must keep its pace", 16261, false, Verdict::kStable},
    {"only a long climb can die away", 18197, true, Verdict::kGrowing},
    {"a steady end takes three late rises", 8589, false, Verdict::kStable},
    {"a stuck buffer has far outlived the others", 18399, false, Verdict::kStable},
    {"stuck bytes that stay level are seen to", 14887, false, Verdict::kStable},
    {"a stuck buffer came while the number rose", 15834, false, Verdict::kStable},
    {"stuck bytes must reach the second half", 15318, false, Verdict::kStable},
    {"the number of buffers can show a leak", 11441, true, Verdict::kGrowing},
    {"a number that has stopped rising makes the bytes unsure", 14639, true, Verdict::kGrowing},
    {"that takes three rises of the number", 10648, true, Verdict::kGrowing},
    {"an unsure level raises a doubt", 9291, true, Verdict::kUndecided},
    {"only if it gains more than it dips", 11371, false, Verdict::kStable},
    {"what still rises is no full cache", 12350, true, Verdict::kUndecided},
    {"a pile that is gone by the end is taken at its top", 10643, true, Verdict::kGrowing},
    {"a family of names is judged together", 15189, true, Verdict::kGrowing},
    {"one size is judged together", 15065, true, Verdict::kGrowing},
    {"one size takes five rises", 13008, false, Verdict::kStable},
    {"the rest of the allocator is judged together", 17149, true, Verdict::kGrowing},
    {"that raises no doubt", 11371, false, Verdict::kStable},
    {"the largest suspect is judged first", 12684, true, Verdict::kGrowing},
    {"buffers that get larger are no hand-over", 18382, true, Verdict::kGrowing},
    {"nor are sizes that are only freed young", 8012, true, Verdict::kGrowing},
    {"the lows of the totals are compared", 14534, false, Verdict::kStable},
    {"so are their highs", 16725, false, Verdict::kStable},
    {"against the time since the middle", 16725, false, Verdict::kStable},
    {"and against the whole run", 13538, true, Verdict::kGrowing},
    {"two agreements are no growth", 13427, false, Verdict::kStable},
    {"nor are they a hand-over", 18424, true, Verdict::kUndecided},
    {"three rises raise a doubt", 17607, true, Verdict::kUndecided},
    {"only those of one kernel", 13008, false, Verdict::kStable},
    {"a large rise is large in the group", 19521, false, Verdict::kStable},
    {"and in the allocator", 9153, false, Verdict::kStable},
});

TEST(Score, EachSmallRuleMendsItsJob) {
  for (const JobForRule& each : kJobsForRules) {
    const MadeUpJob job = make_up_job(each.seed, each.leaks);
    const Judgement judgement = judge_made_up_job(job);
    EXPECT_EQ(judgement.verdict, each.verdict) << each.rule << ": " << job.description;
    EXPECT_FALSE(judgement.accuses) << each.rule << ": " << job.description;
  }
}

TEST(Score, EachRarerKindOfJobIsJudgedRightly) {
  for (const JobKind& kind : rarer_kinds()) {
    std::vector<unsigned> wrong;
    for (unsigned index = 0; index < kJobsOfEachKind; ++index) {
      Dice dice(first_seed() + index);
      const auto run = kind.make_up(dice).replay({{.threads = 1}});
      if (!kind.is_right(all_leaks(run))) wrong.push_back(first_seed() + index);
    }
    const size_t right = 100 - 100 * wrong.size() / kJobsOfEachKind;
    fmt::print("{:3}% right: {}\n", right, kind.name);
    EXPECT_GE(right, kind.least_percent_right) << fmt::format("{}: seeds {}", kind.name, fmt::join(wrong, ", "));
  }
}

}  // namespace
}  // namespace mlog

// An analysis that cannot answer says why, as a value.
#include "check/rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "oom/diagnosis.h"
#include "session/session.h"
#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

LogBuilder clean_steps(int64_t count) {
  LogBuilder log;
  for (int64_t step = 1; step <= count; ++step) log.step(step).allocate("a", step, 100).free(step);
  return log;
}

RuleResult judge_one_rule(const mlog::Run& run, const Budget& budget) {
  return judge_rules(Session(run), budget).at(0);
}

Budget peak_budget(Bytes limit, std::optional<std::string> allocator = std::nullopt) {
  Budget budget;
  budget.max_peaks = {{std::move(allocator), limit}};
  return budget;
}

template <typename Kind>
auto declined_for() {
  return testing::AllOf(testing::Property(&RuleResult::status, RuleStatus::kUndecided),
                        testing::Field(&RuleResult::doubt, testing::Optional(testing::VariantWith<Kind>(testing::_))));
}

TEST(Gate, APeakMayReachItsLimit) {
  const auto run = clean_steps(3).replay();
  EXPECT_EQ(judge_one_rule(run, peak_budget(100)).status(), RuleStatus::kPassed);
  const RuleResult broken = judge_one_rule(run, peak_budget(99));
  EXPECT_EQ(broken.status(), RuleStatus::kFailed);
  EXPECT_EQ(broken.culprits.at(0).kernel, "a");
}

TEST(Gate, ALeakRuleNeedsEightSteps) {
  Budget budget;
  budget.no_leaks = true;
  EXPECT_THAT(judge_one_rule(clean_steps(7).replay(), budget), declined_for<doubt::TooFewSteps>());
  EXPECT_EQ(judge_one_rule(clean_steps(8).replay(), budget).status(), RuleStatus::kPassed);
}

TEST(Gate, APeakRuleNeedsItsAllocatorItsIdsAndSomeSteps) {
  const auto run = clean_steps(3).replay();
  EXPECT_THAT(judge_one_rule(run, peak_budget(100, "GPU_0_bfc")), declined_for<doubt::NoSuchAllocator>());
  Budget all_warm_up = peak_budget(100);
  all_warm_up.warm_up = 3;
  EXPECT_THAT(judge_one_rule(run, all_warm_up), declined_for<doubt::AllWarmUp>());
  EXPECT_THAT(judge_one_rule(LogBuilder().allocate("a", 0, 1).replay(), peak_budget(100)),
              declined_for<doubt::NoAllocationIds>());
}

TEST(Gate, ACutLogCanFailButNotPass) {
  const std::string text = clean_steps(3).text();
  const auto run = replay_bytes(text.substr(0, text.size() - 10));
  EXPECT_THAT(judge_one_rule(run, peak_budget(100)), declined_for<doubt::LostInput>());
  EXPECT_EQ(judge_one_rule(run, peak_budget(99)).status(), RuleStatus::kFailed);
}

LoggedFailure failure_with(std::optional<Figure> request, std::optional<Figure> limit, std::optional<Figure> in_use) {
  LoggedFailure logged;
  logged.failure.request = request;
  logged.failure.limit = limit;
  logged.failure.in_use = in_use;
  return logged;
}

TEST(Diagnosis, FollowsFromTheRequestTheLimitAndTheBytesInUse) {
  const auto verdict = [](Bytes request) {
    return diagnose(failure_with(Figure{request}, Figure{1000}, Figure{600}), {}, Names(), {}).verdict;
  };
  EXPECT_EQ(verdict(1001), FailureVerdict::kRequestExceedsLimit);
  EXPECT_EQ(verdict(401), FailureVerdict::kExhausted);
  EXPECT_EQ(verdict(400), FailureVerdict::kFragmented);
}

TEST(Diagnosis, NamesTheFactsThatItLacks) {
  const auto missing = [](const LoggedFailure& logged) { return diagnose(logged, {}, Names(), {}).missing; };
  EXPECT_THAT(missing(failure_with(Figure{10}, {}, {})),
              testing::ElementsAre(MissingFact::kLimit, MissingFact::kInUse));
  EXPECT_THAT(missing(failure_with(Figure{400, 5}, Figure{1000}, Figure{600})),
              testing::ElementsAre(MissingFact::kExactSizes));
}

}  // namespace
}  // namespace mlog

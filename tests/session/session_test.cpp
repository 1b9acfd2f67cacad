#include "session/session.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "kernels/kernels.h"
#include "leaks/leaks.h"
#include "replay/steps/loops.h"
#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

// Step N peaks at N * 100 bytes.
struct CountedLog {
  CountedLog() {
    LogBuilder steps;
    for (int64_t step = 1; step <= 10; ++step) steps.step(step).allocate("op", step, step * 100).free(step);
    log = log_in_memory(steps.text());
    log->begin_progress = [this] {
      ++passes;
      return Input::Progress{};
    };
  }

  LogPtr log;
  int passes = 0;
};

int passes_for_totals(GroupBy by, const Filters& filters = {}) {
  CountedLog counted;
  const SessionPtr session = Session::open(counted.log, question_with_totals(filters, {by}));
  EXPECT_EQ(totals_of(*session), totals_of(*session));
  return counted.passes;
}

TEST(Session, ReadsALogNoMoreOftenThanItsQuestionNeeds) {
  EXPECT_EQ(passes_for_totals(GroupBy::kKernel), 1);
  EXPECT_EQ(passes_for_totals(GroupBy::kLayer), 1);
  EXPECT_EQ(passes_for_totals(GroupBy::kKernel, {.step = "3"}), 2);
  EXPECT_EQ(passes_for_totals(GroupBy::kRole), 2);
}

TEST(Session, AWarmUpCostsNoPassWhereThePeakComesLater) {
  CountedLog counted;
  EXPECT_EQ(peak_bytes(Session::open(counted.log, {.warm_up = 2})->run()), 1000);
  EXPECT_EQ(counted.passes, 1);
}

TEST(Session, SeeksThePeakInTheStepsAskedFor) {
  CountedLog counted;
  EXPECT_EQ(peak_bytes(Session::open(counted.log, {{.step = "2..4"}})->run()), 400);
  EXPECT_THROW(Session::open(counted.log, {{.step = "11"}}), Error);
}

TEST(Session, WorksOutEachFindingOnce) {
  const Session session(LogBuilder().allocate("op", 1, 100).replay());
  EXPECT_EQ(&leaks_of(session), &all_leaks_of(session));
  const Session filtered(session.run(), {.kernel = Pattern("other")});
  EXPECT_EQ(&leaks_of(filtered), &leaks_of(filtered));
  EXPECT_THAT(leaks_of(filtered).sites, testing::IsEmpty());
  EXPECT_THAT(all_leaks_of(filtered).sites, testing::SizeIs(1));
}

}  // namespace
}  // namespace mlog

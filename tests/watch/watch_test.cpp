#include "watch/watch.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "render/bars.h"
#include "steps/chart.h"
#include "summary/summary.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

// Each step keeps `kept` bytes, and takes 1 MiB for a moment.
Run run_that_keeps(Bytes kept, int64_t steps, int64_t process = 1, std::string_view kernel = "keep") {
  LogBuilder log;
  for (int64_t step = 1; step <= steps; ++step) {
    log.step(step).allocate("work", 2 * step - 1, kMiB).free(2 * step - 1).allocate(kernel, 2 * step, kept + 4);
    if (kept == 0) log.free(2 * step);
  }
  Run run = log.replay();
  run.process = process;
  return run;
}

Update update_of(std::vector<Run> runs) {
  Update update;
  for (Run& run : runs) {
    run.process_count = std::ssize(runs);
    update.sessions.push_back(std::make_unique<Session>(std::move(run)));
  }
  return update;
}

Headline headline_for(std::vector<Run> runs) {
  const Update update = update_of(std::move(runs));
  std::vector<const Session*> sessions(update.sessions.size());
  std::ranges::transform(update.sessions, sessions.begin(), &SessionPtr::get);
  return headline_of(sessions);
}

std::string screen_text(const WatchView& view, WindowSize window) {
  std::string text;
  for (const Paragraph& line : lay_out(view, window)) text += line.text + "\n";
  return text;
}

TEST(Headline, GivesThePeakTheVerdictAndTheNextCommand) {
  const Headline leaking = headline_for({run_that_keeps(kMiB, 20)});
  EXPECT_THAT(leaking.text, testing::StartsWith("Peak 20.0 MiB on cpu. Leak: keep keeps 1.00 MiB more each step"));
  EXPECT_THAT(leaking.next_command, testing::StartsWith("memlog leaks "));
  const Headline healthy = headline_for({run_that_keeps(0, 20)});
  EXPECT_THAT(healthy.text, testing::StartsWith("Peak 1.00 MiB on cpu. No leak"));
  EXPECT_THAT(healthy.next_command, testing::StartsWith("memlog peak "));
}

TEST(Headline, ClearsSeveralProcessesOnlyIfItCanClearEach) {
  EXPECT_THAT(headline_for({run_that_keeps(0, 20), run_that_keeps(0, 20, 2)}).text,
              testing::EndsWith("None of the 2 processes leaks."));
  EXPECT_THAT(headline_for({run_that_keeps(0, 20), run_that_keeps(0, 3, 2)}).text,
              testing::HasSubstr("In process 2: A leak cannot be ruled out"));
  const Headline leaking = headline_for({run_that_keeps(kMiB, 20), run_that_keeps(0, 3, 2)});
  EXPECT_THAT(leaking.text, testing::HasSubstr("In process 1: Leak"));
  EXPECT_THAT(leaking.next_command, testing::EndsWith("--process 1"));
}

TEST(Watch, AYoungJobIsNotTakenForAShortOne) {
  Update update = update_of({run_that_keeps(0, 3)});
  EXPECT_EQ(watch_line(update), "step 3, running: Peak 1.00 MiB on cpu. It is too early to tell whether it leaks.");
  update.state = LogState::kEnded;
  EXPECT_THAT(watch_line(update), testing::HasSubstr("A leak cannot be ruled out: the log has 3 steps"));
}

TEST(Watch, TheStepIsThatOfTheProcessWhichHasGotFurthest) {
  EXPECT_EQ(update_of({run_that_keeps(kMiB, 5), run_that_keeps(0, 9, 2)}).step(), 9);
}

TEST(Watch, TheScreenFitsEveryWindow) {
  const WatchView view = watch_view(update_of({run_that_keeps(kMiB, 20, 1, "漢字漢字漢字漢字漢字\\033[2J")}));
  for (const size_t columns : {0U, 1U, 2U, 3U, 11U, 19U, 20U, 21U, 40U, 80U, 300U}) {
    for (size_t rows = 0; rows < 45; ++rows) {
      const std::vector<Paragraph> lines = lay_out(view, {columns, rows});
      ASSERT_LE(lines.size(), rows);
      for (const Paragraph& line : lines) {
        ASSERT_LE(display_width(line.text), columns);
        ASSERT_EQ(line.text.find('\x1b'), kNotFound);
      }
    }
  }
}

TEST(Watch, ASmallWindowKeepsTheVerdictAndDropsTheChart) {
  const WatchView view = watch_view(update_of({run_that_keeps(kMiB, 20)}));
  EXPECT_THAT(screen_text(view, {80, 2}), testing::HasSubstr("step 20, running\nLeak: "));
  EXPECT_THAT(screen_text(view, {80, 8}), testing::AllOf(testing::HasSubstr("\ncpu "), testing::HasSubstr("q quits"),
                                                         testing::Not(testing::HasSubstr("█"))));
}

TEST(Watch, ManyAllocatorsLeaveRoomForTheChart) {
  std::vector<mlog::Run> runs;
  for (int64_t process = 1; process <= 30; ++process) runs.push_back(run_that_keeps(0, 10, process));
  EXPECT_THAT(screen_text(watch_view(update_of(std::move(runs))), {80, 24}),
              testing::AllOf(testing::HasSubstr("█"), testing::HasSubstr("more)")));
}

TEST(Chart, BarsAreScaledFromZero) {
  EXPECT_THAT(draw_bars(std::vector<int64_t>{0, 30, 50, 100}, 2), testing::ElementsAre("  ▁█", "▁▅██"));
}

TEST(Chart, NoSpikeIsLost) {
  EXPECT_THAT(resample(std::vector<int64_t>{1, 9, 1, 1, 1, 2, 1}, 3), testing::ElementsAre(9, 1, 2));
  EXPECT_THAT(resample(std::vector<int64_t>{1, 2}, 4), testing::ElementsAre(1, 1, 2, 2));
  const Session session(run_that_keeps(0, 6));
  EXPECT_THAT(chart_columns(session, std::vector<Bytes>{1, 9, 1, 1, 2, 1}, 3), testing::ElementsAre(9, 1, 2));
}

}  // namespace
}  // namespace mlog

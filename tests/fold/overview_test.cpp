#include "fold/overview.h"

#include <gtest/gtest.h>

#include <string>

#include "formats/stream/overview_record.h"
#include "formats/stream/record_writer.h"
#include "kernels/kernels.h"
#include "support/exercise.h"
#include "support/log_builder.h"

namespace mlog {
namespace {

std::string stream_that_peaks_at(Bytes bytes) {
  LogBuilder log;
  for (int64_t step = 1; step <= 10; ++step) log.step(step).allocate("a", step, bytes).free(step);
  std::string stream;
  Output output(&stream, Compression::kNone);
  copy_records(*log_in_memory(log.text()), *make_record_writer(StreamFormat::kDelimited, output));
  output.commit();
  return stream;
}

// Its records peak at 100 bytes, and its overview at 200. So a peak shows which of them were read.
std::string file_with_other_overview() {
  const std::string records = stream_that_peaks_at(100);
  return records + overview_record(log_in_memory(records)->input, stream_that_peaks_at(200)).value_or("");
}

Bytes peak_in(const std::string& file, const Question& question = {}) {
  return Session::open(log_in_memory(file), question)->run().accounts.all.back().peak.bytes;
}

TEST(Overview, AnswersOnlyWhatNeedsNoEvents) {
  const std::string file = file_with_other_overview();
  EXPECT_EQ(peak_in(file), 200);
  EXPECT_EQ(peak_in(file, question_with_totals({}, {GroupBy::kLayer})), 200);
  EXPECT_EQ(peak_in(file, question_with_totals({}, {GroupBy::kShape})), 100);
  EXPECT_EQ(peak_in(file, question_with_totals({}, {GroupBy::kRole})), 100);
  EXPECT_EQ(peak_in(file, {.filters = {.kernel = Pattern("a")}}), 100);
  EXPECT_EQ(peak_in(file, {.warm_up = 1}), 100);
  EXPECT_EQ(peak_in(file, {.reads_again = true}), 100);
}

TEST(Overview, IsPassedOverOnceAnyByteOfTheFileDiffers) {
  const std::string file = file_with_other_overview();
  ASSERT_TRUE(find_overview(log_in_memory(file)->input));
  for (size_t at = 0; at < file.size(); ++at) {
    std::string changed = file;
    changed[at] ^= 1;
    EXPECT_FALSE(find_overview(log_in_memory(changed)->input)) << "changed at " << at;
    EXPECT_FALSE(find_overview(log_in_memory(file.substr(0, at))->input)) << "cut at " << at;
  }
  EXPECT_FALSE(find_overview(log_in_memory(file + file)->input));
}

TEST(Overview, IsNotMadeOfSeveralRuns) {
  const std::string run = stream_that_peaks_at(100);
  EXPECT_TRUE(make_overview(log_in_memory(run)->input));
  EXPECT_FALSE(make_overview(log_in_memory(run + run)->input));
}

}  // namespace
}  // namespace mlog

// A killed job can leave its log cut at any byte.
#include <gtest/gtest.h>

#include <algorithm>

#include "formats/framing.h"
#include "io/output.h"
#include "support/exercise.h"
#include "support/log_builder.h"
#include "xplane.pb.h"

namespace mlog {
namespace {

std::string compressed(std::string_view bytes, Compression compression) {
  std::string result;
  const auto compressor = make_compressor(compression);
  for (; !bytes.empty(); bytes.remove_prefix(std::min<size_t>(300, bytes.size())))
    compressor->compress(bytes.substr(0, 300), Flush::kSync, result);
  compressor->compress({}, Flush::kEnd, result);
  return result;
}

std::string small_text_log() {
  LogBuilder log;
  for (int64_t step = 1; step <= 3; ++step)
    log.step(step).allocate("a", step, 100).output("b", step, 100).free(step - 1);
  return log.text();
}

// Returns the runs by cut. Once some of the log can be read, any longer part can, and gives no less.
std::vector<std::optional<mlog::Run>> read_every_cut(std::string_view bytes) {
  std::vector<std::optional<mlog::Run>> runs;
  int64_t records = -1;
  for (size_t size = 0; size <= bytes.size(); ++size) {
    const std::optional<mlog::Run>& run = runs.emplace_back(exercise(bytes.substr(0, size)));
    const int64_t now = run ? run->input.memory_records : -1;
    EXPECT_GE(now, records) << "cut at " << size;
    EXPECT_FALSE(run && (has_warning(run->warnings, Anomaly::kDamagedRecords) ||
                         has_warning(run->warnings, Anomaly::kUnreadInput)))
        << "cut at " << size;
    records = now;
  }
  EXPECT_GE(records, 0);
  return runs;
}

TEST(Cut, StreamsKeepEachWholeRecordAndShowTheCut) {
  for (const char* name : {"tf114-graph-leak.pb", "tf114-graph-leak.bare.pb"}) {
    const std::string bytes = first_bytes_of(name, 600);
    const auto runs = read_every_cut(bytes);
    int64_t whole = 0;
    for (size_t size = 1, end = read_frame_header(bytes).size(); size <= bytes.size(); ++size) {
      const bool between_records = size == end;
      if (between_records) {
        ++whole;
        end += read_frame_header(std::string_view(bytes).substr(end)).size();
      }
      ASSERT_EQ(runs[size] ? runs[size]->input.memory_records : 0, whole) << name << " cut at " << size;
      ASSERT_TRUE(whole == 0 || runs[size]->truncated() != between_records) << name << " cut at " << size;
    }
  }
}

TEST(Cut, TextShowsACutInsideARecord) {
  const std::string text = small_text_log();
  const auto runs = read_every_cut(text);
  for (size_t size = text.find('\n') + 1; size < text.size(); ++size) {
    const size_t line_start = text.rfind('\n', size - 1) + 1;
    const bool inside = text[size] != '\n' && size - line_start >= std::string_view("I log_memory.cc").size();
    ASSERT_EQ(runs[size]->truncated(), inside) << text.substr(line_start, size - line_start);
  }
}

TEST(Cut, CompressedLogsAlwaysShowTheCut) {
  for (const Compression compression : {Compression::kGzip, Compression::kZstd}) {
    const auto runs = read_every_cut(compressed(small_text_log(), compression));
    for (const auto& run : runs) EXPECT_TRUE(!run || run->truncated() == (&run != &runs.back()));
    EXPECT_EQ(runs.back()->input.memory_records, 12);
  }
}

TEST(Cut, DumpsKeepTheirWholeChunks) {
  const auto runs = read_every_cut(first_bytes_of("tf219-oom-fragmented.dump", kMiB));
  EXPECT_EQ(runs.back()->failures.at(0).failure.chunks.size(), 30);
  EXPECT_TRUE(runs[runs.size() - 2]->truncated());
  EXPECT_EQ(runs[runs.size() - 2]->failures.at(0).failure.chunks.size(), 30);
}

TEST(Cut, TextDumpsAreReadAsFarAsTheyGo) {
  LogBuilder log;
  log.bfc("Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.0KiB (rounded to 1024)requested by op big");
  log.bfc("InUse at 100 of size 512 next 1")
      .bfc("Free  at 300 of size 256 next 2")
      .line("Limit: 768")
      .line("InUse: 512");
  const auto runs = read_every_cut(log.text());
  EXPECT_EQ(runs.back()->failures.at(0).failure.chunks.size(), 2);
}

TEST(Cut, ProfilesKeepTheirWholePlanes) {
  ::memlog::tensorflow::XSpace space;
  auto& host = *space.add_planes();
  host.set_name("/host:CPU");
  (*host.mutable_event_metadata())[1].set_name("MemoryAllocation");
  (*host.mutable_stat_metadata())[1].set_name("allocation_bytes");
  auto& event = *host.add_lines()->add_events();
  event.set_metadata_id(1);
  event.add_stats()->set_metadata_id(1);
  event.mutable_stats(0)->set_int64_value(512);
  space.add_planes()->set_name("Task Environment");
  const auto runs = read_every_cut(space.SerializeAsString());
  EXPECT_EQ(peak_bytes(*runs[runs.size() - 2]), 512);
  EXPECT_TRUE(runs[runs.size() - 2]->truncated());
  EXPECT_FALSE(runs.back()->truncated());
}

}  // namespace
}  // namespace mlog

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <memory>

#include "record/tap/message_gate.h"
#include "record/tap/ring.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;

std::string of_tensorflow(char severity, std::string_view text) {
  return fmt::format("2025-01-01 00:00:00.000001: {} some/folder/{}\n", severity, text);
}

std::string of_absl(char severity, std::string_view text) {
  return fmt::format("{}0000 00:00:1700000000.000001    4321 {}\n", severity, text);
}

struct Tap : testing::Test {
  Tap() { gate.hide(kRecordsTopic | kTraceTopic | kKernelsTopic, 0); }
  void pass(std::initializer_list<std::string> messages, std::chrono::seconds now = 0s) {
    for (const std::string& each : messages) {
      const auto [start, end] = gate.pass(LogMessage(each), now, thread, [&](std::string_view text) { shown += text; });
      kept.append(start).append(end);
    }
  }

  const std::string request = of_tensorflow('I', "bfc_allocator.cc:1] AllocateRaw a  256");
  const std::string refusal = of_tensorflow('I', "bfc_allocator.cc:2] AllocateRaw a  256 (nil)");
  const std::string header =
      of_tensorflow('W', "bfc_allocator.cc:3] Allocator (a) ran out of memory\nA summary follows.");
  const std::string chunk = of_tensorflow('I', "bfc_allocator.cc:4] InUse at 7f00 of size 256");
  MessageGate gate;
  AllocatorThread thread;
  std::string shown;
  std::string kept;
};

TEST_F(Tap, ShowsOnlyWhatRecordingDidNotSwitchOn) {
  const std::string own = of_tensorflow('I', "port.cc:1] oneDNN is on");
  pass({request, of_tensorflow('I', "bfc_allocator.cc:2] AllocateRaw a  256 0x7f00"), own, "plain",
        of_absl('I', "bfc_allocator.cc:1] AllocateRaw a 256 alignment=64"),
        of_tensorflow('I', "executor.cc:1] Process node: 1 step 2 {{node a}} = B[value=](1)](b, c:1) device: d"),
        of_tensorflow('W', "executor.cc:2] 0x1 Compute status: OUT_OF_RANGE\n\t [[{{node a}}]]"),
        of_tensorflow('W', "simple_propagator_state.cc:1] Dumping state")});
  EXPECT_EQ(shown, own + "plain");
  EXPECT_EQ(kept,
            "bfc_allocator.cc:2] AllocateRaw a  256 0x7f00\nport.cc:1] oneDNN is on\nplain"
            "executor.cc:1] Process node: 1 step 2 {{node a}}](b, c:1");
}

TEST_F(Tap, ShowsTheDumpOfARequestThatWaited) {
  pass({request});
  pass({header, chunk, refusal}, 10s);
  EXPECT_EQ(shown, header + chunk);
}

TEST_F(Tap, KeepsButHidesTheDumpOfScratchMemory) {
  const std::string reassurance =
      of_tensorflow('W', "bfc_allocator.cc:5] ran out of memory with freed_by_count=0. This is not a failure");
  pass({request, header, chunk, reassurance, refusal, request, header, chunk, refusal}, 99s);
  EXPECT_EQ(shown, reassurance);
  EXPECT_NE(kept.find("InUse at"), std::string::npos);
}

TEST_F(Tap, ShowsTheDumpOfAnAllocatorThatNeverWaits) {
  const std::string verdict = of_tensorflow('W', "bfc_allocator.cc:5] ran out of memory with freed_by_count=0.");
  pass({request, header, chunk, verdict, refusal});
  EXPECT_EQ(shown, header + chunk + verdict);
}

TEST_F(Tap, TheFirstMessageFixesTheLevel) {
  gate.hide(kTraceTopic, 2);
  pass({request, of_tensorflow('W', "a.cc:1] first")});
  gate.hide(kTraceTopic, 0);
  pass({of_tensorflow('W', "a.cc:1] second"), of_tensorflow('E', "a.cc:1] third")});
  EXPECT_EQ(shown, of_tensorflow('E', "a.cc:1] third"));
}

TEST_F(Tap, AbslFollowsTheLevelOnlyWhereItIsTheOneLogger) {
  const std::string notice = std::string(kAbslNotice) + " is called are written to STDERR\n";
  gate.hide(0, 1);
  pass({notice, of_absl('I', "a.cc:1] first")});
  EXPECT_EQ(shown, "");
  pass({of_tensorflow('I', "a.cc:1] second"), of_absl('I', "a.cc:1] third")});
  EXPECT_EQ(shown, notice + of_absl('I', "a.cc:1] third"));
}

TEST(Ring, TextGoesRoundTheEnd) {
  const auto ring = std::make_unique<Ring>();
  ring->put(3 * Ring::kSize - 2, "hello");
  const auto [first, second] = ring->get(3 * Ring::kSize - 2, 3 * Ring::kSize + 3);
  EXPECT_EQ(first, "he");
  EXPECT_EQ(second, "llo");
}

}  // namespace
}  // namespace mlog

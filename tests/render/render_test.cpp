#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "render/grid.h"
#include "render/json.h"
#include "render/terminal.h"

namespace mlog {
namespace {

using testing::ElementsAre;

TEST(Grid, FoldsTheRestIntoARowThatKeepsTheSum) {
  const auto table = make_table<int64_t>({100, 20, 3, 4},
                                         {{"name", "NAME", [](int64_t size) { return "k" + std::to_string(size); }},
                                          {"nothing", "NOTHING", [](int64_t /*size*/) { return Value(); }},
                                          {"peak_bytes", "PEAK", [](int64_t size) { return Size{size}; }, kAddsUp}},
                                         {"peak", 2});
  EXPECT_THAT(make_grid(*table).rows,
              ElementsAre(ElementsAre("k100", "100 B"), ElementsAre("k20", "20 B"), ElementsAre("(2 more)", "7 B")));
}

TEST(Terminal, WrapsBetweenWords) { EXPECT_EQ(wrap("one two three four", 9, "  "), "one two\n  three\n  four"); }

TEST(Json, StringsAreValidAndInert) {
  EXPECT_EQ(json_string("</script>\"\x1b\xFF"), R"("\u003c/script>\"\u001b\ufffd")");
}

}  // namespace
}  // namespace mlog

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "render/document.h"
#include "render/terminal.h"
#include "report/page.h"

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

TEST(Grid, ShowsExactNamesWhereTheBriefOnesWouldBeTheSame) {
  const auto table = make_table<Name>({{"a/x", "x"}, {"b/x", "x"}, {"a/y", "y"}, {"a/y", "y"}},
                                      {{"name", "NAME", [](const Name& name) { return name; }}});
  EXPECT_THAT(make_grid(*table).rows,
              ElementsAre(ElementsAre("a/x"), ElementsAre("b/x"), ElementsAre("y"), ElementsAre("y")));
  EXPECT_EQ(json_scalar(table->cell(2, 0)), R"("a/y")");
}

std::vector<std::string> shortened(std::vector<std::string> names, size_t width) {
  shorten_apart(names, width);
  return names;
}

TEST(ShortNames, KeepThePartInWhichTheyDiffer) {
  EXPECT_THAT(
      shortened({"transformer/block_1/attention/query/MatMul", "transformer/block_2/attention/query/MatMul", "Relu"},
                24),
      ElementsAre("…block_1/attentio…MatMul", "…block_2/attentio…MatMul", "Relu"));
}

TEST(ShortNames, AreNumberedIfNothingElseTellsThemApart) {
  const std::string padding(30, 'x');
  EXPECT_THAT(shortened({padding + "1" + padding, padding + "2" + padding, padding + "1" + padding}, 10),
              ElementsAre("xx…xxxx #1", "xx…xxxx #2", "xx…xxxx #1"));
}

TEST(Terminal, WrapsBetweenWords) { EXPECT_EQ(wrap("one two three four", 9, "  "), "one two\n  three\n  four"); }

TEST(Json, StringsAreValidAndInert) {
  EXPECT_EQ(json_string("</script>\"\x1b\xFF"), R"("\u003c/script>\"\u001b\ufffd")");
}

}  // namespace
}  // namespace mlog

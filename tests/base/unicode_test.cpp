#include <gtest/gtest.h>

#include "base/text.h"

namespace mlog {
namespace {

TEST(Unicode, MendsInvalidUtf8AndKeepsTheRest) {
  EXPECT_EQ(valid_utf8("h\xC3\xA9\xFF"), "h\u00E9\uFFFD");
  EXPECT_EQ(valid_utf8("\xC0\xAF"), "\uFFFD\uFFFD");
  EXPECT_EQ(valid_utf8("\xED\xA0\x80"), "\uFFFD\uFFFD\uFFFD");
}

TEST(Unicode, SpellsOutWhatWouldSteerATerminal) { EXPECT_EQ(printable("a\x1b[2J\xC2\x9B\n"), R"(a\x1b[2J\x9b\x0a)"); }

TEST(Unicode, CountsTheCellsThatATerminalDraws) {
  EXPECT_EQ(display_width("dense"), 5);
  EXPECT_EQ(display_width("\u5C64/\uFF21"), 5);
  EXPECT_EQ(display_width("cafe\u0301"), 4);
  EXPECT_EQ(display_width("\U0001D4B3"), 1) << "four bytes, and narrow";
  EXPECT_EQ(display_width("\u1100\u1161"), 2) << "one syllable of two letters";
  EXPECT_EQ(display_width("\U0001F469\u200D\U0001F4BB"), 2) << "two emoji, joined";
}

TEST(Unicode, ShortensInTheMiddleAndBetweenCharacters) {
  EXPECT_EQ(shorten("encoder/attention/MatMul", 12), "enco…/MatMul");
  EXPECT_EQ(shorten("\u5C64\u5C64\u5C64\u5C64\u5C64\u5C64", 9), "\u5C64…\u5C64\u5C64\u5C64");
  EXPECT_EQ(shorten("e\u0301e\u0301e\u0301e\u0301", 3), "e\u0301…e\u0301");
}

TEST(Unicode, WhatIsShortenedFitsAnyWidth) {
  for (size_t width = 1; width < 16; ++width) {
    EXPECT_LE(display_width(shorten("\u5C64a\u5C64e\u0301\u5C64/\u5C64b\u5C64", width)), width);
  }
}

}  // namespace
}  // namespace mlog

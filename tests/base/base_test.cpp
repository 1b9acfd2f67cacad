#include <gtest/gtest.h>

#include "base/sizes.h"
#include "base/text.h"

namespace mlog {
namespace {

TEST(Sizes, ReadAsPeopleTypeThem) {
  EXPECT_EQ(parse_size("8GiB"), Bytes{8} << 30);
  EXPECT_EQ(parse_size("512 MB"), 512'000'000);
  EXPECT_EQ(parse_size("1.5g"), 1'610'612'736);
  EXPECT_EQ(parse_size("0.1 GB"), 100'000'000);
  EXPECT_EQ(parse_size("2Ki"), 2048);
  EXPECT_EQ(parse_size(" 4096 "), 4096);
  EXPECT_EQ(parse_size("12 bytes"), 12);
}

TEST(Sizes, RefuseWhatIsNoSize) {
  for (const char* text : {"", "GiB", "-1", "1.5", "1,5g", "1e9", "8 GiBs", "9999999999999999999", "99999999 PiB"}) {
    EXPECT_EQ(parse_size(text), std::nullopt) << text;
  }
}

TEST(Sizes, PrintWithThreeDigits) {
  EXPECT_EQ(format_size(1023), "1023 B");
  EXPECT_EQ(format_size(65'536), "64.0 KiB");
  EXPECT_EQ(format_size(kMiB - 1), "1.00 MiB");
  EXPECT_EQ(format_size_change(-3 * kMiB), "-3.00 MiB");
  EXPECT_EQ(format_size(INT64_MAX), "8.00 EiB");
}

TEST(Text, GroupsDigits) {
  EXPECT_EQ(with_commas(999), "999");
  EXPECT_EQ(with_commas(-123'456), "-123,456");
  EXPECT_EQ(count_of(1'000'000, "step"), "1,000,000 steps");
}

TEST(Text, QuotesOnlyWhatAShellWouldMisread) {
  EXPECT_EQ(shell_word("logs/run-1.pb"), "logs/run-1.pb");
  EXPECT_EQ(shell_word("it's here"), R"('it'\''s here')");
}

}  // namespace
}  // namespace mlog

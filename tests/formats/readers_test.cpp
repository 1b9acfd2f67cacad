#include "formats/readers.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "support/log_builder.h"

namespace mlog {
namespace {

TEST(Readers, EachIsChosenForARealFileOfItsFormat) {
  const std::map<std::string_view, std::string> files{
      {"delimited", "tf114-graph-leak.pb"},  {"bare", "tf114-graph-leak.bare.pb"},
      {"text", "tf114-graph-leak.log.gz"},   {"notebook", "failures/notebook-crash.ipynb"},
      {"dump", "tf219-oom-fragmented.dump"}, {"xplane", "small.xplane.pb"},
      {"pprof", "jax/before.prof"}};
  for (const Reader& reader : all_readers()) {
    ASSERT_TRUE(files.contains(reader.name)) << "no file for " << reader.name;
    EXPECT_EQ(detect_reader(first_bytes_of(files.at(reader.name), 64 * kKiB)).name, reader.name);
  }
}

TEST(Readers, WhatIsLikeNoFormatIsSearchedForLines) {
  EXPECT_EQ(detect_reader("").name, "text");
  EXPECT_EQ(detect_reader("\x89PNG\r\n\x1a\n").name, "text");
}

}  // namespace
}  // namespace mlog

#include "formats/json/json_logs.h"

#include <gtest/gtest.h>

#include <string>
#include <variant>

#include "formats/readers.h"
#include "support/collector.h"

namespace mlog {
namespace {

TEST(JsonLine, GivesOnlyTheOutput) {
  EXPECT_EQ(unwrap_json_line(R"({"Log": "a\tb\u00e9", "stream": "stderr", "n": [1.5, null]})"), "a\tb\u00E9\n");
  EXPECT_EQ(unwrap_json_line(R"(  "text": "a\n",)"), "a\n");
  EXPECT_FALSE(unwrap_json_line(R"({"stream": "stderr"})"));
  EXPECT_FALSE(unwrap_json_line(R"({"log": "a"} {"log": "b"})"));
}

TEST(JsonLine, IsPlainTextPastAThousandLevels) {
  const auto in_lists = [](size_t depth) {
    return unwrap_json_line(R"({"log": )" + std::string(depth, '[') + R"("a")" + std::string(depth, ']') + "}");
  };
  EXPECT_EQ(in_lists(999), "a\n");
  EXPECT_FALSE(in_lists(1000));
}

TEST(Notebook, TellsACutFromDamage) {
  const auto defect_in = [](const std::string& notebook) {
    MemorySource source(notebook);
    Collector found;
    read_notebook(source, {}, found);
    return found.notices.empty() ? "" : std::get<Defect>(found.notices[0]).detail;
  };
  const std::string opening =
      std::string(kByteOrderMark) + "{\"cells\": [\n" + std::string(BlockBuffer::kReadSize, ' ');
  EXPECT_EQ(defect_in(opening + "]}\n"), "");
  EXPECT_EQ(defect_in(opening + "{\"outputs\": [\n\"a"), "the notebook is cut off in line 3");
  EXPECT_TRUE(defect_in(opening + "?\n]}\n").starts_with("the notebook is not valid JSON in line 2"));
}

}  // namespace
}  // namespace mlog

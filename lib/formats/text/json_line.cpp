#include "formats/text/json_line.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/text/json_strings.h"
#include "tf/logging.h"

namespace mlog {
namespace {

using Json = nlohmann::json;

class OutputCollector final : public JsonStrings {
 public:
  std::optional<std::string> take_output() { return std::move(output_); }

  bool key(std::string& name) override {
    constexpr std::array<std::string_view, 8> kOutputKeys{"log",  "message",     "msg",       "line",
                                                          "text", "textpayload", "traceback", "evalue"};
    under_output_key_ = std::ranges::find(kOutputKeys, lowercase(name)) != kOutputKeys.end();
    return true;
  }

  bool string(std::string& text) override {
    if (!under_output_key_ && !contains(text, trim(kRecordMarker)) && !contains(text, kBfcSourceFile)) return true;
    if (!output_) output_.emplace();
    output_->append(text);
    if (!text.ends_with('\n')) output_->append("\n");
    return true;
  }

 private:
  bool under_output_key_ = true;  // A lone string is a line of a notebook's output, pasted without the rest.
  std::optional<std::string> output_;
};

std::optional<std::string> output_in(std::string_view json) {
  OutputCollector collector;
  if (!Json::sax_parse(json, &collector)) return std::nullopt;
  return collector.take_output();
}

}  // namespace

std::optional<std::string> unwrap_json_line(std::string_view line) {
  line = trim(line);
  if (line.ends_with(',')) line.remove_suffix(1);
  if (line.starts_with('{') && line.ends_with('}')) return output_in(line);
  if (!line.starts_with('"') || !line.ends_with('"')) return std::nullopt;
  // A line of an indented document is a string, or one `"key": "string"`.
  if (std::optional<std::string> output = output_in(line)) return output;
  return output_in(std::string("{").append(line).append("}"));
}

}  // namespace mlog

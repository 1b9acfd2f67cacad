#include "read/text/json_line.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "tf/logging.h"

namespace mlog {
namespace {

using Json = nlohmann::json;

// Gathers strings without building a tree, so depth and size cost nothing.
class OutputCollector final : public Json::json_sax_t {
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

  bool null() override { return true; }
  bool boolean(bool /*value*/) override { return true; }
  bool number_integer(int64_t /*value*/) override { return true; }
  bool number_unsigned(uint64_t /*value*/) override { return true; }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return true; }
  bool binary(Json::binary_t& /*value*/) override { return true; }
  bool start_object(size_t /*size*/) override { return true; }
  bool end_object() override { return true; }
  bool start_array(size_t /*size*/) override { return true; }
  bool end_array() override { return true; }
  bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) override {
    return false;
  }

 private:
  bool under_output_key_ = true;  // A lone string is a line of a notebook's output.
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

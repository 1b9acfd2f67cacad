#include "formats/json/json_logs.h"

#include <fmt/format.h>
#include <rapidjson/memorystream.h>
#include <rapidjson/reader.h>

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "formats/failure/pasted_lines.h"
#include "formats/limits.h"
#include "formats/readers.h"
#include "tf/log_topics.h"
#include "tf/logging.h"

namespace mlog {
namespace {

// Jupyter itself holds a notebook in memory, and stops showing output long before this.
constexpr Bytes kLargestNotebook = 1024 * kMiB;
// Of all its printed output, and of any one image or other string. The parser holds that whole.
constexpr Bytes kMostNotebookText = 128 * kMiB;
constexpr int64_t kDeepestJson = 1000;

[[noreturn]] void refuse_notebook(std::string_view what, Bytes most) {
  throw LimitError("{} of over {}. Save the job's output to a file, and name that.", what, format_size(most));
}

template <typename Stream, typename Handler>
bool parse_json(Stream& stream, Handler& handler) {
  // Without recursion, so that no depth of nesting overflows the stack.
  constexpr unsigned kFlags = rapidjson::kParseIterativeFlag | rapidjson::kParseValidateEncodingFlag;
  return !rapidjson::Reader().Parse<kFlags>(stream, handler).IsError();
}

// NOLINTBEGIN(readability-identifier-naming): RapidJSON names the methods of its handlers and streams.

// Stops the parser, whose own stack has no limit.
class DepthLimit : public rapidjson::BaseReaderHandler<> {
 public:
  bool StartObject() { return ++depth_ <= kDeepestJson; }
  bool StartArray() { return StartObject(); }
  bool EndObject(size_t /*size*/) { return --depth_ >= 0; }
  bool EndArray(size_t size) { return EndObject(size); }

  int64_t depth() const { return depth_; }

 private:
  int64_t depth_ = 0;
};

class LineOutput : public DepthLimit {
 public:
  std::optional<std::string> take_output() { return std::move(output_); }

  bool Key(const char* name, size_t size, bool /*copy*/) {
    constexpr std::array<std::string_view, 8> kOutputKeys{"log",  "message",     "msg",       "line",
                                                          "text", "textpayload", "traceback", "evalue"};
    under_output_key_ = std::ranges::find(kOutputKeys, lowercase({name, size})) != kOutputKeys.end();
    return true;
  }

  bool String(const char* characters, size_t size, bool /*copy*/) {
    const std::string_view text(characters, size);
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

// Gives the parser a character at a time, and so knows which line of the file it is in.
class NotebookStream {
 public:
  using Ch = char;

  explicit NotebookStream(ByteSource& source) : source_(source) {
    refill();
    if (unread_.starts_with(kByteOrderMark)) unread_.remove_prefix(kByteOrderMark.size());
  }

  int64_t line() const { return line_; }
  bool has_ended() const { return unread_.empty(); }

  char Peek() const { return has_ended() ? '\0' : unread_[0]; }
  size_t Tell() const { return read_ - unread_.size(); }

  char Take() {
    if (has_ended()) return '\0';
    const char next = unread_[0];
    if (next == '\n') ++line_;
    if (next == '"' && !is_escaped_) last_quote_ = read_;
    is_escaped_ = next == '\\' && !is_escaped_;
    unread_.remove_prefix(1);
    if (unread_.empty()) refill();
    return next;
  }

  // The parser needs these declared, and calls them only to parse in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*character*/) {}
  static size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  void refill() {
    buffer_.restart({});
    unread_ = buffer_.read_more(source_);
    read_ += unread_.size();
    if (read_ > kLargestNotebook) refuse_notebook("it is a notebook", kLargestNotebook);
    if (read_ - last_quote_ > kMostNotebookText) refuse_notebook("it has a string", kMostNotebookText);
  }

  ByteSource& source_;
  BlockBuffer buffer_;
  std::string_view unread_;
  size_t read_ = 0;
  size_t last_quote_ = 0;  // To within a block.
  bool is_escaped_ = false;
  int64_t line_ = 1;
};

// What a notebook's cells printed is a log; their source is not.
class CellOutputs : public DepthLimit {
 public:
  explicit CellOutputs(const NotebookStream& file) : file_(file) {}

  const std::string& text() const { return text_; }

  bool Key(const char* name, size_t size, bool /*copy*/) {
    constexpr size_t kLongerThanAnyKnown = 16;
    key_.assign(name, std::min(size, kLongerThanAnyKnown));
    return true;
  }

  bool StartArray() {
    if (outputs_depth_ == 0 && key_ == "outputs") outputs_depth_ = depth() + 1;
    return DepthLimit::StartArray();
  }

  bool EndArray(size_t size) {
    if (depth() == outputs_depth_) {
      outputs_depth_ = 0;
      end_line();
      if (!text_.empty() && !text_.ends_with(kEndOfCell)) append(kEndOfCell);
    }
    return DepthLimit::EndArray(size);
  }

  bool String(const char* characters, size_t size, bool /*copy*/) {
    // A stream's pieces have their own line ends, and one line may be split over several outputs.
    const bool is_stream = key_ == "text";
    const bool is_whole_lines = key_ == "traceback" || key_ == "evalue" || key_ == "text/plain";
    if (outputs_depth_ == 0 || (!is_stream && !is_whole_lines)) return true;
    if (is_whole_lines) end_line();
    // So that a line's number is the one that an editor shows, as far as can be.
    while (line_ < file_.line() && is_at_line_start()) append("\n");
    append({characters, size});
    if (is_whole_lines) end_line();
    return true;
  }

 private:
  bool is_at_line_start() const { return text_.empty() || text_.ends_with('\n'); }

  void end_line() {
    if (!is_at_line_start()) append("\n");
  }

  void append(std::string_view piece) {
    if (text_.size() + piece.size() > kMostNotebookText) refuse_notebook("it has output", kMostNotebookText);
    text_ += piece;
    line_ += std::ranges::count(piece, '\n');
  }

  const NotebookStream& file_;
  std::string key_;
  int64_t outputs_depth_ = 0;
  std::string text_;
  int64_t line_ = 1;
};

// NOLINTEND(readability-identifier-naming)

std::optional<std::string> output_in(std::string_view json) {
  rapidjson::MemoryStream stream(json.data(), json.size());
  LineOutput line;
  if (!parse_json(stream, line)) return std::nullopt;
  return line.take_output();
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

// Jupyter writes the cells first, and Colab the version.
Likeness sniff_notebook(std::string_view head) {
  static const Pattern opening(
      R"re(^\x{FEFF}?\s*\{\s*"(cells"\s*:\s*\[|nbformat(_minor)?"\s*:|metadata"\s*:(?s:.*)"(cells|worksheets)"\s*:\s*\[))re");
  if (opening.found_in(head)) return Likeness::kCertain;
  return Likeness::kNo;
}

void read_notebook(ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  NotebookStream file(source);
  CellOutputs outputs(file);
  const bool is_whole = parse_json(file, outputs);
  if (outputs.depth() > kDeepestJson) refuse_as_too_large("a nesting", kDeepestJson, "level");
  MemorySource text(outputs.text());
  read_text(text, options, sink);
  if (is_whole) return;
  if (file.has_ended()) {
    sink.on_notice(Defect{DefectKind::kTruncated, 1, fmt::format("the notebook is cut off in line {}", file.line())});
  } else {
    sink.on_notice(Defect{DefectKind::kUnreadInput, 1,
                          fmt::format("the notebook is not valid JSON in line {}, and the rest went unread "
                                      "(--input-format text reads every line)",
                                      file.line())});
  }
}

}  // namespace mlog

#include "formats/notebook/notebook_reader.h"

#include <algorithm>
#include <istream>
#include <nlohmann/json.hpp>
#include <streambuf>
#include <vector>

#include "base/error.h"
#include "base/pattern.h"
#include "formats/text/json_strings.h"
#include "formats/text/text_reader.h"

namespace mlog {
namespace {

// Jupyter itself holds a notebook in memory, and stops showing output long before this.
constexpr Bytes kLargestNotebook = 1024 * kMiB;

// Gives the parser a line at a time, and so knows which line of the file it is in.
class LinesOfSource final : public std::streambuf {
 public:
  explicit LinesOfSource(ByteSource& source) : source_(source) {}

  int64_t line() const { return line_; }
  bool has_ended() const { return has_ended_; }

 private:
  int_type underflow() override {
    if (egptr() != eback() && *(egptr() - 1) == '\n') ++line_;
    if (unread_.empty()) {
      unread_ = std::span(buffer_).first(source_.read(buffer_));
      read_ += std::ssize(unread_);
    }
    if (read_ > kLargestNotebook) throw FormatError("it is a notebook of over 1 GiB. Save the job's output to a file.");
    has_ended_ = unread_.empty();
    const auto line_end = std::ranges::find(unread_, '\n');
    const size_t size = std::min(static_cast<size_t>(line_end - unread_.begin()) + 1, unread_.size());
    setg(unread_.data(), unread_.data(), unread_.data() + size);
    unread_ = unread_.subspan(size);
    if (has_ended_) return traits_type::eof();
    return traits_type::to_int_type(*gptr());
  }

  ByteSource& source_;
  std::vector<char> buffer_ = std::vector<char>(64 * kKiB);
  std::span<char> unread_;
  Bytes read_ = 0;
  int64_t line_ = 1;
  bool has_ended_ = false;
};

class CellOutputs final : public JsonStrings {
 public:
  explicit CellOutputs(const LinesOfSource& file) : file_(file) {}

  const std::string& text() const { return text_; }

  bool key(std::string& name) override {
    key_ = name;
    return true;
  }

  bool start_array(size_t /*size*/) override {
    ++depth_;
    if (outputs_depth_ == 0 && key_ == "outputs") outputs_depth_ = depth_;
    return true;
  }

  bool end_array() override {
    if (depth_-- != outputs_depth_) return true;
    outputs_depth_ = 0;
    end_line();
    return true;
  }

  bool string(std::string& piece) override {
    // A stream's pieces have their own line ends, and one line may be split over several outputs.
    const bool is_stream = key_ == "text";
    const bool is_whole_lines = key_ == "traceback" || key_ == "evalue" || key_ == "text/plain";
    if (outputs_depth_ == 0 || (!is_stream && !is_whole_lines)) return true;
    if (is_whole_lines) end_line();
    // So that a line's number is the one that an editor shows, as far as can be.
    while (line_ < file_.line() && is_at_line_start()) append("\n");
    append(piece);
    if (is_whole_lines) end_line();
    return true;
  }

 private:
  bool is_at_line_start() const { return text_.empty() || text_.ends_with('\n'); }

  void end_line() {
    if (!is_at_line_start()) append("\n");
  }

  void append(std::string_view piece) {
    text_ += piece;
    line_ += std::ranges::count(piece, '\n');
  }

  const LinesOfSource& file_;
  std::string key_;
  int64_t depth_ = 0;  // In arrays.
  int64_t outputs_depth_ = 0;
  std::string text_;
  int64_t line_ = 1;
};

}  // namespace

// Jupyter writes the cells first, and Colab the version.
Likeness sniff_notebook(std::string_view head) {
  static const Pattern opening(
      R"re(^\x{FEFF}?\s*\{\s*"(cells"\s*:\s*\[|nbformat(_minor)?"\s*:|metadata"\s*:(?s:.*)"(cells|worksheets)"\s*:\s*\[))re");
  if (opening.found_in(head)) return Likeness::kCertain;
  return Likeness::kNo;
}

void read_notebook(ByteSource& source, const ReadOptions& options, RecordSink& sink) {
  LinesOfSource file(source);
  std::istream stream(&file);
  CellOutputs outputs(file);
  const bool is_whole = nlohmann::json::sax_parse(stream, &outputs);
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

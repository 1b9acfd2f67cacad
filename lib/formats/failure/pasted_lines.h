// The lines that may tell of a failure, as people paste them: labelled, numbered, quoted, or wrapped by hand.
#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>

#include "base/pattern.h"

namespace mlog {

// The longest message takes this many more lines when it is wrapped at 40 columns.
constexpr size_t kLinesOfWrapping = 8;

// The line with which the reader of a notebook ends each cell's output.
constexpr std::string_view kEndOfCell = "\f\n";
constexpr bool ends_cell(std::string_view line) { return line == kEndOfCell.substr(0, 1); }

// For PastedLines::take: each space in the expression stands for any white space, a line break included.
Pattern message_pattern(std::string_view expression);

// The same for `words` as they stand, which a terminal may have broken after any character.
std::string breakable(std::string_view words);

// A queue, whose first line a parser reads from left to right. A message may go on into the lines behind it.
class PastedLines {
 public:
  // A line without a landmark is there only as the possible rest of a message. The pieces of a line share its number.
  void push(std::string_view text, int64_t number, bool has_landmark);
  void end_input() { input_has_ended_ = true; }
  size_t size() const { return lines_.size(); }
  // Readies the first line, and returns false if no parser needs to see it.
  bool begin_line();
  void end_line();

  int64_t number() const { return lines_.front().number; }
  // The label that tells its process from others.
  const std::string& process() const { return lines_.front().process; }
  std::string_view whole() const { return lines_.front().text; }
  // Without its label and its quote marks.
  std::string_view words() const { return whole().substr(lines_.front().quoting); }
  // What no message has taken of it.
  std::string_view rest() const { return whole().substr(lines_.front().taken); }
  bool is_untouched() const { return lines_.front().taken == 0; }
  // Whether the job printed nothing after it.
  bool is_last_output() const;
  // Of the few lines behind it that are known. The next is empty if there is none.
  bool is_followed_by(const Pattern& pattern) const;
  std::string_view next_line() const;

  // Takes the first message that begins in the rest of the line. Its groups last until the next call.
  template <size_t N>
  std::optional<std::array<std::string_view, N>> take(const Pattern& message) {
    if (!take_match(message)) return std::nullopt;
    return message.groups<N>(unwrapped_);
  }
  std::optional<std::string_view> take_match(const Pattern& message);
  void take_rest();

 private:
  struct Line {
    std::string text;
    int64_t number = 0;
    bool has_landmark = false;
    bool lost_its_number = false;
    size_t taken = 0;
    std::string process{};
    size_t quoting = 0;  // The length of its label and its quote marks.

    void read_prefix();
  };
  // Where a later line stands in `unwrapped_`.
  struct Joint {
    size_t line = 0;
    size_t start = 0;
    size_t skipped = 0;  // Its prefix.
  };

  bool lines_are_numbered() const;
  void remove_line_numbers();
  void remove_end_of_timestamp();
  void unwrap();

  std::deque<Line> lines_;
  std::string unwrapped_;
  bool is_unwrapped_ = false;  // Whether that is up to date. Many patterns are tried on it.
  std::deque<Joint> joints_;
  std::optional<int64_t> last_line_number_;  // As the paste gives it.
  bool has_ranks_ = false;
  bool input_has_ended_ = false;
};

}  // namespace mlog

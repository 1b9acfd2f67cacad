#include "formats/failure/pasted_lines.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/sizes.h"
#include "base/text.h"
#include "formats/text/line_prefix.h"

namespace mlog {
namespace {

struct LeadingNumber {
  int64_t value;
  size_t length;  // With the blanks before it, and what parts it from the text.
};

std::optional<LeadingNumber> leading_number(std::string_view line) {
  static const Pattern numbered(R"(^[\s>]*(\d{1,9})(?:\s?[:|.)]\s?|\s|$))");
  const std::optional<std::string_view> prefix = numbered.find(line);
  if (!prefix) return std::nullopt;
  const std::string_view digits = numbered.groups<1>(*prefix).value()[0];
  return LeadingNumber{parse_integer<int64_t>(digits).value_or(0), prefix->size()};
}

// Markdown's bold. The allocator's usage bar is made of the same stars.
std::string without_emphasis(std::string_view line) {
  static const Pattern bar(R"([*_x]{100})");
  static const Pattern bold(R"(\*\*)");
  if (!contains(line, "**") || bar.found_in(line)) return std::string(line);
  return bold.replace_all(line, "");
}

std::string_view without_quoting(std::string_view line) {
  line = without_transport_prefix(line);
  return line.substr(std::min(line.size(), line.find_first_not_of(" \t>#")));
}

// A launcher's logger puts the same words before each line, but for the time, and ends them with punctuation.
size_t shared_prefix_length(std::string_view one, std::string_view other) {
  size_t length = 0;
  for (size_t i = 0; i < std::min(one.size(), other.size()); ++i) {
    if (one[i] != other[i] && !(is_digit(one[i]) && is_digit(other[i]))) break;
    if (i > 0 && one[i] == ' ' && std::string_view("]):|-").find(one[i - 1]) != kNotFound) length = i + 1;
  }
  return length;
}

}  // namespace

Pattern message_pattern(std::string_view expression) {
  static const Pattern space(" ");
  return Pattern(space.replace_all(expression, R"((?:\\s+))"));
}

std::string breakable(std::string_view words) {
  std::string expression;
  for (const char character : words) {
    if (is_one_of(character, "().[]")) expression += '\\';
    expression += character;
    if (character != ' ') expression += "\\n?";
  }
  return expression;
}

void PastedLines::push(std::string_view text, int64_t number, bool has_landmark) {
  if (lines_.empty() && !has_landmark) return;
  Line line{without_emphasis(text), number, has_landmark};
  line.read_prefix();
  if (!lines_.empty()) {
    const Line& before = lines_.back();
    const bool is_like_rank = line.process.ends_with(':');
    if (before.number == number) {
      line.process = before.process;
    } else if (is_like_rank && line.process == before.process) {
      has_ranks_ = true;
    }
  }
  lines_.push_back(std::move(line));
}

void PastedLines::Line::read_prefix() {
  process = process_label(text);
  quoting = text.size() - without_quoting(text).size();
}

bool PastedLines::begin_line() {
  Line& first = lines_.front();
  if (!first.has_landmark && first.taken == 0) return false;
  if (first.lost_its_number || lines_are_numbered()) remove_line_numbers();
  if (first.process.ends_with(':') && !has_ranks_) remove_end_of_timestamp();
  if (first.process == "0:") has_ranks_ = true;
  is_unwrapped_ = false;
  return true;
}

void PastedLines::end_line() { lines_.pop_front(); }

// srun's ranks look like line numbers, but they begin at 0 and do not keep rising.
bool PastedLines::lines_are_numbered() const {
  std::optional<LeadingNumber> before = leading_number(whole());
  if (!before || has_ranks_ || before->value == 0) return false;
  int64_t line_before = number();
  bool rises = last_line_number_ && before->value > *last_line_number_;
  for (size_t i = 1; i < lines_.size(); ++i) {
    if (trim(lines_[i].text).empty()) continue;
    const std::optional<LeadingNumber> next = leading_number(lines_[i].text);
    if (!next) return rises;
    const int64_t rise = next->value - before->value;
    if (rise < 1 || rise > lines_[i].number - line_before) return false;
    rises = true;
    before = next;
    line_before = lines_[i].number;
  }
  return rises;
}

void PastedLines::remove_line_numbers() {
  for (Line& line : lines_) {
    if (std::exchange(line.lost_its_number, true)) continue;
    const std::optional<LeadingNumber> numbered = leading_number(line.text);
    if (!numbered) continue;
    last_line_number_ = numbered->value;
    line.text.erase(0, numbered->length);
    line.taken -= std::min(line.taken, numbered->length);
    line.read_prefix();
  }
}

// A paste may begin inside a timestamp, whose last digits then look like srun's rank. That has a whole timestamp after
// it, and is on other lines too.
void PastedLines::remove_end_of_timestamp() {
  static const Pattern severity_and_file(R"(^[IWEF]\s+(\d+\s+)?\S+:\d+\]\s)");
  if (!severity_and_file.found_in(words())) return;
  has_ranks_ = std::any_of(lines_.begin() + 1, lines_.end(),
                           [&](const Line& line) { return line.number != number() && line.process == process(); });
  if (has_ranks_) return;
  for (Line& line : lines_) {
    if (line.number == number()) line.process.clear();
  }
}

bool PastedLines::is_followed_by(const Pattern& pattern) const {
  return std::any_of(lines_.begin() + 1, lines_.end(), [&](const Line& line) { return pattern.found_in(line.text); });
}

std::string_view PastedLines::next_line() const {
  const auto next = std::find_if(lines_.begin() + 1, lines_.end(), [&](const Line& line) {
    return line.process == process() && !trim(line.text).empty();
  });
  return next == lines_.end() ? std::string_view() : next->text;
}

bool PastedLines::is_last_output() const {
  static const Pattern not_the_jobs(R"(^[\s=*_-]*$|^```|^(\(\S+\) )?(\[?\S+@\S+.*)?[$#%]( |$)|\b137\b|[Ss]ignal 9)");
  if (!input_has_ended_ || lines_.size() > kLinesOfWrapping) return false;
  return std::all_of(lines_.begin() + 1, lines_.end(),
                     [](const Line& line) { return not_the_jobs.found_in(line.text.substr(line.quoting)); });
}

void PastedLines::unwrap() {
  // No message is longer.
  constexpr size_t kLongestContinuation = kKiB;
  unwrapped_ = rest();
  joints_.clear();
  for (size_t i = 1; i < lines_.size() && unwrapped_.size() - rest().size() < kLongestContinuation; ++i) {
    const std::string_view text = lines_[i].text;
    if (ends_cell(text)) break;
    if (lines_[i].process != process()) continue;
    std::string_view words = text.substr(lines_[i].quoting);
    if (const size_t shared = shared_prefix_length(whole(), text); shared > 0) {
      words = without_quoting(text.substr(shared));
    }
    const bool is_same_line = lines_[i].number == number();
    if (!is_same_line && (begins_with_logger_prefix(words) || contains(text, ".cc:"))) break;
    unwrapped_ += '\n';
    joints_.push_back({i, unwrapped_.size(), text.size() - words.size()});
    unwrapped_ += words.substr(0, kLongestContinuation);
  }
}

std::optional<std::string_view> PastedLines::take_match(const Pattern& message) {
  // Unwrapping anew for each pattern makes a log of tracebacks take half as long again.
  if (!std::exchange(is_unwrapped_, true)) unwrap();
  const std::optional<std::string_view> match = message.find(unwrapped_);
  if (!match) return std::nullopt;
  const auto start = static_cast<size_t>(match->data() - unwrapped_.data());
  if (start >= rest().size()) return std::nullopt;
  const size_t end = start + match->size();
  lines_.front().taken += std::min(end, rest().size());
  for (const Joint& joint : joints_) {
    Line& line = lines_[joint.line];
    if (end > joint.start) line.taken = std::min(line.text.size(), joint.skipped + end - joint.start);
  }
  is_unwrapped_ = false;
  return match;
}

void PastedLines::take_rest() {
  lines_.front().taken = whole().size();
  is_unwrapped_ = false;
}

}  // namespace mlog

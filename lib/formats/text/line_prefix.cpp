#include "formats/text/line_prefix.h"

#include <chrono>
#include <cstring>
#include <optional>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "model/record.h"
#include "tf/log_topics.h"

namespace mlog {
namespace {

// TensorFlow's own logger; absl before it knows the date; absl after.
constexpr std::string_view kDateAndTime = "####-##-## ##:##:##";
constexpr std::string_view kDateAndMicros = "####-##-## ##:##:##.######";
constexpr std::string_view kAbslEpoch = "0000 00:00:##########.######";
constexpr std::string_view kAbslDay = "#### ##:##:##.######";

// In `layout`, # stands for any digit.
bool fits(std::string_view text, std::string_view layout) {
  if (text.size() < layout.size()) return false;
  for (size_t i = 0; i < layout.size(); ++i) {
    const bool is_digit_wanted = layout[i] == '#';
    if (is_digit_wanted && !is_digit(text[i])) return false;
    if (!is_digit_wanted && text[i] != layout[i]) return false;
  }
  return true;
}

bool is_severity(char c) { return is_one_of(c, kSeverityLetters); }

// The severity of the logger's prefix at the start of `text`, or 0.
char severity_at(std::string_view text) {
  if (is_severity(text[0]) && (fits(text.substr(1), kAbslEpoch) || fits(text.substr(1), kAbslDay))) return text[0];
  if (!fits(text, kDateAndTime)) return 0;
  text.remove_prefix(kDateAndTime.size());
  if (fits(text, ".######")) text.remove_prefix(7);
  if (text.size() >= 4 && text.starts_with(": ") && is_severity(text[2]) && text[3] == ' ') return text[2];
  return 0;
}

// One that has a space on either side; 0 if there is none.
uint32_t number_ending_at(std::string_view text, size_t end) {
  if (end >= text.size() || text[end] != ' ') return 0;
  uint32_t number = 0;
  size_t start = end;
  for (uint32_t place = 1; start > 0 && is_digit(text[start - 1]); place *= 10) {
    --start;
    number += place * static_cast<uint32_t>(text[start] - '0');
  }
  return start > 0 && text[start - 1] == ' ' ? number : 0;
}

std::string_view without_timestamp(std::string_view line) {
  if (!fits(line, "####-##-##T") && !fits(line, "[####-##-##T")) return line;
  take_until(line, ' ');
  if (line.starts_with("stdout F ") || line.starts_with("stderr F ")) line.remove_prefix(9);
  return line;
}

std::string_view search_for_label(std::string_view line) {
  static const Pattern label(
      R"(^\s*(\[\d+,\d+\]|\d{1,5}: |\[(?:rank|default) ?\d{1,5}\]|\[\d{1,5}\]<std(?:err|out)>|\[pod/[^\]]+\])"
      R"(|\([\w.]* ?pid=\d+[^)]*\)|[a-z][\w.-]*[_-]\d+ +\|))");
  constexpr size_t kLongestLabel = 160;
  const auto found = label.groups<1>(without_timestamp(line).substr(0, kLongestLabel));
  if (!found) return {};
  return trim((*found)[0]);
}

}  // namespace

bool begins_with_logger_prefix(std::string_view line) { return !line.empty() && severity_at(line) != 0; }

std::optional<LoggerPrefix> find_logger_prefix(std::string_view line) {
  for (size_t start = line.size(); start-- > 0;) {
    if (const char severity = severity_at(line.substr(start))) return LoggerPrefix{start, severity};
  }
  return std::nullopt;
}

int64_t logged_time(std::string_view prefix) {
  if (!begins_with_logger_prefix(prefix)) {
    const std::optional<LoggerPrefix> logger = find_logger_prefix(prefix);
    if (!logger) return 0;
    prefix.remove_prefix(logger->start);
  }
  const auto number = [&](size_t start, size_t digits) {
    return parse_integer<int64_t>(prefix.substr(start, digits)).value_or(0);
  };
  if (fits(prefix.substr(1), kAbslEpoch)) return number(12, 10) * kMicrosPerSecond + number(23, 6);
  // `clock` is where the hour is.
  const auto time_of = [&](int64_t year, int64_t month, int64_t day, size_t clock) -> int64_t {
    namespace chrono = std::chrono;
    const chrono::year_month_day date{chrono::year(static_cast<int>(year)), chrono::month(static_cast<unsigned>(month)),
                                      chrono::day(static_cast<unsigned>(day))};
    if (!date.ok()) return 0;
    const int64_t days = chrono::sys_days(date).time_since_epoch().count();
    const int64_t seconds = ((days * 24 + number(clock, 2)) * 60 + number(clock + 3, 2)) * 60 + number(clock + 6, 2);
    return seconds * kMicrosPerSecond + (prefix[clock + 8] == '.' ? number(clock + 9, 6) : 0);
  };
  // absl leaves the year out. In a leap year every date exists, and only differences between times are ever shown.
  constexpr int64_t kSomeLeapYear = 1972;
  if (fits(prefix.substr(1), kAbslDay)) return time_of(kSomeLeapYear, number(1, 2), number(3, 2), 6);
  if (!fits(prefix, kDateAndTime)) return 0;
  return time_of(number(0, 4), number(5, 2), number(8, 2), 11);
}

int64_t LoggedClock::time_in(std::string_view prefix) {
  constexpr size_t kMicrosDigits = 6;
  if (!second_text_.empty() && prefix.starts_with(second_text_)) {
    const std::string_view digits = prefix.substr(second_text_.size(), kMicrosDigits);
    const std::optional<uint32_t> micros = parse_integer<uint32_t>(digits);
    if (micros && digits.size() == kMicrosDigits) return second_ + *micros;
  }
  const int64_t time = logged_time(prefix);
  if (time <= 0) return time;
  for (const std::string_view layout : {kDateAndMicros, kAbslEpoch, kAbslDay}) {
    const size_t start = layout == kDateAndMicros ? 0 : 1;  // After the severity.
    if (!fits(prefix.substr(start), layout) || !begins_with_logger_prefix(prefix)) continue;
    second_text_ = prefix.substr(0, start + layout.size() - kMicrosDigits);
    second_ = time - time % kMicrosPerSecond;
  }
  return time;
}

std::optional<LoggedLine> split_logged_line(std::string_view line) {
  const size_t bracket = line.find(']');
  if (bracket == kNotFound || !line.substr(bracket).starts_with("] ")) return std::nullopt;
  std::string_view prefix = line.substr(0, bracket);
  while (!prefix.empty() && is_digit(prefix.back())) prefix.remove_suffix(1);
  if (!prefix.ends_with(".cc:")) return std::nullopt;
  prefix.remove_suffix(1);
  return LoggedLine{prefix, line.substr(bracket + 2)};
}

uint32_t logged_thread(std::string_view before_message) { return LoggedThreads().id_in(before_message); }

uint32_t LoggedThreads::id_in(std::string_view before_message) {
  if (uint64_t text = 0; end_ >= sizeof text && end_ < before_message.size()) {
    std::memcpy(&text, &before_message[end_ + 1 - sizeof text], sizeof text);
    if (std::exchange(last_text_, text) != text) last_id_ = number_ending_at(before_message, end_);
    if (last_id_ != 0) return last_id_;
  }
  if (before_message.ends_with("] ")) before_message.remove_suffix(2);
  // string_view::rfind goes a byte at a time, and the path is long.
  const void* space = before_message.empty() ? nullptr : ::memrchr(before_message.data(), ' ', before_message.size());
  if (space == nullptr) return 0;
  end_ = static_cast<size_t>(static_cast<const char*>(space) - before_message.data());
  return number_ending_at(before_message, end_);
}

std::string_view process_label(std::string_view line) {
  // Nearly every line begins with the logger's date or severity, and must not cost a search.
  const bool begins_with_date = line.size() > 10 && line[4] == '-' && line[10] == ' ' && is_digit(line[0]);
  if (begins_with_date || line.empty() || line[0] == 'I') return {};
  return search_for_label(line);
}

std::string_view without_transport_prefix(std::string_view line) {
  const std::string_view label = process_label(line);
  if (label.empty()) return without_timestamp(line);
  line.remove_prefix(static_cast<size_t>(label.data() - line.data()) + label.size());
  for (const std::string_view rest_of_label : {"<stdout>", "<stderr>", ":", " "}) {
    if (line.starts_with(rest_of_label)) line.remove_prefix(rest_of_label.size());
  }
  return line;
}

}  // namespace mlog

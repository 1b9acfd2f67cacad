#include "formats/failure/text_form.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/failure/size_checks.h"
#include "formats/text/line_prefix.h"

namespace mlog {
namespace {

bool leads_into_mention(std::string_view before) {
  static const Pattern in_same_clause(
      R"((?i)(\b(if|avoids?|avoiding|prevents?|preventing|may|might|could\s(cause|lead|run)|can\s(cause|lead|run)|would)"
      R"(|will|risk|in\scase|unless|without|never|no|zero|so\s(that|we)|to\sfix|(do|does|did)(\snot|n't))\s)"
      R"(|\b(except|raise|import|catch|grep|echo)\s|print\(|^[\s\d>-]*#\s+[a-z]+\s[a-z]+\s))"
      R"(([^:!.]|\.\S){0,60}\.?$)");
  // An option, a test, or a count.
  static const Pattern in_name(R"(((^|\s)--?([A-Za-z][\w:+-]*)?|\btest_[\w\[-]*|(^|[,:]\s)0\s)$)");
  static const Pattern traced_by_shell(R"(^\++\s)");
  return in_same_clause.found_in(before) || in_name.found_in(before) || traced_by_shell.found_in(before);
}

bool counts_none(std::string_view after) {
  static const Pattern none(R"((?i)^[\w-]*(\s(errors|events|count))?"?\s*[:=\s]\s*(0|false|none)\s*($|[,;}]))");
  return none.found_in(after);
}

// As in a list of the errors to retry on. An exception's arguments are printed like that too, but are sentences.
bool is_listed_name(std::string_view before, std::string_view from_words_on) {
  static const Pattern opening(R"((\[|['"],\s*)['"]\w*$)");
  static const Pattern name(R"(^\w+['"])");
  return opening.found_in(before) && name.found_in(from_words_on);
}

}  // namespace

bool TextAllowance::take_dump_rows(int64_t rows, const PastedLines& line) {
  if (is_of_running_job_ && dump_rows_ + rows > kMostDumpRows) return false;
  check_dump_rows(dump_rows_ += rows, line.number());
  return true;
}

void TextAllowance::take_messages(int64_t messages, int64_t line) {
  if (!is_of_running_job_) check_message_count(messages_ += messages, line);
}

void TextAllowance::take_job_line(const PastedLines& line) {
  if (!is_of_running_job_) check_job_lines(job_lines_ += weight_of(line.whole()), line.number());
}

void FormParser::warn(MemoryWarning warning, const PastedLines& line) const {
  errors().deliver();
  warning.process = line.process();
  warning.line = line.number();
  deliver_warning(std::move(warning), sink());
}

int64_t printed_number(std::string_view digits) { return parse_integer<int64_t>(digits).value_or(-1); }

std::optional<Figure> printed_size(std::string_view text) {
  static const Pattern size(R"(^(\d+)(?:\.(\d{0,3}))?\s*(?:([KMGTPE])(?:iB)?|B|bytes)?$)");
  const auto parts = size.groups<3>(text);
  if (!parts) return std::nullopt;
  const auto [whole, fraction, prefix] = *parts;
  if (prefix.empty()) return Figure{printed_number(whole)};
  const double unit = std::pow(1024.0, static_cast<double>(std::string_view("KMGTPE").find(prefix) + 1));
  const double last_digit = unit / std::pow(10.0, static_cast<double>(fraction.size()));
  const double bytes = static_cast<double>(printed_number(std::string(whole).append(fraction))) * last_digit;
  if (bytes < 0 || bytes > static_cast<double>(kMaxBytes)) return Figure{-1};
  return Figure{std::llround(bytes), std::llround(last_digit / 2) + 1};
}

std::optional<std::vector<int64_t>> printed_dimensions(std::string_view text) {
  if (static_cast<size_t>(std::ranges::count(text, ',')) >= kMostPrintedDimensions) return std::nullopt;
  // XLA marks a dimension that is only a bound with "<=".
  static const Pattern not_of_a_number(R"([^\d,])");
  const std::string numbers = not_of_a_number.replace_all(text, "");
  std::vector<int64_t> dimensions;
  for (std::string_view rest = numbers; !rest.empty();) dimensions.push_back(printed_number(take_until(rest, ',')));
  return dimensions;
}

std::string quotation(std::string_view line) {
  constexpr size_t kLongestQuotation = 300;
  static const Pattern prefix(R"(^.*?\.(?:cc|h|py):\d+\]\s|^[\s>#]+)");
  line = without_transport_prefix(line);
  line.remove_prefix(prefix.find(line).value_or("").size());
  return shorten(trim(line), kLongestQuotation);
}

// An error may go on to give advice, so it is the first of its words that count.
bool only_mentions_failure(std::string_view line, const Pattern& words) {
  line = without_transport_prefix(line);
  const std::optional<std::string_view> first = words.find(line);
  // They are wrapped, then.
  if (!first) return leads_into_mention(line);
  const auto start = static_cast<size_t>(first->data() - line.data());
  const std::string_view before = line.substr(0, start);
  return leads_into_mention(before) || is_listed_name(before, line.substr(start)) ||
         counts_none(line.substr(start + first->size()));
}

bool is_of_other_resource(std::string_view line) {
  static const Pattern surely_memory(R"((?i)out.?of.?(\w+\s)?memory|\bOOM|MemoryError)");
  static const Pattern resource(
      R"((?i)no space left|\bdisk\b|open files|quota|rate.?limit|\b429\b|larger than max|too many)");
  static const Pattern allocation(R"((?i)(failed|unable) to allocate\s+\S)");
  static const Pattern memory(R"((?i)memory|bytes|\d\s?[KMGT]i?B|buffer|tensor|array|workspace|scratch)");
  if (surely_memory.found_in(line)) return false;
  return resource.found_in(line) || (allocation.found_in(line) && !memory.found_in(line));
}

}  // namespace mlog

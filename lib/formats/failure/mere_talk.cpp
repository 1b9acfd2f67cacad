#include "formats/failure/mere_talk.h"

#include "formats/text/line_prefix.h"

namespace mlog {
namespace {

bool leads_into_talk(std::string_view before) {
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

// An error may go on to give advice, so it is the first of its words that count.
bool is_only_talk_of_memory(std::string_view line, const Pattern& words) {
  line = without_transport_prefix(line);
  const std::optional<std::string_view> first = words.find(line);
  // They are wrapped, then.
  if (!first) return leads_into_talk(line);
  const auto start = static_cast<size_t>(first->data() - line.data());
  const std::string_view before = line.substr(0, start);
  return leads_into_talk(before) || is_listed_name(before, line.substr(start)) ||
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

#include "render/short_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "base/unicode.h"

namespace mlog {
namespace {

// Where the word begins in which the names first differ.
size_t start_of_difference(const std::set<std::string>& names) {
  const std::string& first = *names.begin();
  const std::string& last = *names.rbegin();
  const auto common = static_cast<size_t>(std::ranges::mismatch(first, last).in1 - first.begin());
  const size_t separator = std::string_view(first).substr(0, common).find_last_of("/ ");
  if (separator == kNotFound) return 0;
  return separator + 1;
}

using NamesByShortForm = std::map<std::string, std::set<std::string>>;

// The usual cut has left out the part in which they differ. So that part goes first.
NamesByShortForm cut_again(const NamesByShortForm& by_short_form, size_t width) {
  NamesByShortForm again;
  for (const auto& [short_form, names] : by_short_form) {
    const size_t start = names.size() > 1 ? start_of_difference(names) : 0;
    for (const std::string& name : names) {
      if (start == 0) {
        again[short_form].insert(name);
      } else {
        again["…" + shorten(name.substr(start), width - 1, width * 2 / 3)].insert(name);
      }
    }
  }
  return again;
}

}  // namespace

void shorten_apart(std::vector<std::string>& names, size_t width) {
  if (std::ranges::none_of(names, [width](const std::string& name) { return display_width(name) > width; })) return;
  NamesByShortForm by_short_form;
  for (const std::string& name : names) by_short_form[shorten(name, width)].insert(name);
  std::map<std::string, std::string> short_forms;
  size_t numbered = 0;
  for (const auto& [short_form, alike] : cut_again(by_short_form, width)) {
    for (const std::string& name : alike) {
      short_forms[name] = short_form;
      if (alike.size() == 1) continue;
      const std::string number = " #" + std::to_string(++numbered);
      short_forms[name] = shorten(name, width - number.size()) + number;
    }
  }
  for (std::string& name : names) name = short_forms[name];
}

}  // namespace mlog

#pragma once

#include <optional>
#include <string_view>

namespace mlog {

// A file that no reader takes.
struct ForeignFormat {
  std::string_view what;
  std::string_view advice;
};

// From the first bytes of a file in which no record was found. Nothing for ordinary text.
std::optional<ForeignFormat> recognise_foreign_format(std::string_view head);

}  // namespace mlog

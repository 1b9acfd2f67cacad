// The exceptions that end a command. main() turns each into a message and an exit status.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <system_error>
#include <utility>

namespace mlog {

// A problem that the user can mend. The message names the cause and the next step.
class Error : public std::runtime_error {
 public:
  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

// An Error from a reader, which does not know the name of its input.
class FormatError : public Error {
 public:
  using Error::Error;
};

// The input is past one of the limits that docs/formats.md lists.
class LimitError : public FormatError {
 public:
  using FormatError::FormatError;
};

// Whoever read our output has stopped, as `head` does. That is no fault.
class PipeClosed : public std::exception {};

inline std::string describe_errno(int code) { return std::generic_category().message(code); }

}  // namespace mlog

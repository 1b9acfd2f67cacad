#include "capture/secrets.h"

#include <fmt/format.h>

#include "base/pattern.h"
#include "base/unicode.h"

namespace mlog {
namespace {

// The telling word ends the name or one of its parts, so `--tokenizer` and `--keypoints` are no secrets.
constexpr std::string_view kSecretName =
    R"((?i:[\w.-]*(?:token|key|secrets?|pass(?:word|wd|phrase)?|pwd|credentials?|auth(?:orization)?|signature|[_-]pat))"
    R"((?:\d*|[_.-][\w.-]*)))";
// As a shell or JSON would read it.
constexpr std::string_view kValue = R"((?:"(?:[^"\\]|\\.)*"?|'[^']*'?|\\.|[^\s"'\\;&|])+)";

std::string hide_within(const std::string& word) {
  static const Pattern whole_word(fmt::format(R"((?s)^(\+*{}=).+)", kSecretName));
  static const Pattern header(R"((?i)\b(bearer|basic|authorization: *token) +[^\s"']+)");
  static const Pattern assignment(fmt::format(R"(({}\\?["']? *[=:] *){})", kSecretName, kValue));
  static const Pattern option(fmt::format(R"(((?:^|[\s"'])-{}(?:\s|\\\n)+){})", kSecretName, kValue));
  static const Pattern password_in_url(R"((://[^\s:/@]*:)[^\s]+@)");
  static const Pattern token_in_url(R"((https?://)[^\s:/@]+@)");
  // A script that begins with an assignment loses its rest too. That is the safe side: a password may have spaces.
  std::string text = whole_word.replace_all(word, R"(\1***)");
  text = password_in_url.replace_all(text, R"(\1***@)");
  text = token_in_url.replace_all(text, R"(\1***@)");
  text = header.replace_all(text, R"(\1 ***)");
  text = assignment.replace_all(text, R"(\1***)");
  return option.replace_all(text, R"(\1***)");
}

}  // namespace

std::vector<std::string> without_secrets(std::vector<std::string> command) {
  static const Pattern secret_option(fmt::format("^-{}$", kSecretName));
  bool follows_secret_option = false;
  for (std::string& word : command) {
    const bool is_its_value = follows_secret_option && !word.starts_with("--");
    follows_secret_option = secret_option.found_in(word);
    word = is_its_value ? "***" : hide_within(valid_utf8(word));
  }
  return command;
}

}  // namespace mlog

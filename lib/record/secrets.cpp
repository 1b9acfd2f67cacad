#include "record/secrets.h"

#include <fmt/format.h>

#include <utility>

#include "base/pattern.h"
#include "base/text.h"

namespace mlog {
namespace {

// The telling word ends the name or one of its parts, so `--tokenizer` and `--keypoints` are no secrets.
constexpr std::string_view kSecretName =
    R"((?:(?i:[\w.-]*(?:token|key|secret|pass(?:word|wd|phrase|code)?|pwd?|credential|auth(?:orization)?|signature)))"
    R"(|[\w.-]*[_-](?i:pat|sig)|\bsig)[sS]?(?:\d*|[A-Z_.-][\w.-]*))";
// As a shell or JSON would read it.
constexpr std::string_view kValue = R"((?:\[[^\]]*\]|"(?:[^"\\]|\\.)*"?|'[^']*'?|\\.|[^\s"'\\;&|])+)";

std::string hide_within(const std::string& word, bool is_script) {
  static const Pattern whole_word(fmt::format(R"((?s)^(\+*{}=).+)", kSecretName));
  static const Pattern header(R"((?i)\b(bearer|basic|authorization: *token) +[^\s"']+)");
  static const Pattern assignment(fmt::format(R"(({}\\?["']?\]? *[=:] *){})", kSecretName, kValue));
  static const Pattern option(fmt::format(R"(((?:^|[\s"'])-{}(?:["'],)?(?:\s|\\\n)+){})", kSecretName, kValue));
  static const Pattern password_in_url(R"((://[^\s:/]*:)[^\s]+@)");
  static const Pattern token_in_url(R"((https?://)[^\s:/@]+@)");
  // A value may have spaces, unless a shell is still to read the word.
  std::string text = is_script ? word : whole_word.replace_all(word, R"(\1***)");
  text = password_in_url.replace_all(text, R"(\1***@)");
  text = token_in_url.replace_all(text, R"(\1***@)");
  text = header.replace_all(text, R"(\1 ***)");
  text = assignment.replace_all(text, R"(\1***)");
  return option.replace_all(text, R"(\1***)");
}

}  // namespace

std::vector<std::string> without_secrets(std::vector<std::string> command) {
  static const Pattern secret_option(fmt::format("^-{}$", kSecretName));
  static const Pattern script_option("^-[a-z]*c$");
  bool follows_secret_option = false;
  bool follows_script_option = false;
  for (std::string& word : command) {
    const bool is_its_value = follows_secret_option && !word.starts_with("--");
    follows_secret_option = secret_option.found_in(word);
    const bool is_script = std::exchange(follows_script_option, script_option.found_in(word));
    word = is_its_value ? "***" : hide_within(valid_utf8(word), is_script);
  }
  return command;
}

}  // namespace mlog

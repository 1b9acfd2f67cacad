#include "console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "render/terminal.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool is_capable_terminal(int descriptor) { return ::isatty(descriptor) != 0 && environment("TERM") != "dumb"; }

// In a file or a CI log, a message stays on one line for grep.
void print_line(const std::string& line) {
  write_fully(STDERR_FILENO,
              (::isatty(STDERR_FILENO) != 0 ? wrap(line, screen_of(STDERR_FILENO).width, "  ") : line) + "\n");
}

}  // namespace

Screen screen_of(int descriptor) {
  constexpr size_t kNarrowest = 40;
  Screen screen;
  winsize size{};
  if (::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) screen.width = size.ws_col;
  screen.width = std::max<size_t>(kNarrowest, parse_integer<uint16_t>(environment("COLUMNS")).value_or(screen.width));
  screen.colour = is_capable_terminal(descriptor) && environment("NO_COLOR").empty();
  return screen;
}

void tell_user(std::string_view message) { print_line("memlog: " + printable(message)); }

void print_warnings(const std::vector<FileWarning>& warnings, bool with_notes) {
  for (const std::string& line : warning_lines(warnings)) {
    if (with_notes || !line.starts_with("note")) print_line(line);
  }
}

void print_warnings(const Warnings& warnings) {
  Document document;
  document.warn(warnings);
  print_warnings(document.warnings, false);
}

void refuse_terminal(const std::string& path) {
  if (path == "-" && ::isatty(STDOUT_FILENO) != 0)
    throw Error("this output is not for a terminal. Give -o FILE, or redirect it.");
}

ProgressBar::ProgressBar(bool wanted)
    : enabled_(wanted && is_capable_terminal(STDERR_FILENO)), next_draw_(std::chrono::steady_clock::now() + 400ms) {}

ProgressBar::~ProgressBar() {
  if (drawn_) write_fully(STDERR_FILENO, "\r\x1b[K");
}

void ProgressBar::update(Bytes done, std::optional<Bytes> total) {
  constexpr Bytes kCells = 24;
  const auto now = std::chrono::steady_clock::now();
  if (!enabled_ || now < next_draw_) return;
  next_draw_ = now + 100ms;
  drawn_ = true;
  std::string line = "reading: " + format_size(done);
  if (total && *total > 0) {
    const auto filled = static_cast<size_t>(done * kCells / *total);
    line =
        fmt::format("[{:{}}] {:3}% of {}", std::string(filled, '='), kCells, done * 100 / *total, format_size(*total));
  }
  write_fully(STDERR_FILENO, "\r" + line + "\x1b[K");
}

}  // namespace mlog

#include "console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>

#include "answer/warning_words.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "io/file_descriptor.h"
#include "render/terminal.h"

namespace mlog {
namespace {

// A read that ends sooner needs no bar.
constexpr std::chrono::milliseconds kFirstDrawAfter{400};
constexpr std::chrono::milliseconds kRedrawAfter{100};

// In a file or a CI log, a message stays on one line for grep.
void print_line(std::string line) {
  if (::isatty(STDERR_FILENO) != 0) line = wrap(line, screen_of(STDERR_FILENO).width, "  ");
  write_fully(STDERR_FILENO, line + "\n");
}

class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (drawn_) write_fully(STDERR_FILENO, "\r\x1b[K");
  }

  void update(Bytes done, std::optional<Bytes> total) {
    constexpr Bytes kCells = 24;
    const auto now = std::chrono::steady_clock::now();
    if (now < next_draw_) return;
    next_draw_ = now + kRedrawAfter;
    drawn_ = true;
    std::string line = "reading: " + format_size(done);
    if (total && *total > 0) {
      const auto filled = static_cast<size_t>(done * kCells / *total);
      line = fmt::format("[{:{}}] {:3}% of {}", std::string(filled, '='), kCells, done * 100 / *total,
                         format_size(*total));
    }
    write_fully(STDERR_FILENO, "\r" + line + "\x1b[K");
  }

 private:
  bool drawn_ = false;
  std::chrono::steady_clock::time_point next_draw_ = std::chrono::steady_clock::now() + kFirstDrawAfter;
};

}  // namespace

bool is_capable_terminal(int descriptor) { return ::isatty(descriptor) != 0 && environment_variable("TERM") != "dumb"; }

Screen screen_of(int descriptor) {
  constexpr size_t kNarrowest = 40;
  Screen screen;
  winsize size{};
  if (::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) screen.width = size.ws_col;
  screen.width =
      std::max<size_t>(kNarrowest, parse_integer<uint16_t>(environment_variable("COLUMNS")).value_or(screen.width));
  screen.colour = is_capable_terminal(descriptor) && environment_variable("NO_COLOR").empty();
  return screen;
}

void tell_user(std::string_view message) { print_line("memlog: " + printable(message)); }

void print_serious_warnings(const Warnings& warnings) {
  for (const std::string& line : serious_warning_lines(warnings)) print_line(line);
}

void print_notes(const Warnings& warnings) {
  if (const std::optional<std::string> line = notes_line(warnings)) print_line(*line);
}

void refuse_terminal(const std::string& path) {
  if (path == "-" && ::isatty(STDOUT_FILENO) != 0)
    throw Error("this output is not for a terminal. Give -o FILE, or redirect it.");
}

Input::Progress begin_progress_bar() {
  if (!is_capable_terminal(STDERR_FILENO)) return {};
  return std::bind_front(&ProgressBar::update, std::make_shared<ProgressBar>());
}

}  // namespace mlog

#include "full_screen.h"

// Its macros have names such as `erase` and `move`.
#define NCURSES_NOMACROS
#include <curses.h>
#include <pthread.h>
#include <termcap.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdlib>
#include <string>
#include <string_view>

#include "base/system.h"
#include "base/text.h"
#include "base/variant.h"
#include "console.h"

namespace mlog {
namespace {

constexpr std::array kHeldSignals{SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP};

void handle_each(const sigset_t& signals, void (*handler)(int)) {
  for (const int signal : kHeldSignals) {
    if (::sigismember(&signals, signal) == 1) static_cast<void>(std::signal(signal, handler));
  }
}

bool is_pending(int signal) {
  sigset_t pending{};
  return ::sigpending(&pending) == 0 && ::sigismember(&pending, signal) == 1;
}

// Standard input may be the log.
FILE* open_keyboard() {
  FILE* keys = std::fopen("/dev/tty", "re");
  if (keys == nullptr && ::isatty(STDIN_FILENO) != 0) keys = ::fdopen(::dup(STDIN_FILENO), "r");
  return keys != nullptr ? keys : std::fopen("/dev/null", "re");
}

// memlog prints UTF-8 in any locale, but ncurses does so only in such a one. The user's own is not tried: for another
// encoding glibc loads code from the system, which the static program cannot count on.
bool use_utf8_locale() {
  return std::ranges::any_of(std::array{"C.UTF-8", "en_US.UTF-8"},
                             [](const char* name) { return std::setlocale(LC_CTYPE, name) != nullptr; });
}

// For a system that has neither.
std::string in_ascii(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const auto is_tail = [](char c) { return (c & 0xC0) == 0x80; };
    const std::string_view character(text.begin(), std::find_if_not(text.begin() + 1, text.end(), is_tail));
    text.remove_prefix(character.size());
    if (character.size() == 1) {
      plain += character;
    } else if (contains("▁▂▃▄", character)) {
      plain += '_';
    } else if (contains("▅▆▇█", character)) {
      plain += '#';
    } else {
      plain.append(display_width(character), contains("│┤", character) ? '|' : '?');
    }
  }
  return plain;
}

// Each colour's pair has that colour's number.
attr_t attributes_of(Tone tone) {
  const auto colour = [](int number) { return static_cast<attr_t>(COLOR_PAIR(number)); };
  switch (tone) {
    case Tone::kPlain:
    case Tone::kPicture:
      return A_NORMAL;
    case Tone::kTitle:
      return A_BOLD;
    case Tone::kGood:
      return colour(COLOR_GREEN);
    case Tone::kBad:
      return colour(COLOR_RED) | A_BOLD;
    case Tone::kDoubt:
      return colour(COLOR_YELLOW);
    case Tone::kCommand:
      return colour(COLOR_CYAN);
  }
  unreachable();
}

// A terminal without a second screen would keep what was drawn.
void leave_screen() {
  ::werase(stdscr);
  ::wrefresh(stdscr);
  ::endwin();
}

}  // namespace

bool FullScreen::is_possible() {
  const pid_t foreground = ::tcgetpgrp(STDOUT_FILENO);
  if (!is_capable_terminal(STDOUT_FILENO) || (foreground > 0 && foreground != ::getpgrp())) return false;
  // It must be able to move the cursor.
  const std::string type(environment_variable("TERM"));
  return !type.empty() && ::tgetent(nullptr, type.c_str()) == 1 && ::tgetstr("cm", nullptr) != nullptr;
}

std::unique_ptr<FullScreen> FullScreen::open() {
  std::unique_ptr<FullScreen> opened(new FullScreen());
  if (!opened->begin()) return nullptr;
  return opened;
}

FullScreen::FullScreen() : keys_(open_keyboard(), std::fclose) {
  ::sigemptyset(&held_);
  for (const int signal : kHeldSignals) {
    // Under nohup, one that is ignored stays so.
    struct sigaction action {};
    if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_DFL) ::sigaddset(&held_, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &held_, &usual_mask_);
}

bool FullScreen::begin() {
  if (!keys_) return false;
  has_utf8_ = use_utf8_locale();
  // ncurses would take these for the window's size, whatever became of that.
  ::unsetenv("COLUMNS");
  ::unsetenv("LINES");
  // It takes over only the signals that have no handler, and would then drop a Ctrl-Z that is held back.
  handle_each(held_, [](int /*signal*/) {});
  screen_ = ::newterm(nullptr, stdout, keys_.get());
  handle_each(held_, SIG_DFL);
  if (screen_ == nullptr) return false;
  ::cbreak();
  ::noecho();
  ::nodelay(stdscr, true);
  ::typeahead(-1);
  ::curs_set(0);
  has_styles_ = screen_of(STDOUT_FILENO).colour;
  if (has_styles_ && ::has_colors() && ::start_color() == OK && ::use_default_colors() == OK) {
    for (const short colour : std::array<short, 4>{COLOR_RED, COLOR_GREEN, COLOR_YELLOW, COLOR_CYAN})
      ::init_pair(colour, colour, -1);
  }
  return true;
}

FullScreen::~FullScreen() {
  if (screen_ != nullptr) {
    leave_screen();
    static_cast<void>(std::signal(SIGWINCH, SIG_DFL));
    ::delscreen(screen_);
  }
  ::pthread_sigmask(SIG_SETMASK, &usual_mask_, nullptr);
}

void FullScreen::suspend() {
  leave_screen();
  ::pthread_sigmask(SIG_SETMASK, &usual_mask_, nullptr);  // It stops here.
  ::tcdrain(STDOUT_FILENO);                               // After `bg` it stops again, until `fg`.
  ::pthread_sigmask(SIG_BLOCK, &held_, nullptr);
  ::def_shell_mode();
  ::wrefresh(stdscr);
}

FullScreen::Event FullScreen::poll() {
  constexpr int kControlL = '\f';
  if (std::ranges::any_of(kHeldSignals, [](int signal) { return signal != SIGTSTP && is_pending(signal); }))
    return Event::kQuit;
  Event event = Event::kNone;
  if (is_pending(SIGTSTP)) {
    suspend();
    event = Event::kRedraw;
  }
  for (int key = ::wgetch(stdscr); key != ERR; key = ::wgetch(stdscr)) {
    if (key == 'q' || key == 'Q') return Event::kQuit;
    if (key == KEY_RESIZE || key == kControlL) event = Event::kRedraw;
  }
  if (event == Event::kRedraw) ::clearok(stdscr, true);
  return event;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static): ncurses keeps the open screen in a global.
WindowSize FullScreen::size() const {
  return {static_cast<size_t>(::getmaxx(stdscr)), static_cast<size_t>(::getmaxy(stdscr))};
}

void FullScreen::draw(std::span<const Paragraph> lines) const {
  ::werase(stdscr);
  int row = 0;
  for (const Paragraph& line : lines) {
    ::wattrset(stdscr, static_cast<int>(has_styles_ ? attributes_of(line.tone) : A_NORMAL));
    ::mvwaddstr(stdscr, row++, 0, (has_utf8_ ? line.text : in_ascii(line.text)).c_str());
  }
  ::wrefresh(stdscr);
}

}  // namespace mlog

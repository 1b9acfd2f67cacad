// The whole terminal, through ncurses. However the program ends or stops, the terminal is first put back as it was.
//
// ncurses is not safe inside a signal handler. So the signals that end or stop a program are held back while this
// lives, and let through once the screen has been left, where they do just what they would have done.
#pragma once

#include <csignal>
#include <cstdio>
#include <memory>
#include <span>

#include "render/document.h"
#include "watch/watch.h"

struct screen;

namespace mlog {

class FullScreen {
 public:
  enum class Event : uint8_t { kNone, kRedraw, kQuit };

  // Whether standard output is a terminal of a known kind, and this program is in its foreground.
  static bool is_possible();
  // Null if ncurses cannot have it after all.
  static std::unique_ptr<FullScreen> open();
  FullScreen(const FullScreen&) = delete;
  FullScreen& operator=(const FullScreen&) = delete;
  ~FullScreen();

  // Attends to keys and signals, without waiting. To be called several times a second.
  Event poll();
  WindowSize size() const;
  // The lines must be printable, and fit.
  void draw(std::span<const Paragraph> lines) const;

 private:
  FullScreen();
  bool begin();
  void suspend();

  std::unique_ptr<FILE, int (*)(FILE*)> keys_;
  sigset_t held_{};
  sigset_t usual_mask_{};
  ::screen* screen_ = nullptr;
  bool has_utf8_ = false;
  bool has_styles_ = false;
};

}  // namespace mlog

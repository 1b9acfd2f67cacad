// `memlog watch`: its options, and whether an update goes to the screen or into a line.

#include "watch/watch.h"

#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <exception>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/error.h"
#include "commands/commands.h"
#include "console.h"
#include "full_screen.h"
#include "io/growing_file.h"
#include "io/output.h"
#include "render/terminal.h"
#include "session/follow.h"
#include "shared_options.h"

namespace mlog {
namespace {

class UserQuit : public std::exception {};

// A quiet job gives nothing to write, and `memlog watch | head -1` would not end.
void notice_closed_pipe() {
  pollfd output{STDOUT_FILENO, 0, 0};
  if (::poll(&output, 1, 0) > 0 && (output.revents & POLLERR) != 0) throw PipeClosed();
}

class WatchDisplay final : public FollowListener {
 public:
  WatchDisplay(std::string name, bool json)
      : name_(std::move(name)), json_(json), wants_screen_(!json && FullScreen::is_possible()) {}

  void on_tick(Activity activity) override {
    const bool is_news = std::exchange(activity_, activity) != activity && !has_update_;
    if (!has_screen()) {
      const bool may_be_long = activity == Activity::kAwaitsFile || activity == Activity::kAwaitsNextJob;
      if (is_news && may_be_long) tell_user(describe_activity(activity, name_));
      return notice_closed_pipe();
    }
    if (is_news) view_ = waiting_view(activity, name_);
    const FullScreen::Event event = screen_->poll();
    if (event == FullScreen::Event::kQuit) throw UserQuit();
    if (is_news || event == FullScreen::Event::kRedraw) draw();
  }

  void on_update(const Update& update) override {
    has_update_ = true;
    if (!has_screen()) return print_update(update);
    view_ = watch_view(update);
    draw();
  }

  void finish(const Update& last) {
    screen_.reset();
    if (wants_screen_) {
      const Screen terminal = screen_of(STDOUT_FILENO);
      write_file("-", [&](Output& output) { write_terminal(watch_page(last, terminal.width), terminal, output); });
    } else {
      print_update(last);
    }
    const Warnings warnings = watch_warnings(last);
    print_serious_warnings(warnings);
    if (!json_) print_notes(warnings);
  }

 private:
  // It is opened late, since a finished file needs none.
  bool has_screen() {
    if (wants_screen_ && !screen_) screen_ = FullScreen::open();
    wants_screen_ = screen_ != nullptr;
    return wants_screen_;
  }

  void draw() const { screen_->draw(lay_out(view_, screen_->size())); }

  void print_update(const Update& update) {
    std::string line = json_ ? watch_json(update) : watch_line(update);
    if (line == last_line_) return;
    write_file("-", [&](Output& output) { output << line << "\n"; });
    last_line_ = std::move(line);
  }

  std::string name_;
  bool json_;
  bool wants_screen_;
  std::unique_ptr<FullScreen> screen_;
  WatchView view_;
  std::optional<Activity> activity_;
  bool has_update_ = false;
  std::string last_line_;
};

class WatchCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"watch",
            "[FILE]",
            "follow a job while it runs",
            "Follows a recording or a text log while it is written, and waits for one that is not there yet. A "
            "terminal shows memory by step, the peak, the leak, and the step at which memory will be full; q quits. "
            "Anything else gets a line for each update. It ends when the log does, with the figures of `summary`.",
            {{"Beside `memlog record`, in another terminal", "memlog watch"},
             {"A job's own log", "memlog watch train.log --step-marker '^step (\\d+)'"},
             {"Wait until a leak shows", R"(memlog watch --json | grep -m 1 '"verdict": "growing"')"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    options.number("--interval", interval_, 1, "Update at most once in N seconds (default: 1)");
    options.number("--idle", idle_, 0,
                   "A file with no writer in sight has ended once it has not grown for N seconds (default: 5)");
    options.flag("--json", json_, "Print an object on a line for each update, also on a terminal");
    log_.declare_without_threads(options);
  }

  int run() override {
    refuse_typed_input(path_);
    FollowOptions options{path_.value_or(std::string(has_piped_input() ? "-" : kDefaultRecording)), log_.options()};
    if (interval_) options.interval = std::chrono::seconds(*interval_);
    if (idle_) options.idle = std::chrono::seconds(*idle_);
    try {
      WatchDisplay display(GrowingFile::name_of(options.path),
                           json_ || FormatOptions{}.format() == OutputFormat::kJson);
      display.finish(follow_log(options, display));
    } catch (const UserQuit&) {
      // If that was by a signal, it has ended the program by now.
    }
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  std::optional<size_t> interval_;
  std::optional<size_t> idle_;
  bool json_ = false;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_watch_command() { return std::make_unique<WatchCommand>(); }

}  // namespace mlog

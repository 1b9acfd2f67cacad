#include "timeline/timeline.h"

#include <unistd.h>

#include "commands/commands.h"
#include "console.h"
#include "shared_options.h"

namespace mlog {
namespace {

class TimelineCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"timeline",
            "[FILE]",
            "every allocation and free, with the running total",
            "Streams the events in order, without holding them in memory. The running total is the allocator's, "
            "whatever the filters leave out.",
            {{"The large buffers of one step", "memlog timeline run.pb --step 10 --min-bytes 1MiB"},
             {"Everything, for a spreadsheet", "memlog timeline run.pb --format csv > events.csv"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    declare_min_bytes(options, min_bytes_);
    declare_filters(options, filters_);
    options.number("--top", top_, 0, "Only the first N rows; 0 for all");
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    const LogPtr log = log_.open(path_);
    const SessionPtr session = Session::open(log, {.filters = filters_, .needs_peaks = false, .reads_again = true});
    // The rows would run into the progress bar.
    if (::isatty(STDOUT_FILENO) != 0) log->begin_progress = {};
    Output output("-");
    write_timeline(*session, {min_bytes_.value_or(0), top_.value_or(0)}, format_.format(), screen_of(STDOUT_FILENO),
                   output);
    output.commit();
    print_serious_warnings(session->run().warnings);
    if (!session->run().steps.folded.empty() && !session->selection().limits_steps())
      tell_user("the recording is folded, so this leaves out the steps that have only their totals.");
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  std::optional<Bytes> min_bytes_;
  Filters filters_;
  std::optional<size_t> top_;
  FormatOptions format_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_timeline_command() { return std::make_unique<TimelineCommand>(); }

}  // namespace mlog

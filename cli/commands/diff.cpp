#include "diff/diff.h"

#include <array>

#include "base/error.h"
#include "base/system.h"
#include "commands/commands.h"
#include "shared_options.h"

namespace mlog {
namespace {

class DiffCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"diff",
            "BEFORE [AFTER]",
            "what changed between two runs, or two steps",
            "Compares the peaks by allocator, phase, role, layer and kernel, largest change first. It marks "
            "kernels that are new or gone, changed shapes, and leaks that appeared or were fixed.",
            {{"What did this change cost?", "memlog diff main.pb branch.pb"},
             {"What is live at step 200 that was not at step 10?", "memlog diff run.pb --step 10 --against 200"}}};
  }

  void declare(Options& options) override {
    options.text("BEFORE", "", paths_[0], "The earlier log; - for standard input");
    options.text("AFTER", "", paths_[1], "The later log; leave it out to compare two steps of BEFORE");
    declare_filters(options, filters_);
    options.text("--against", "STEP", against_, "The step to compare --step with");
    declare_rows(options, rows_);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    if (against_ && !filters_.step) refuse_operands();
    if (!against_ && !paths_[1]) refuse_operands();
    const bool same_run = !paths_[1];
    std::array<DiffSide, 2> sides{{{.part = filters_.of_time()}, {.part = filters_.of_time()}}};
    if (against_) sides[1].part.step = against_;
    if (same_run) {
      replay_one_log(sides);
    } else {
      replay_two_logs(sides);
    }
    format_.print(diff_answer(sides[0], sides[1], same_run, filters_.allocator, rows_));
    return kExitOk;
  }

 private:
  [[noreturn]] static void refuse_operands() {
    throw Error("give two logs, or one with --step and --against. See `memlog diff --help`.");
  }

  // --step says only where the peaks are sought: the leaks are those of the whole run.
  SessionPtr open_whole_run(const LogPtr& log) const {
    return Session::open(log, {.filters = {.kernel = filters_.kernel}, .reads_again = filters_.limit_time()});
  }

  void replay_one_log(std::array<DiffSide, 2>& sides) const {
    const SessionPtr whole = open_whole_run(log_.open(paths_[0]));
    for (DiffSide& side : sides) side.session = whole->with_peaks_in(side.part);
  }

  void replay_two_logs(std::array<DiffSide, 2>& sides) const {
    const auto paths = paths_or_stdin({paths_[0].value_or("-"), paths_[1].value_or("-")});
    in_parallel(sides.size(), log_.thread_count(), [&](size_t i) {
      DiffSide& side = sides.at(i);
      side.session = open_whole_run(log_.open(paths[i], sides.size()));
      if (side.part.limit_time()) side.session = side.session->with_peaks_in(side.part);
    });
  }

  std::array<std::optional<std::string>, 2> paths_;
  Filters filters_;
  std::optional<std::string> against_;
  RowOptions rows_;
  FormatOptions format_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace mlog

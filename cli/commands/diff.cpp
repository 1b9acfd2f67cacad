#include <array>

#include "base/error.h"
#include "base/threads.h"
#include "commands/commands.h"
#include "passes.h"
#include "view/diff_view.h"

namespace mlog {
namespace {

class DiffCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"diff",
            "BEFORE [AFTER]",
            "what changed between two runs, or two steps",
            "Compares the peaks by allocator, and each kernel's bytes at the peak, largest change first. It marks "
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
    if (against_ ? !filters_.step : !paths_[1])
      throw Error("give two logs, or one with --step and --against. See `memlog diff --help`.");
    const std::array<Filters, 2> steps{{{filters_.step}, {against_ ? against_ : filters_.step}}};
    const bool same_run = !paths_[1];
    std::array<Subject, 2> sides;
    if (same_run) {
      LogFile log(paths_[0], log_);
      log.allow_rereading();
      const Subject whole = log.replay();
      for (size_t i = 0; i < 2; ++i)
        sides.at(i) = log.replay_again(whole, {.peak_window = Selection(whole.run, steps.at(i)).window()});
    } else {
      const auto paths = paths_or_stdin({paths_[0].value_or("-"), paths_[1].value_or("-")});
      in_parallel(2, log_.thread_count(), [&](size_t i) {
        LogFile log(paths[i], log_);
        log.share_machine_with(2);
        sides.at(i) = replay_for_steps(log, steps.at(i));
      });
    }
    const auto label = [&](size_t i) {
      const std::optional<std::string>& step = steps.at(i).step;
      if (!step) return sides.at(i).name;
      return "step " + *step + (same_run ? "" : " of " + sides.at(i).name);
    };
    Document document =
        diff_document(compare(sides[0].run, sides[1].run, filters_, same_run), label(0), label(1), rows_);
    document.warn(sides[0].run.warnings, same_run ? "" : sides[0].name);
    if (!same_run) document.warn(sides[1].run.warnings, sides[1].name);
    format_.print(document);
    return kExitOk;
  }

 private:
  std::array<std::optional<std::string>, 2> paths_;
  Filters filters_;
  std::optional<std::string> against_;
  RowOptions rows_;
  FormatOptions format_;
  LogOptions log_;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace mlog

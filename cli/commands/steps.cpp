#include "steps/steps.h"

#include "commands/commands.h"
#include "shared_options.h"

namespace mlog {
namespace {

class StepsCommand final : public QueryCommand {
 public:
  CommandInfo info() const override {
    return {
        "steps",
        "[FILE]",
        "the peak of each step",
        "Lists each step with the memory it began with, its peak, what it allocated, and what of that is a leak "
        "candidate. --kernel limits the last two. Steps are the training loop's iterations, or in a log "
        "that `record` did not make, the calls of its function.",
        {{"The five highest steps", "memlog steps run.pb --top 5"},
         {"What each step begins with, for a script", "memlog steps train.log.gz --json | jq '[.steps[].start_bytes]'"},
         {"See why these calls were taken for steps", "memlog steps run.pb --calls"}}};
  }

  int run() override {
    const LogPtr log = log_.open(path_);
    log->options.steps.keep_all_calls = calls_;
    format_.print(steps_answer(*Session::open(log, {.filters = filters_, .needs_peaks = false}), rows_, calls_));
    return kExitOk;
  }

 private:
  void declare_own(Options& options) override {
    options.flag("--calls", calls_, "List every call, with the input pipeline's and the helpers");
  }

  bool calls_ = false;
};

}  // namespace

std::unique_ptr<Command> make_steps_command() { return std::make_unique<StepsCommand>(); }

}  // namespace mlog

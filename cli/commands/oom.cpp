#include "commands/commands.h"
#include "failure_options.h"
#include "oom/words.h"
#include "passes.h"

namespace mlog {
namespace {

class OomCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"oom",
            "[FILE]",
            "why an allocation failed",
            "Reads what a job printed when it ran out of memory: TensorFlow's or JAX's error, the allocator's dump, a "
            "TPU's or the driver's message, or a kill by the kernel or Slurm. It names each failure's cause, with the "
            "evidence and what to do. It needs no set-up, and a paste or a notebook will do. With a recording it also "
            "names the leak or the layers that held the memory.",
            {{"Explain a crash", "memlog oom crash.log"},
             {"A binary dump has no request or limit",
              "memlog oom dump_GPU_0_bfc.1700000000 --request 4MiB --limit 16GiB"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    options.size("--request", given_.request, "The size that was asked for, if the input lacks it");
    options.size("--limit", given_.limit, "The allocator's limit, if the input lacks it");
    failures_.declare(options, "Only the Nth failure in the log");
    declare_rows(options, rows_);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    LogFile file(path_, log_);
    const ReplayedLog log = replay_failed_process(file, Needs::kAnyLog);
    const std::vector<Diagnosis> failures = failures_.select(log, given_);
    format_.print(oom_answer(log, failures, rows_));
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  GivenFigures given_;
  FailureOptions failures_;
  RowOptions rows_;
  FormatOptions format_;
  LogOptions log_;
};

}  // namespace

std::unique_ptr<Command> make_oom_command() { return std::make_unique<OomCommand>(); }

}  // namespace mlog

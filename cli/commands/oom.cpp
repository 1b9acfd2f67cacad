#include "commands/commands.h"
#include "oom/words.h"
#include "shared_options.h"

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
    options.size("--request", choice_.given.request, "The size that was asked for, if the input lacks it");
    options.size("--limit", choice_.given.limit, "The allocator's limit, if the input lacks it");
    declare_failure_choice(options, choice_, "Only the Nth failure in the log");
    declare_rows(options, rows_);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    const SessionPtr session = open_failed_process();
    format_.print(oom_answer(*session, choose_failures(*session, choice_), rows_));
    return kExitOk;
  }

 private:
  // The first process of a recording in which an allocation failed; else the first.
  SessionPtr open_failed_process() const {
    std::vector<SessionPtr> sessions = Session::open_each_process(log_.open(path_), {.needs = Needs::kAnyLog});
    for (SessionPtr& session : sessions) {
      if (session->run().process_count == 1 || failures_of(*session).empty()) continue;
      session->name_by_title();
      return std::move(session);
    }
    return std::move(sessions.front());
  }

  std::optional<std::string> path_;
  FailureChoice choice_;
  RowOptions rows_;
  FormatOptions format_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_oom_command() { return std::make_unique<OomCommand>(); }

}  // namespace mlog

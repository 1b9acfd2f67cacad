#include <csignal>

#include "capture/child_process.h"
#include "capture/recorder.h"
#include "commands/commands.h"
#include "console.h"
#include "replay/steps/step_limit.h"
#include "shared_options.h"
#include "view/record_words.h"

namespace mlog {
namespace {

class RemarksOnTerminal final : public RecordingListener {
 public:
  explicit RemarksOnTerminal(const RecordingOptions& job) : job_(job) {}

  void on_write_error(const Error& error) override { tell_user(describe_write_error(error)); }
  void on_no_xla_dumps(const Error& error) override {
    tell_user(std::string(error.what()) + " XLA's temporaries will not be broken down.");
  }
  void on_hook_failure(const fact::HookFailure& failure) override {
    tell_user(describe_hook_failure(failure.hook, failure.error) + ". The job goes on as usual.");
  }
  void on_missing_trace() override { tell_user(describe_missing_trace(job_, true)); }
  void on_waiting_for(std::span<const pid_t> workers) override { tell_user(describe_wait(workers)); }

 private:
  const RecordingOptions& job_;
};

// A shell ends its own loop only if its command died of the signal, whatever the exit status.
void end_as_interrupted() {
  static_cast<void>(std::signal(SIGINT, SIG_DFL));
  static_cast<void>(std::raise(SIGINT));
}

class RecordCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {
        "record",
        "-o FILE -- COMMAND...",
        "run a job and record its memory log",
        "Switches on TensorFlow's memory records and the allocator's trace, runs the command, and writes them to a "
        "file as they come. An agent in the job's Python adds its steps, lines, variables and RSS. All other output "
        "reaches the terminal as usual. The exit status is the command's. If either is killed, the file is usable "
        "up to the last second.",
        {{"On a GPU", "memlog record -o run.pb -- python train.py"},
         {"On a CPU, where XLA and scratch memory show only with the BFC allocator",
          "memlog record -o run.pb.zst --cpu-bfc -- python train.py"},
         {"Only the start of a long job", "memlog record -o run.pb --stop-after 50 -- python train.py"}}};
  }

  void declare(Options& options) override {
    options.texts("COMMAND", "", job_.command, "The program and its arguments, after --; no shell is involved");
    declare_output(options, output_, "Where to write; .gz or .zst compresses");
    options.number("--stop-after", stop_after_, 1, "End the job after this many steps; the recording counts as whole");
    declare_step_marker(options, job_.step_marker);
    options.flag("--cpu-bfc", job_.logging.cpu_bfc, "Put the CPU on the BFC allocator, which the trace needs there");
    options.flag("--no-trace", no_trace_,
                 "Leave out the allocator's trace: faster, but blind to XLA and scratch memory");
    options.flag("--no-records", no_records_,
                 "Leave out the memory records, which can abort a GPU job; kernels lose their names");
    options.flag("--no-agent", no_agent_, "Load nothing into the job's Python: no lines, holders or host memory");
    options.flag("--no-xla-dump", no_xla_dump_, "Leave XLA_FLAGS alone: XLA's block of temporaries is not broken down");
  }

  int run() override {
    if (!output_ || job_.command.empty())
      throw Error("give a file and a command, as in `memlog record -o run.pb -- python train.py`.");
    refuse_terminal(*output_);
    job_.path = *output_;
    job_.logging.trace = !no_trace_;
    job_.logging.records = !no_records_;
    job_.agent = !no_agent_;
    job_.xla_dump = !no_xla_dump_;
    if (no_trace_ && no_records_ && no_agent_) {
      throw Error("--no-trace, --no-records and --no-agent together leave nothing to record. Drop one of them.");
    }
    std::optional<StepLimit> limit;
    if (stop_after_)
      job_.limit =
          &limit.emplace(static_cast<int64_t>(std::min<size_t>(*stop_after_, INT64_MAX)), job_.step_marker.has_value());
    try {
      RemarksOnTerminal remarks(job_);
      const Recording recording = record_job(job_, remarks);
      for (const std::string& line : describe_recording(recording, job_)) tell_user(line);
      if (recording.interrupted) end_as_interrupted();
      return recording.end.shell_status();
    } catch (const CannotStart& error) {
      tell_user(error.what());
      return error.exit_status();
    }
  }

 private:
  RecordingOptions job_;
  std::optional<std::string> output_;
  std::optional<size_t> stop_after_;
  bool no_trace_ = false;
  bool no_records_ = false;
  bool no_agent_ = false;
  bool no_xla_dump_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace mlog

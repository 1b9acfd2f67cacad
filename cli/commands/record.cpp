#include <csignal>

#include "commands/commands.h"
#include "console.h"
#include "record/child_process.h"
#include "record/recorder.h"
#include "record/words.h"
#include "replay/steps/step_limit.h"
#include "shared_options.h"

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
  void on_missing_trace() override { tell_user(describe_missing_trace(job_)); }
  void on_missed_process(pid_t process, Miss how) override { tell_user(describe_missed_process(process, how)); }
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
        "[-o FILE] -- COMMAND...",
        "run a job and record its memory log",
        "Runs the command, and writes TensorFlow's allocations to a file as they come. An agent in the job's Python "
        "adds its steps, lines, variables and RSS. The job keeps its own input, output and terminal. The exit status "
        "is the command's, or 2 if it ended well but nothing was recorded. If either is killed, the file is usable up "
        "to the last second.",
        {{"Record to run.pb, which the other commands then read", "memlog record -- python train.py"},
         {"A test suite, compressed", "memlog record -o tests.pb.zst -- pytest"},
         {"Only the start of a long job", "memlog record --stop-after 50 -- python train.py"}}};
  }

  void declare(Options& options) override {
    options.texts("COMMAND", "", job_.command, "The program and its arguments, after --; no shell is involved");
    declare_output(options, output_, "Where to write (default: run.pb); .gz or .zst compresses");
    options.number("--stop-after", stop_after_, 1, "End the job after this many steps; the recording counts as whole");
    declare_step_marker(options, job_.step_marker);
    options.flag("--cpu-bfc", job_.logging.cpu_bfc, "Put the CPU on the BFC allocator also beside a GPU, to trace it");
    options.flag("--no-trace", no_trace_,
                 "Leave out the trace, and the CPU's allocator alone: blind to eager ops and XLA");
    options.flag("--records", records_, "Add the memory records on a GPU too: they give shapes, but can abort the job");
    options.flag("--no-records", no_records_, "Leave out the memory records on a CPU too: buffers lose their shapes");
    options.flag("--no-agent", no_agent_,
                 "Load nothing into the job, and read its standard error: no lines, holders or host memory");
    options.flag("--no-xla-dump", no_xla_dump_, "Leave XLA_FLAGS alone: XLA's block of temporaries is not broken down");
  }

  int run() override {
    if (job_.command.empty()) throw Error("give a command, as in `memlog record -- python train.py`.");
    if (records_ && no_records_) throw Error("give --records or --no-records, not both.");
    job_.path = output_.value_or(std::string(kDefaultRecording));
    refuse_terminal(job_.path);
    job_.logging.trace = !no_trace_;
    if (records_ || no_records_) job_.logging.records = records_;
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
      const int status = recording.end.shell_status();
      return status == kExitOk && !recording.has_result() ? kExitUnusable : status;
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
  bool records_ = false;
  bool no_records_ = false;
  bool no_agent_ = false;
  bool no_xla_dump_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace mlog

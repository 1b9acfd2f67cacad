#include "base/text.h"
#include "capture/child_process.h"
#include "capture/recorder.h"
#include "commands/commands.h"
#include "console.h"
#include "log_file.h"

namespace mlog {
namespace {

class RecordCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"record",
            "-o FILE -- COMMAND...",
            "run a job and record its memory log",
            "Switches on TensorFlow's memory records and the allocator's trace, runs the command, and writes them to a "
            "file as they come. All other output reaches the terminal as usual. The exit status is the command's. If "
            "either is killed, the file is usable up to the last second.",
            {{"On a GPU", "memlog record -o run.pb -- python train.py"},
             {"On a CPU, where eager ops and XLA show only with the BFC allocator",
              "memlog record -o run.pb.zst --cpu-bfc -- python train.py"},
             {"An eager loop has no steps of its own, so print them",
              "memlog record -o run.pb --step-marker '^step (\\d+)' -- python train.py"}}};
  }

  void declare(Options& options) override {
    options.texts("COMMAND", "", job_.command, "The program and its arguments, after --; no shell is involved");
    declare_output(options, output_, "Where to write; .gz or .zst compresses");
    declare_step_marker(options, job_.step_marker);
    options.flag("--cpu-bfc", job_.logging.cpu_bfc, "Put the CPU on the BFC allocator, which the trace needs there");
    options.flag("--no-trace", no_trace_, "Leave out the allocator's trace: faster, but blind to eager ops and XLA");
  }

  int run() override {
    if (!output_ || job_.command.empty())
      throw Error("give a file and a command, as in `memlog record -o run.pb -- python train.py`.");
    refuse_terminal(*output_);
    job_.path = *output_;
    job_.logging.trace = !no_trace_;
    try {
      const Recording recording = record_job(job_, tell_user);
      if (const std::string advice = advice_on(recording); !advice.empty()) tell_user(advice);
      tell_user(outcome_of(recording));
      return recording.end.shell_status();
    } catch (const CannotStart& error) {
      tell_user(error.what());
      return error.exit_status;
    }
  }

 private:
  static bool saw_memory(const Recording& recording) {
    return recording.records + recording.traced_allocations + recording.failures > 0;
  }

  std::string advice_on(const Recording& recording) const {
    if (!saw_memory(recording)) return "";
    if (job_.step_marker && recording.steps == 0)
      return fmt::format("no line matched the step marker '{}'.", job_.step_marker->expression());
    if (no_trace_ || recording.traced_allocations > 0) return "";
    return job_.logging.cpu_bfc ? "there was no allocator trace, so eager ops and XLA are missing. It needs a recent "
                                  "TensorFlow, and TF_GPU_ALLOCATOR unset."
                                : "there was no allocator trace, so eager ops and XLA are missing. On a CPU add "
                                  "--cpu-bfc; on a GPU unset TF_GPU_ALLOCATOR.";
  }

  std::string outcome_of(const Recording& recording) const {
    if (!recording.whole) return fmt::format("the recording in {} is incomplete, since writing it failed.", job_.path);
    if (!saw_memory(recording)) {
      return fmt::format("recorded nothing. {}",
                         recording.end.shell_status() != 0
                             ? "The command failed, perhaps before TensorFlow allocated anything."
                             : "Either no TensorFlow op ran, or the program sets TF_CPP_MIN_LOG_LEVEL or "
                               "TF_CPP_VMODULE itself, or it redirects stderr.");
    }
    std::vector<std::string> parts{count_of(recording.records, "record")};
    if (recording.traced_allocations > 0) parts.push_back(count_of(recording.traced_allocations, "traced allocation"));
    if (recording.steps > 0) parts.push_back(count_of(recording.steps, "step"));
    if (recording.failures > 0) parts.push_back(count_of(recording.failures, "out-of-memory failure"));
    return fmt::format("recorded {}. Next: memlog summary {}", join(parts, ", "),
                       job_.path == "-" ? "FILE" : shell_word(job_.path));
  }

  RecordingOptions job_;
  std::optional<std::string> output_;
  bool no_trace_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace mlog

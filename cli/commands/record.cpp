#include "capture/child_process.h"
#include "capture/recorder.h"
#include "commands/commands.h"
#include "console.h"
#include "shared_options.h"
#include "view/record_words.h"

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
      const Recording recording = record_job(job_, [](const Error& error) { tell_user(describe_write_error(error)); });
      if (const std::optional<std::string> advice = advice_on_recording(recording, job_)) tell_user(*advice);
      tell_user(describe_recording(recording, job_));
      return recording.end.shell_status();
    } catch (const CannotStart& error) {
      tell_user(error.what());
      return error.exit_status();
    }
  }

 private:
  RecordingOptions job_;
  std::optional<std::string> output_;
  bool no_trace_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace mlog

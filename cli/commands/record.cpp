// `memlog record`: its options, and all that it tells the user.

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <exception>
#include <filesystem>

#include "answer/labels.h"
#include "answer/warning_words.h"
#include "base/text.h"
#include "commands/commands.h"
#include "console.h"
#include "record/recording.h"
#include "session/session.h"
#include "shared_options.h"
#include "summary/summary.h"

namespace mlog {
namespace {

constexpr Bytes kDefaultMaxSize = 256 * kMiB;

std::string list_processes(std::span<const pid_t> processes) {
  constexpr size_t kMostListed = 4;
  std::vector<std::string> pids;
  for (const pid_t process : processes) pids.push_back(std::to_string(process));
  return "pid " + list_some(pids, kMostListed);
}

std::string explain_miss(Miss how) {
  const std::string way_in =
      "The agent needs Python 3.8 or later without -I, -E or -S, and a launcher that only adds to PYTHONPATH, as in "
      "PYTHONPATH=src:$PYTHONPATH";
  switch (how) {
    case Miss::kNoAgent:
      return "it lacks the agent. " + way_in + ". Otherwise, add --no-agent to read its standard error";
    case Miss::kRedirected:
      return "it lacks the agent, and its standard error goes elsewhere. " + way_in;
    case Miss::kLoggingOff:
      return "it lacks the agent, and TF_CPP_MIN_LOG_LEVEL or TF_CPP_VMODULE hides its log. " + way_in;
    case Miss::kNoChannel:
      return "it cannot share memory with memlog. It must run as the same user, and `ulimit -f` and `ulimit -n` must "
             "allow it a file of 3 MiB";
  }
  unreachable();
}

std::string explain_no_room(NoRoom why, const RecordingOptions& options) {
  const std::string bound = format_size(options.max_size.value_or(0));
  switch (why) {
    case NoRoom::kOnDisk:
      return fmt::format("the disk of {} is nearly full. Next time, name another with -o, or lower --max-size",
                         options.path);
    case NoRoom::kInBound:
      return fmt::format("the job's names, totals and failures alone nearly fill {}. Next time, raise --max-size",
                         bound);
    case NoRoom::kFoldFailed:
      return fmt::format(
          "it has reached {} and could not be folded, perhaps for lack of RAM. Next time, lower --max-size", bound);
  }
  unreachable();
}

// Only a regular file can be rewritten.
bool can_be_bounded(const std::string& path) {
  std::error_code error;
  return !is_standard_output(path) &&
         (!std::filesystem::exists(path, error) || std::filesystem::is_regular_file(path, error));
}

std::string describe_missing_trace(const RecordingOptions& options) {
  const std::string_view missing = options.logging.records == false ? "any tensor" : "eager ops and XLA";
  const std::string_view remedy = "It needs a recent TensorFlow, and TF_GPU_ALLOCATOR unset.";
  return fmt::format("this allocator has no full trace, so the recording can miss {}. {}", missing, remedy);
}

std::string describe_empty_recording(const Recording& recording, const RecordingOptions& options) {
  std::string text = "recorded nothing";
  if (recording.kept_old_file) text += fmt::format(", and left {} as it was", options.path);
  if (recording.end.shell_status() != 0) return text + ". The command failed, perhaps before it allocated anything.";
  if (recording.missed_a_process) return text + ".";
  if (recording.saw_agent) return text + ". The job imported TensorFlow or JAX, but ran no op.";
  if (!options.agent) {
    return text +
           ". Either no TensorFlow op ran, or the program redirects stderr, or it sets TF_CPP_MIN_LOG_LEVEL or "
           "TF_CPP_VMODULE itself.";
  }
  return text +
         ". No process of the job imported TensorFlow or JAX. If one did on another host, put `record` inside the "
         "launcher.";
}

std::string describe_counts(const Recording& recording, const RecordingOptions& options) {
  std::vector<std::string> counts;
  if (recording.records > 0 || recording.traced_allocations == 0)
    counts.push_back(count_of(recording.records, "record"));
  if (recording.traced_allocations > 0) counts.push_back(count_of(recording.traced_allocations, "traced allocation"));
  if (recording.steps > 0) counts.push_back(count_of(recording.steps, "step"));
  if (recording.failures > 0) counts.push_back(count_of(recording.failures, "out-of-memory failure"));
  std::string text = fmt::format("recorded {}", joined(counts, ", "));
  if (recording.processes > 1) text += fmt::format(" from {} processes", recording.processes);
  if (const int64_t steps = recording.end.stopped_after_steps)
    text += ", and ended the job after " + count_of(steps, "step");
  if (!recording.stopped_loop.empty()) text += " of the loop at " + recording.stopped_loop;
  if (options.agent && !recording.saw_channel) {
    text +=
        ". The agent did not start, so there are no lines, holders or RSS: it needs Python 3.8 or later, "
        "with our PYTHONPATH and without -I, -E or -S";
  }
  return text + ".";
}

// The peak and the verdict, and what to run next.
std::string describe_answer(const Recording& recording, const RecordingOptions& options) {
  // Reading any more would keep the user waiting for their prompt.
  constexpr Bytes kMostReadBack = 1024 * kMiB;
  std::string next =
      fmt::format("Next: memlog {} {}", recording.failures > 0 ? "oom" : "summary", path_in_command(options.path));
  if (!recording.input || recording.input->size() > kMostReadBack) return next;
  try {
    const auto log = std::make_shared<Log>(Log{.path = options.path, .input = std::move(*recording.input)});
    const std::vector<SessionPtr> opened = Session::open_each_process(log, {.needs = Needs::kRecordsOrFailures});
    const Headline headline = headline_of(sessions_in(opened));
    return fmt::format("{} Next: {}", headline.text, headline.next_command);
  } catch (const std::exception&) {
    return next;  // The job's exit status matters more. That command will say what is wrong.
  }
}

std::vector<std::string> describe_gaps(const Recording& recording, const RecordingOptions& options) {
  std::vector<std::string> gaps;
  if (options.step_marker && recording.steps == 0) {
    gaps.push_back(fmt::format("no line matched the step marker '{}'.", options.step_marker->expression()));
  }
  if (recording.steps > 0 && recording.processes > 1) {
    gaps.emplace_back(
        "a printed line does not say which process wrote it, so the step markers may be misplaced. Leave out "
        "--step-marker, or put `record` inside the launcher.");
  }
  const bool lacks_trace = !recording.saw_jax && (recording.traced_allocations == 0 || !recording.saw_full_trace);
  if (options.logging.trace && lacks_trace && !recording.died_before_any_op && !recording.told_of_missing_trace) {
    gaps.push_back(describe_missing_trace(options));
  }
  return gaps;
}

// What was recorded, what it lacks, and how to get that next time. A line each.
std::vector<std::string> describe_recording(const Recording& recording, const RecordingOptions& options) {
  std::vector<std::string> lines;
  if (recording.saw_memory()) lines = describe_gaps(recording, options);
  if (!recording.whole) {
    lines.push_back(fmt::format("the recording in {} is incomplete, since writing it failed.", options.path));
  } else if (recording.no_room) {
    lines.push_back(recording.has_written ? fmt::format("the recording in {} lacks the end of the job.", options.path)
                                          : "recorded nothing.");
  } else if (recording.saw_memory()) {
    lines.push_back(describe_counts(recording, options));
  } else {
    lines.push_back(describe_empty_recording(recording, options));
  }
  if (!recording.left_running.empty()) {
    lines.push_back(fmt::format("what the command left running is not recorded from here on ({}).",
                                list_processes(recording.left_running)));
  }
  if (recording.aborted_by_records) {
    lines.emplace_back(
        "TensorFlow aborted in its allocator, which its memory records can cause on a GPU. Record again with "
        "--no-records: kernels, bytes, steps and lines are all still there.");
  }
  return lines;
}

class RemarksOnTerminal final : public RecordingListener {
 public:
  explicit RemarksOnTerminal(const RecordingOptions& job) : job_(job) {}

  void on_write_error(const Error& error) override {
    tell_user(std::string(error.what()) + " The job goes on, unrecorded.");
  }
  void on_no_room(NoRoom why) override {
    tell_user(
        fmt::format("the recording stops here, since {}. The job goes on, unrecorded.", explain_no_room(why, job_)));
  }
  void on_no_xla_dumps(const Error& error) override {
    tell_user(std::string(error.what()) + " XLA's temporaries will not be broken down.");
  }
  void on_hook_failure(const seen::HookOff& failure) override {
    tell_user(describe_hook_failure(failure.hook, failure.error) + ". The job goes on as usual.");
  }
  void on_missing_trace() override { tell_user(describe_missing_trace(job_)); }
  void on_missed_process(pid_t process, Miss how) override {
    tell_user(fmt::format("a process of the job (pid {}) runs TensorFlow or JAX and is not recorded, because {}.",
                          process, explain_miss(how)));
  }
  void on_waiting_for(std::span<const pid_t> workers) override {
    tell_user(fmt::format("the command has ended, and the recording goes on until its workers have too ({}).",
                          list_processes(workers)));
  }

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
        "Runs the command, and writes TensorFlow's or JAX's allocations to a file as they come. An agent in the job's "
        "Python "
        "adds its steps, lines, variables and RSS. The job keeps its own input, output and terminal. The exit status "
        "is the command's, or 2 if it ended well but nothing was recorded. If either is killed, the file is usable up "
        "to the last second. A long job's ordinary steps are folded into their totals, so that the file stays within "
        "--max-size. At the end it prints the peak and the verdict.",
        {{"Record to run.pb, which the other commands then read", "memlog record -- python train.py"},
         {"A test suite, compressed", "memlog record -o tests.pb.zst -- pytest"},
         {"Only the start of a long job", "memlog record --stop-after 50 -- python train.py"}}};
  }

  void declare(Options& options) override {
    options.texts("COMMAND", "", job_.command, "The program and its arguments, after --; no shell is involved");
    declare_output(options, output_, "Where to write (default: run.pb); .gz or .zst compresses");
    options.number("--stop-after", job_.stop_after, 1,
                   "End the job after this many steps; the recording counts as whole");
    declare_max_size(options, max_size_,
                     "Keep the file within this, by folding ordinary steps; or `unlimited` (default: 256MiB)");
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
    if (can_be_bounded(job_.path)) {
      if (max_size_ != kMaxBytes) job_.max_size = max_size_.value_or(kDefaultMaxSize);
    } else if (max_size_ && max_size_ != kMaxBytes) {
      throw Error("--max-size needs a regular file, since it rewrites that. Name one with -o.");
    }
    job_.logging.trace = !no_trace_;
    if (records_ || no_records_) job_.logging.records = records_;
    job_.agent = !no_agent_;
    job_.xla_dump = !no_xla_dump_;
    if (no_trace_ && no_records_ && no_agent_) {
      throw Error("--no-trace, --no-records and --no-agent together leave nothing to record. Drop one of them.");
    }
    try {
      RemarksOnTerminal remarks(job_);
      const Recording recording = record_job(job_, remarks);
      for (const std::string& line : describe_recording(recording, job_)) tell_user(line);
      if (recording.has_result() && recording.whole) tell_user(describe_answer(recording, job_));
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

  std::optional<Bytes> max_size_;
  bool no_trace_ = false;
  bool records_ = false;
  bool no_records_ = false;
  bool no_agent_ = false;
  bool no_xla_dump_ = false;
};

}  // namespace

std::unique_ptr<Command> make_record_command() { return std::make_unique<RecordCommand>(); }

}  // namespace mlog

#include "capture/recorder.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/text.h"
#include "capture/agent_folder.h"
#include "capture/output_relay.h"
#include "capture/process_router.h"
#include "capture/recording_file.h"
#include "capture/running_job.h"
#include "capture/thread_map.h"
#include "capture/xla_dumps.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Often enough for a progress bar to look alive, and for a killed job to lose under a second.
constexpr auto kRedrawEvery = 25ms;
constexpr auto kFlushEvery = 400ms;

bool streams_share_a_destination() {
  struct stat out {};
  struct stat err {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

// Left alone, standard output stays a terminal for the child, and costs nothing.
StdoutMode choose_stdout_mode(const RecordingOptions& options) {
  if (is_standard_output(options.path)) return StdoutMode::kMerged;
  if (!options.step_marker) return StdoutMode::kInherited;
  if (streams_share_a_destination()) return StdoutMode::kMerged;
  return StdoutMode::kApart;
}

class Recorder {
 public:
  Recorder(const RecordingOptions& options, RecordingListener& listener)
      : options_(options),
        listener_(listener),
        file_(options, recording_, listener),
        output_(choose_stdout_mode(options)),
        router_(
            reading_, file_, [this](pid_t thread) { return threads_.process_of(thread); },
            [this](const AgentFact& fact) { on_fact(fact); }),
        err_(STDERR_FILENO, {{quiet_level(users_), logs_thread_ids(users_)}, options.logging.trace},
             [this](std::string_view lines) { on_lines(lines); }),
        out_(STDOUT_FILENO, {{}, false}, [this](std::string_view lines) { on_lines(lines); }) {
    if (options.agent) agent_.emplace();
    // Only the trace shows XLA's block.
    if (options.xla_dump && options.logging.trace) prepare_xla_dumps();
    if (const std::optional<Bytes> limit = cpu_bfc_limit(users_)) {
      router_.tell_every_process(AllocatorLimit{std::string(kCpuBfcAllocator), *limit});
    }
  }

  Recording run() {
    RunningJob job(options_.command, job_environment(), output_, signals_, listener_,
                   [this](pid_t process) { return router_.stage_of(process); });
    while (job.goes_on(recording_.records + recording_.trace_events + recording_.ops)) {
      pump();
      if (options_.limit != nullptr) stop_if_at_limit(*options_.limit, job);
      if (Clock::now() >= flush_at_) flush();
    }
    job.describe_end(recording_);
    if (options_.limit != nullptr)
      recording_.end.stopped_after_steps = options_.limit->reached().value_or(StepsDone{}).count;
    finish();
    if (output_.is_open()) relay_in_background();
    return recording_;
  }

 private:
  void prepare_xla_dumps() {
    try {
      xla_dumps_.emplace(users_);
    } catch (const Error& error) {
      listener_.on_no_xla_dumps(error);
    }
  }

  Environment job_environment() const {
    Environment environment = with_memory_logging(users_, options_.logging);
    // A step marker that waits in Python's buffer would arrive after the records of its step.
    environment["PYTHONUNBUFFERED"] = "1";
    environment[ThreadMap::kVariable] = std::to_string(::getpid());
    if (agent_) agent_->add_to(environment, users_, options_.logging);
    if (xla_dumps_) xla_dumps_->add_to(environment);
    return environment;
  }

  static void stop_if_at_limit(RecordingLimit& limit, RunningJob& job) {
    // A process with fewer steps may have ended, or be waiting for one that has done its share.
    constexpr auto kTimeForOthersToGoOn = 3s;
    if (!limit.reached() || (!limit.is_over() && job.time_since_recorded() < kTimeForOthersToGoOn)) return;
    limit.close();
    job.stop();
  }

  void pump() {
    output_.pump(kRedrawEvery, [this](Channel channel, std::string_view bytes) {
      OutputRelay& relay = channel == Channel::kStdout ? out_ : err_;
      relay.add(bytes);
    });
    if (out_.reader_is_gone()) output_.stop_reading(Channel::kStdout);
    if (Clock::now() < redraw_at_) return;
    out_.show_unfinished_line();
    err_.show_unfinished_line();
    redraw_at_ = Clock::now() + kRedrawEvery;
  }

  void on_lines(std::string_view lines) {
    if (!size_when_finished_) {
      read_xla_dumps();
      return router_.add_lines(lines);
    }
    const bool has_records = contains(lines, kRecordStart) || contains(lines, kBfcSourceFile);
    std::error_code error;
    // The size tells that it is still this recording, and has not been marked yet.
    if (has_records && std::filesystem::file_size(options_.path, error) == size_when_finished_)
      mark_as_cut_off(options_.path);
  }

  void read_xla_dumps() {
    if (!xla_dumps_) return;
    for (XlaPlan& plan : xla_dumps_->take_new_plans()) router_.tell_every_process(std::move(plan));
  }

  void on_fact(const AgentFact& fact) {
    if (std::holds_alternative<fact::AgentStart>(fact)) recording_.saw_agent = true;
    if (const auto* asked = std::get_if<fact::LogLevel>(&fact)) err_.filter().set_quiet_level(asked->level);
    if (const auto* failure = std::get_if<fact::HookFailure>(&fact)) listener_.on_hook_failure(*failure);
  }

  void flush() {
    router_.deliver_complete_failures();
    file_.flush();
    flush_at_ = Clock::now() + kFlushEvery;
    const bool lacks_trace = options_.logging.trace && recording_.ops > 0 && !recording_.saw_full_trace;
    if (lacks_trace && !std::exchange(recording_.told_of_missing_trace, true)) listener_.on_missing_trace();
  }

  void finish() {
    const bool job_failed = recording_.end.shell_status() != 0;
    out_.finish(job_failed);
    err_.finish(job_failed);
    router_.finish();
    recording_.processes = router_.process_count();
    recording_.aborted_by_records = options_.logging.records && err_.filter().saw_abort_by_records();
    file_.commit();
  }

  // What the job has left running would die of SIGPIPE once we were gone. So a copy of us stays to pass on its output.
  void relay_in_background() {
    if (::fork() != 0) return;
    try {
      ::pthread_sigmask(SIG_SETMASK, &signals_.mask_before(), nullptr);
      ::close(STDIN_FILENO);
      if (choose_stdout_mode(options_) != StdoutMode::kApart) ::close(STDOUT_FILENO);
      std::error_code error;
      size_when_finished_ = std::filesystem::file_size(options_.path, error);
      if (error || recording_.kept_old_file) size_when_finished_ = 0;
      while (output_.is_open()) pump();
      out_.finish(false);
      err_.finish(false);
    } catch (const Error&) {
      ::_exit(EXIT_FAILURE);
    }
    ::_exit(EXIT_SUCCESS);
  }

  const RecordingOptions& options_;
  RecordingListener& listener_;
  const Environment users_ = current_environment();
  const ReadOptions reading_{.step_marker = options_.step_marker, .timestamps = true};
  Recording recording_;
  JobSignals signals_;  // Before the files, so that no signal can leave them behind.
  RecordingFile file_;
  std::optional<AgentFolder> agent_;
  std::optional<XlaDumps> xla_dumps_;
  JobOutput output_;
  ThreadMap threads_;
  ProcessRouter router_;
  OutputRelay err_;
  OutputRelay out_;
  Clock::time_point redraw_at_;
  Clock::time_point flush_at_;
  std::optional<uintmax_t> size_when_finished_;
};

}  // namespace

Recording record_job(const RecordingOptions& options, RecordingListener& listener) {
  return Recorder(options, listener).run();
}

}  // namespace mlog

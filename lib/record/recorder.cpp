// The recorder's one loop. Lines come in by the channels or the relay, and go through the router into the file. Between
// reads it passes signals on, and looks whether the job is over. A copy of it then sees to what is still running.
#include <poll.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <set>
#include <thread>
#include <utility>

#include "base/text.h"
#include "memlog.pb.h"
#include "record/channels.h"
#include "record/job.h"
#include "record/job_folders.h"
#include "record/launch.h"
#include "record/process_router.h"
#include "record/processes.h"
#include "record/recording.h"
#include "record/recording_file.h"
#include "record/relay.h"
#include "record/rss_watch.h"
#include "tf/allocators.h"
#include "tf/log_topics.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// No one wakes us for a ring, so we have to come back well before one can be full.
constexpr auto kReadRingsEvery = 5ms;
constexpr auto kLongestWait = 25ms;
// Often enough for a killed recorder to lose under a second, and to see any process that imports TensorFlow.
constexpr auto kFlushEvery = 400ms;

class Recorder final : private ChannelListener {
 public:
  Recorder(const RecordingOptions& options, RecordingListener& listener)
      : options_(options),
        listener_(listener),
        file_(options, recording_, listener),
        router_(options.step_marker, file_,
                [this](ChannelId channel, const AgentFact& fact) { on_fact(channel, fact); }) {
    if (options.agent) {
      transport_ = choose_transport(describe_launch(options.command), agent_.emplace().preload().has_value());
    }
    if (transport_ != Transport::kStandardError) channels_.emplace(static_cast<ChannelListener&>(*this));
    if (options.step_marker || transport_ == Transport::kBoth || transport_ == Transport::kStandardError) {
      relay_.emplace(options, users_, [this](std::string_view lines) { on_relayed_lines(lines); });
      router_.open(kRelayedLines);
    }
    // Only the trace shows XLA's block.
    if (options.xla_dump && options.logging.trace) prepare_xla_dumps();
    if (const std::optional<Bytes> limit = cpu_bfc_limit(users_)) {
      router_.tell_every_process(AllocatorLimit{std::string(kCpuBfcAllocator), *limit});
    }
  }

  Recording run() {
    command_ = launch();
    RunningJob job(command_, *processes_, listener_, [this](pid_t process) { return stage_of(process); });
    stand_by();
    do {
      pump();
      for (const ReceivedSignal& signal : signals_.take()) pass_on(signal, job);
      if (relay_ && relay_->follow_closed_stdout()) stand_by();  // The old copy would keep that pipe open.
      if (StepLimit* limit = file_.limit()) stop_if_at_limit(*limit, job);
      watch_rss();
      if (Clock::now() >= flush_at_) flush();
    } while (job.goes_on(recording_.records + recording_.trace_events + recording_.ops));
    read_rest();
    job.describe_end(recording_);
    finish();
    standby_.reset();
    if (channels_ && !has_more_than_daemons()) channels_->stop_listening();
    if (needs_looking_after()) run_in_background([this] { look_after_stragglers(); });
    return recording_;
  }

 private:
  // What a process waits at, under --stop-after.
  enum class Question : uint8_t { kIteration, kHalt };

  struct Watched {
    pid_t process = 0;
    std::optional<RssWatch> rss{};  // Once its agent has started.
  };

  void prepare_xla_dumps() {
    try {
      xla_dumps_.emplace(users_);
    } catch (const Error& error) {
      listener_.on_no_xla_dumps(error);
    }
  }

  pid_t launch() {
    JobSetup setup;
    JobStreams streams;
    if (agent_ && channels_) {
      const bool preloads = transport_ == Transport::kPreloadedChannels;
      setup.agent = {agent_->path(), channels_->name(), preloads ? agent_->preload() : std::nullopt};
    }
    if (xla_dumps_) setup.xla_dump = xla_dumps_->setting();
    if (is_standard_output(options_.path)) streams.out = STDERR_FILENO;
    std::optional<struct stat> relayed_errors;
    if (relay_) {
      streams = relay_->jobs_ends();
      setup.relayed = relay_->files();
      relayed_errors = setup.relayed.front();
    }
    const pid_t command = start_command(options_.command, job_environment(users_, options_, setup), streams, signals_);
    if (relay_) relay_->close_jobs_ends();
    processes_ = std::make_unique<JobProcesses>(command, channels_ ? channels_->name() : "", relayed_errors);
    return command;
  }

  void pump() {
    std::array<pollfd, 3> wakers{{{is_finished_ ? -1 : signals_.descriptor(), POLLIN, 0},
                                  {channels_ ? channels_->descriptor() : -1, POLLIN, 0},
                                  {relay_ ? relay_->descriptor() : -1, POLLIN, 0}}};
    const auto wait = channels_ && channels_->has_open() && !is_finished_ ? kReadRingsEvery : kLongestWait;
    ::poll(wakers.data(), wakers.size(), static_cast<int>(wait.count()));
    if (relay_) relay_->pump();
    if (channels_) channels_->pump();
  }

  void read_rest() {
    // What is left running may write without end.
    const Clock::time_point give_up_at = Clock::now() + 1s;
    while (relay_ && relay_->is_open() && Clock::now() < give_up_at) {
      if (relay_->pump()) continue;
      // A terminal hands its last bytes over a moment late.
      std::this_thread::sleep_for(kLongestWait);
      if (!relay_->pump()) break;
    }
    if (channels_) channels_->read_rest();
  }

  void pass_on(const ReceivedSignal& signal, RunningJob& job) {
    if (signal.number != SIGWINCH) return job.pass_on(signal);
    if (relay_) relay_->follow_window_size();
  }

  void stop_if_at_limit(StepLimit& limit, RunningJob& job) {
    // A process with fewer steps may have ended, or be waiting for one that has done its share.
    constexpr auto kTimeForOthersToGoOn = 3s;
    const bool is_ready = limit.is_over() && about_to_halt_.empty();
    if (!limit.reached() || (!is_ready && job.time_since_recorded() < kTimeForOthersToGoOn)) return;
    limit.close();
    job.stop();
  }

  ProcessStage stage_of(pid_t process) const {
    std::optional<ChannelId> channel;
    if (channels_) channel = channels_->channel_of(process);
    if (!channel && processes_->writes_to_relay(process) && runs_framework_untapped(process)) channel = kRelayedLines;
    if (!channel) return ProcessStage::kUnknown;
    return router_.number_of(*channel) ? ProcessStage::kShowsMemory : ProcessStage::kImportsFramework;
  }

  void on_open(ChannelId channel, pid_t process) override {
    processes_->add(process);
    recording_.saw_channel = true;
    watched_[channel] = {process};
    router_.open(channel);
  }

  void on_lines(ChannelId channel, std::string_view lines) override {
    if (is_finished_) return on_late_lines(lines);
    if (xla_dumps_) {
      for (XlaPlan& plan : xla_dumps_->take_new_plans()) router_.tell_every_process(std::move(plan));
    }
    router_.add_lines(channel, lines);
    if (const auto question = std::exchange(question_, {}); question && file_.limit() != nullptr)
      answer(channel, *question);
    if (recording_.records > 0 && is_abort_by_records(lines)) recording_.aborted_by_records = true;
  }

  void answer(ChannelId channel, Question question) {
    const int64_t steps_left = file_.limit()->steps_left(router_.number_of(channel).value_or(0));
    if (question == Question::kHalt) {
      about_to_halt_.erase(channel);
    } else if (steps_left < 0) {
      about_to_halt_.insert(channel);
    }
    if (channels_) channels_->tell_steps_left(channel, steps_left);
  }

  void on_close(ChannelId channel, pid_t process, std::optional<ProcessEnd> end) override {
    const std::optional<RssWatch> rss = watched_.at(channel).rss;
    watched_.erase(channel);
    if (is_finished_) return;
    const bool died_rising = end && !end->exit_code && rss && rss->is_rising();
    // Of the command we know more. And how a process takes being ended by us says nothing of the job.
    if (process == command_ || has_stopped_job()) end.reset();
    if (end && end->exit_code != 0) lost_workers_.insert(process);
    if (died_rising && !router_.number_of(channel)) {
      died_before_any_op_.emplace(channel, end);
    } else {
      router_.close(channel, end);
    }
  }

  void watch_rss() {
    const Clock::time_point now = Clock::now();
    for (auto& [channel, watched] : watched_) {
      if (!watched.rss || !watched.rss->is_due(now)) continue;
      if (auto rise = watched.rss->look(rss_of(watched.process), now)) router_.tell(channel, std::move(*rise));
    }
  }

  void on_lost_worker(pid_t process) override {
    if (!is_finished_ && !has_stopped_job()) lost_workers_.insert(process);
  }

  bool has_stopped_job() { return file_.limit() != nullptr && file_.limit()->is_over(); }

  bool is_of_job(pid_t process) const override { return processes_->includes(process); }

  void on_lost_lines(pid_t process) override {
    if (!is_finished_) note_missed(process, Miss::kNoChannel);
  }

  void on_relayed_lines(std::string_view lines) {
    for (size_t place = lines.find(kPlaceMarker); place != kNotFound; place = lines.find(kPlaceMarker)) {
      // It may follow the job's own unfinished line.
      if (place > 0) on_lines(kRelayedLines, lines.substr(0, place));
      lines.remove_prefix(place + kPlaceMarker.size());
      const std::string_view position = take_until(lines, '\n');
      if (channels_) channels_->read_up_to(position);
    }
    if (!lines.empty()) on_lines(kRelayedLines, lines);
  }

  void on_fact(ChannelId channel, const AgentFact& fact) {
    if (fact.message->has_agent_start()) recording_.saw_agent = true;
    if (fact.message->op_site().has_program()) recording_.saw_jax = true;
    if (const auto watched = watched_.find(channel); watched != watched_.end()) follow_agent(watched->second, fact);
    if (fact.message->iteration().waits()) question_ = Question::kIteration;
    if (fact.message->has_halt()) question_ = Question::kHalt;
    const auto& memory = fact.message->host_memory();
    agents_peak_rss_ = std::max({agents_peak_rss_, memory.peak_bytes(), memory.probes_peak_bytes()});
    if (!fact.message->has_hook_failure()) return;
    listener_.on_hook_failure({fact.message->hook_failure().hook(), fact.message->hook_failure().error()});
  }

  static void follow_agent(Watched& watched, const AgentFact& fact) {
    if (fact.message->has_agent_start()) watched.rss.emplace();
    const auto& memory = fact.message->host_memory();
    if (watched.rss && memory.anonymous_bytes() > 0)
      watched.rss->on_agents_sample(memory.anonymous_bytes() + memory.shared_bytes(), Clock::now());
  }

  // Those that run a framework and are not recorded, so that no rule passes on the rest.
  void look_for_missed_processes() {
    for (const pid_t process : processes_->look()) {
      // Its parent may never wait for it, and then the command's own figure would leave it out.
      seen_peak_rss_ = std::max(seen_peak_rss_, peak_rss_of(process));
      if ((channels_ && channels_->channel_of(process)) || !runs_framework_untapped(process)) continue;
      std::optional<Miss> miss;
      if (!has_memory_logging(environment_of(process))) miss = Miss::kLoggingOff;
      if (!processes_->writes_to_relay(process)) miss = relay_ ? Miss::kRedirected : Miss::kNoAgent;
      if (!miss) logs_to_relay_ = process;
      // One that has ended meanwhile shows no environment and no streams.
      if (miss && runs_framework_untapped(process)) note_missed(process, *miss);
    }
  }

  void note_missed(pid_t process, Miss how) {
    if (std::exchange(recording_.missed_a_process, true)) return;
    listener_.on_missed_process(process, how);
    file_.on_notice(
        Defect{DefectKind::kTruncated, 1, "a process of the job ran TensorFlow or JAX and could not be recorded"});
  }

  void flush() {
    look_for_missed_processes();
    if (channels_) channels_->close_those_that_have_ended();
    router_.deliver_complete_failures();
    file_.flush();
    flush_at_ = Clock::now() + kFlushEvery;
    const bool lacks_trace =
        options_.logging.trace && recording_.ops > 0 && !recording_.saw_full_trace && !recording_.saw_jax;
    if (lacks_trace && !std::exchange(recording_.told_of_missing_trace, true)) listener_.on_missing_trace();
  }

  void finish() {
    if (const StepLimit* limit = file_.limit()) {
      const StepsDone done = limit->reached().value_or(StepsDone{});
      recording_.end.stopped_after_steps = done.count;
      recording_.stopped_loop = done.loop_source;
    }
    recording_.end.lost_workers = std::ssize(lost_workers_);
    recording_.end.peak_rss = std::max(recording_.end.peak_rss, seen_peak_rss_);
    // The kernel's counts are approximate, and a process may grow a little as it exits.
    constexpr Bytes kBytesForEachOfPlay = 100;
    if (recording_.end.peak_rss <= agents_peak_rss_ + agents_peak_rss_ / kBytesForEachOfPlay)
      recording_.end.peak_rss = 0;
    if (relay_) relay_->finish(recording_.end.shell_status() != 0);
    // A job may well run out of RAM as it loads its data. Any other end of such a process says nothing of memory.
    for (const auto& [channel, end] : died_before_any_op_) {
      if (recording_.end.is_sigkill() || (end && end->by_sigkill)) {
        recording_.died_before_any_op = true;
        router_.give_number(channel);
      }
      router_.close(channel, end);
    }
    router_.finish();
    // A script may switch the logging off, which its environment does not show.
    if (logs_to_relay_ != 0 && !router_.number_of(kRelayedLines) && recording_.saw_memory()) {
      note_missed(logs_to_relay_, Miss::kLoggingOff);
    }
    recording_.processes = router_.process_count();
    if (recording_.left_worker_running && recording_.end.signal == 0) file_.on_notice(went_on_too_long());
    file_.commit();
    is_finished_ = true;
    std::error_code error;
    const uintmax_t size = std::filesystem::file_size(options_.path, error);
    if (!error && !recording_.kept_old_file && !recording_.left_worker_running) size_when_finished_ = size;
  }

  // If we are killed, the job must not lose the pipes that it writes to, and no folder must be left.
  void stand_by() {
    standby_.reset();
    standby_.emplace(
        [this](int life_sign) {
          is_finished_ = true;
          if (channels_) channels_->close_all();
          let_go_of_descriptors({life_sign});
        },
        [this] { look_after_job([this] { return !processes_->look().empty(); }); });
  }

  bool has_more_than_daemons() {
    return std::ranges::any_of(processes_->look(), [this](pid_t process) {
      return processes_->attachment_of(process) != Attachment::kDaemon;
    });
  }

  // A daemon that has not imported TensorFlow finds no recorder if it does so later, and needs nothing.
  bool needs_looking_after() {
    // With nothing left to mark, the rings need no reader.
    if (channels_ && !size_when_finished_) channels_->close_all();
    return (relay_ && relay_->is_open()) || has_more_than_daemons() || std::ranges::any_of(processes_->look(), has_tap);
  }

  void look_after_stragglers() {
    let_go_of_descriptors({channels_ ? channels_->descriptor() : -1});
    look_after_job([this] { return needs_looking_after(); });
  }

  void let_go_of_descriptors(std::vector<int> kept) {
    ::pthread_sigmask(SIG_SETMASK, &signals_.mask_before(), nullptr);
    if (relay_) std::ranges::copy(relay_->descriptors_in_use(), std::back_inserter(kept));
    keep_only_descriptors(kept);
  }

  // In a copy of us, for as long as anything of the job needs it.
  void look_after_job(const std::function<bool()>& is_needed) {
    for (bool goes_on = true; goes_on;) {
      goes_on = is_needed() || (relay_ && relay_->is_open());
      if (xla_dumps_) xla_dumps_->discard();
      for (flush_at_ = Clock::now() + kFlushEvery; goes_on && Clock::now() < flush_at_;) {
        pump();
        if (relay_) relay_->follow_closed_stdout();
      }
    }
    if (channels_) channels_->read_rest();
    if (relay_) relay_->finish(false);
    agent_.reset();
  }

  void on_late_lines(std::string_view lines) {
    if (!contains(lines, kRecordStart) && !contains(lines, kBfcSourceFile)) return;
    std::error_code error;
    // The size tells that it is still this recording.
    if (std::filesystem::file_size(options_.path, error) == size_when_finished_) mark_as_cut_off(options_.path);
    size_when_finished_.reset();
  }

  const RecordingOptions& options_;
  RecordingListener& listener_;
  const Environment users_ = current_environment();
  Recording recording_;
  JobSignals signals_;  // Before the files, so that no signal can leave them behind.
  RecordingFile file_;
  ProcessRouter router_;
  Transport transport_ = Transport::kStandardError;
  std::optional<AgentFolder> agent_;
  std::optional<Channels> channels_;
  std::optional<Relay> relay_;
  std::optional<XlaDumps> xla_dumps_;
  std::unique_ptr<JobProcesses> processes_;  // Once the command has started.
  pid_t command_ = 0;
  std::set<pid_t> lost_workers_;
  std::map<ChannelId, Watched> watched_;
  std::map<ChannelId, std::optional<ProcessEnd>> died_before_any_op_;
  Bytes agents_peak_rss_ = 0;
  Bytes seen_peak_rss_ = 0;
  std::optional<Question> question_;   // In the lines that are being read.
  std::set<ChannelId> about_to_halt_;  // They still have the job's own handler for SIGTERM.
  pid_t logs_to_relay_ = 0;            // A process that should, by its environment.
  std::optional<Standby> standby_;
  Clock::time_point flush_at_;
  bool is_finished_ = false;
  std::optional<uintmax_t> size_when_finished_;
};

}  // namespace

Recording record_job(const RecordingOptions& options, RecordingListener& listener) {
  return Recorder(options, listener).run();
}

}  // namespace mlog

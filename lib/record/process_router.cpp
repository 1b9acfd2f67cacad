#include "record/process_router.h"

#include <utility>

#include "base/error.h"
#include "memlog.pb.h"
#include "record/jax_records.h"

namespace mlog {
namespace {

bool shows_memory(const Notice& notice) {
  if (const auto* fact = std::get_if<AgentFact>(&notice)) {
    return fact->message->host_memory().resident_bytes() > 0;
  }
  return !std::holds_alternative<XlaPlan>(notice) && !std::holds_alternative<AllocatorLimit>(notice);
}

}  // namespace

class ProcessRouter::Process final : public RecordSink {
 public:
  Process(ProcessRouter& router, ChannelId channel)
      : router_(router),
        channel_(channel),
        options_(channel == kRelayedLines ? router.with_markers_ : router.without_markers_),
        sequencer_(options_, jax_) {}

  void read(std::string_view lines) {
    last_line_open_ = !lines.ends_with('\n');
    router_.batch_.clear();
    try {
      sequencer_.deliver(router_.batch_, LineScanner(options_, router_.batch_).scan(lines));
    } catch (const LimitError&) {
      // Whatever a job prints, it must go on, and so must its recording.
      on_notice(Defect{DefectKind::kDamagedRecords, 1, "some lines skipped, since one was past memlog's limits"});
    }
  }
  void deliver_complete_failures() { sequencer_.deliver_complete_failures(); }
  void tell(Notice notice) { jax_.on_notice(std::move(notice)); }
  void finish() {
    sequencer_.finish(last_line_open_);
    jax_.flush();
  }
  uint32_t number() const { return number_; }

  void on_records(std::span<const Record> records) override {
    // A printed line does not say whose it is, so it goes with the process that wrote last.
    if (Record marker = records.front(); marker.kind == RecordKind::kStepBoundary && records.size() == 1) {
      marker.time_micros = router_.last_time_;
      return router_.sink_.on_record(marker);
    }
    router_.last_time_ = records.back().time_micros;
    enter_stream();
    router_.sink_.on_records(records);
  }

  void on_notice(Notice notice) override {
    if (const auto* fact = std::get_if<AgentFact>(&notice)) router_.on_fact_(channel_, *fact);
    if (std::holds_alternative<Defect>(notice)) return router_.sink_.on_notice(std::move(notice));
    // What a process with a channel prints about a failure has come through that channel too.
    const bool may_be_echo = channel_ == kRelayedLines && router_.has_had_channel_;
    if (number_ == 0 && (may_be_echo || !shows_memory(notice))) return held_.push_back(std::move(notice));
    enter_stream();
    router_.sink_.on_notice(std::move(notice));
  }

  void enter_stream() {
    if (number_ == 0) number_ = ++router_.numbered_;
    if (std::exchange(router_.current_in_stream_, number_) != number_) router_.sink_.on_notice(ProcessSwitch{number_});
    if (held_.empty()) return;
    for (Notice& notice : std::exchange(held_, {})) router_.sink_.on_notice(std::move(notice));
  }

 private:
  ProcessRouter& router_;
  ChannelId channel_;
  const ReadOptions& options_;
  JaxRecords jax_{*this};
  TextSequencer sequencer_;
  uint32_t number_ = 0;
  std::vector<Notice> held_;
  bool last_line_open_ = false;
};

ProcessRouter::ProcessRouter(std::optional<Pattern> step_marker, RecordSink& sink, FactHandler on_fact)
    : with_markers_{.step_marker = std::move(step_marker), .timestamps = true, .is_of_running_job = true},
      sink_(sink),
      on_fact_(std::move(on_fact)) {}

ProcessRouter::~ProcessRouter() = default;

void ProcessRouter::open(ChannelId channel) {
  if (channel != kRelayedLines) has_had_channel_ = true;
  Process& process = *(processes_[channel] = std::make_unique<Process>(*this, channel));
  for (const Notice& notice : for_every_process_) process.on_notice(notice);
}

void ProcessRouter::add_lines(ChannelId channel, std::string_view lines) {
  if (!lines.empty()) processes_.at(channel)->read(lines);
}

void ProcessRouter::close(ChannelId channel, std::optional<ProcessEnd> end) {
  Process& process = *processes_.at(channel);
  process.finish();
  if (end) {
    auto message = std::make_shared<::memlog::Record>();
    message->mutable_process_end()->set_exit_code(end->exit_code.value_or(0));
    message->mutable_process_end()->set_killed(!end->exit_code);
    message->mutable_process_end()->set_by_sigkill(end->by_sigkill);
    process.on_notice(AgentFact{std::move(message)});
  }
  processes_.erase(channel);
}

void ProcessRouter::tell(ChannelId channel, Notice notice) { processes_.at(channel)->on_notice(std::move(notice)); }

void ProcessRouter::give_number(ChannelId channel) { processes_.at(channel)->enter_stream(); }

void ProcessRouter::tell_every_process(Notice notice) {
  for (const auto& [channel, process] : processes_) process->tell(notice);
  // A process compiles its programs itself, once it has started.
  if (!std::holds_alternative<XlaPlan>(notice)) for_every_process_.push_back(std::move(notice));
}

void ProcessRouter::deliver_complete_failures() {
  for (const auto& [channel, process] : processes_) process->deliver_complete_failures();
}

void ProcessRouter::finish() {
  for (const auto& [channel, process] : processes_) process->finish();
}

std::optional<uint32_t> ProcessRouter::number_of(ChannelId channel) const {
  const auto found = processes_.find(channel);
  if (found == processes_.end() || found->second->number() == 0) return std::nullopt;
  return found->second->number();
}

}  // namespace mlog

#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "model/notice.h"
#include "model/run.h"
#include "replay/run_replay.h"
#include "replay/runs/run_splitter.h"
#include "tf/failure_log.h"

namespace mlog {

// Interns the records of one process, has them split into runs, and gives each run a RunReplay.
class LogReplay final : public RecordSink, RunSink {
 public:
  LogReplay(ReplayOptions options, std::shared_ptr<Names> names);

  void on_records(std::span<const Record> records) override;
  void on_notice(Notice notice) override;
  Run finish(const ReadResult& input);

 private:
  void replay_records(std::span<const Record> records);
  void on_event(const Event& event) override;
  void on_next_run() override;
  void begin_run();
  void end_run(bool is_last);

  void take(const Defect& defect);
  void take(Failure failure);
  void take(const RaisedError& error);
  void take(const MemoryWarning& warning) { failures_.add(warning); }
  void take(const UnknownRecord& /*record*/) { ++unknown_records_; }
  void take(CaptureStart start);
  void take(CaptureEnd end);
  void take(ProcessSwitch /*next*/) {}
  void take(AgentFact fact);
  void take(XlaPlan plan) { programs_.add(std::move(plan)); }
  void take(const AllocatorLimit& limit) { failures_.add(limit); }

  void place_last_failure();
  void settle_failures();
  void note_limits();
  void assess_writers();

  ReplayOptions options_;
  BookOptions unobserved_ = options_.books;
  Names& names_;
  TraitsByKernel traits_;
  Run run_;
  RunSplitter splitter_{*this};
  XlaJoin programs_{names_};
  FailureLog failures_;
  std::optional<RunReplay> current_;
  std::deque<AgentFact> facts_;
  bool agent_has_started_ = false;
  std::vector<Capture> captures_;
  std::optional<size_t> capture_of_run_;
  int64_t unknown_records_ = 0;
};

}  // namespace mlog

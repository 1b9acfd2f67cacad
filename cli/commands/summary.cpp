#include "base/system.h"
#include "commands/commands.h"
#include "passes.h"
#include "summary/words.h"

namespace mlog {
namespace {

class SummaryCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"summary",
            "[FILE...]",
            "what happened, on one screen",
            "Shows each allocator's peak, what it is made of, and whether memory is leaking. If an allocation "
            "failed, that comes first. Several logs, or processes, are kept apart, and the worst is named last.",
            {{"Start here", "memlog summary run.pb"},
             {"Take the steps from the program's own output", "memlog summary train.log --step-marker '^step (\\d+)'"},
             {"One log for each worker", "memlog summary worker-*.pb"}}};
  }

  void declare(Options& options) override {
    declare_files(options, paths_);
    declare_filters(options, filters_);
    declare_rows(options, rows_);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    const auto paths = paths_or_stdin(paths_);
    std::vector<std::vector<TotalledLog>> logs(paths.size());
    std::vector<std::vector<FileSummary>> by_file(paths.size());
    in_parallel(paths.size(), log_.thread_count(), [&](size_t i) {
      LogFile file(paths[i], log_);
      file.share_machine_with(paths.size());
      logs[i] = replay_processes_with_totals(file, filters_, Needs::kRecordsOrFailures);
      for (auto& [log, totals] : logs[i])
        by_file[i].push_back(summarize(log, select(log.run, filters_), std::move(totals)));
    });
    std::vector<FileSummary> summaries;
    for (std::vector<FileSummary>& processes : by_file) std::ranges::move(processes, std::back_inserter(summaries));
    format_.print(summary_answer(summaries, rows_));
    return kExitOk;
  }

 private:
  std::vector<std::string> paths_;
  LogOptions log_;
  Filters filters_;
  RowOptions rows_;
  FormatOptions format_;
};

}  // namespace

std::unique_ptr<Command> make_summary_command() { return std::make_unique<SummaryCommand>(); }

}  // namespace mlog

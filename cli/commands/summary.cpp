#include "base/threads.h"
#include "commands/commands.h"
#include "passes.h"
#include "view/summary_view.h"

namespace mlog {
namespace {

class SummaryCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"summary",
            "[FILE...]",
            "what happened, on one screen",
            "Shows each allocator's peak, the kernels behind it, and whether memory is leaking. If an allocation "
            "failed, that comes first. Several logs are read in parallel and kept apart, and the worst is named last.",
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
    std::vector<Subject> subjects(paths.size());
    std::vector<std::optional<Selection>> selections(paths.size());
    std::vector<FileSummary> summaries(paths.size());
    in_parallel(paths.size(), log_.thread_count(), [&](size_t i) {
      LogFile log(paths[i], log_);
      log.share_machine_with(paths.size());
      TotalledRun replayed = replay_with_totals(log, filters_, {}, Needs::kRecordsOrFailures);
      subjects[i] = std::move(replayed.subject);
      summaries[i] =
          summarize(subjects[i], selections[i].emplace(subjects[i].run, filters_), std::move(replayed.totals), rows_);
    });
    format_.print(summary_document(summaries));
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

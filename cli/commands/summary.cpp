#include "summary/summary.h"

#include "base/system.h"
#include "commands/commands.h"
#include "shared_options.h"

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
    const Question question = question_with_totals(filters_, {}, Needs::kRecordsOrFailures);
    std::vector<std::vector<SessionPtr>> by_file(paths.size());
    in_parallel(paths.size(), log_.thread_count(), [&](size_t i) {
      const LogPtr log = log_.open(paths[i], paths.size());
      by_file[i] = Session::open_each_process(log, question);
      log->input.close();  // There may be more logs than a process can have open.
      // Worked out now, while each file has a thread.
      for (const SessionPtr& session : by_file[i]) kernels_by_peak_of(*session);
    });
    std::vector<const Session*> sessions;
    for (const std::vector<SessionPtr>& processes : by_file) {
      for (const SessionPtr& session : processes) sessions.push_back(session.get());
    }
    format_.print(summary_answer(sessions, rows_));
    return kExitOk;
  }

 private:
  std::vector<std::string> paths_;
  LogArguments log_;
  Filters filters_;
  RowOptions rows_;
  FormatOptions format_;
};

}  // namespace

std::unique_ptr<Command> make_summary_command() { return std::make_unique<SummaryCommand>(); }

}  // namespace mlog

#include <fmt/format.h>

#include "commands/commands.h"
#include "console.h"
#include "passes.h"
#include "view/report/report_view.h"

namespace mlog {
namespace {

class ReportCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"report",
            "[FILE]",
            "write the run as one HTML page of charts",
            "The page opens offline and stays small, so it can be attached to a CI run or a bug report. It has the "
            "findings, memory over time, the peak by step and by scope, each leak's growth, the kernels, and the pool "
            "of any failure.",
            {{"Write it, then open it in a browser", "memlog report run.pb -o report.html"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    declare_output(options, output_, "Where to write (default: standard output)");
    declare_allocator(options, filters_.allocator);
    log_.declare(options);
  }

  int run() override {
    LogFile file(path_, log_);
    const std::string path = file.output_path(output_);
    refuse_terminal(path);
    Output output(path);
    file.allow_rereading();
    auto [log, totals] = replay_with_totals(file, filters_, {}, Needs::kRecordsOrFailures);
    const Selection selection = select(log.run, filters_);
    const std::vector<AllocatorId> allocators = charted_allocators(log.run.accounts, selection);
    CurveTracer tracer(log.names(), log.run.steps.end_time, totals, allocators, points_per_curve(allocators.size()));
    file.replay_again(log, {.observers = {&tracer}});
    write_report(log, selection, std::move(totals), tracer.finish(), output);
    output.commit();
    print_serious_warnings(log.run.warnings);
    if (path != "-") tell_user(fmt::format("wrote {}. Open it in a browser.", path));
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  std::optional<std::string> output_;
  Filters filters_;
  LogOptions log_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace mlog

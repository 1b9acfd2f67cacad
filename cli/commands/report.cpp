#include "report/report.h"

#include <fmt/format.h>

#include <limits>

#include "commands/commands.h"
#include "console.h"
#include "kernels/kernels.h"
#include "oom/diagnosis.h"
#include "shared_options.h"
#include "summary/worst.h"

namespace mlog {
namespace {

// So the page is of the process that `oom` takes, which is the first that failed, or else of the one that `leaks` does.
Bytes trouble_in(const Session& process) {
  if (failures_of(process).empty()) return largest_leak_of(process);
  return std::numeric_limits<Bytes>::max() - process.run().process;
}

class ReportCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {
        "report",
        "[FILE]",
        "write the run as one HTML page of charts",
        "The page opens offline and stays under 2 MB, so it can be attached to a CI run or a bug report. It has the "
        "findings, memory over time by role and by layer, each leak's growth, the kernels, and the cause and pool "
        "of any failure. The steps of the peak and of a failure, and a typical one, are in it in full, with what is "
        "live at each event. Of several processes it takes the one that failed, or else the one that leaks most.",
        {{"Write it, then open it in a browser", "memlog report run.pb -o report.html"},
         {"Look closely at other steps", "memlog report run.pb --step 10..12 -o report.html"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    declare_output(options, output_, "Where to write (default: standard output)");
    declare_step(options, filters_, "Show this step in full");
    declare_allocator(options, filters_.allocator);
    log_.declare(options);
  }

  int run() override {
    const LogPtr log = log_.open(path_);
    const std::string path = output_path(output_, *log);
    refuse_terminal(path);
    Output output(path);
    // All but the steps in full is about the whole run.
    Question question = question_with_totals({.allocator = filters_.allocator}, {}, Needs::kRecordsOrFailures);
    question.reads_again = true;
    const SessionPtr session = Session::open_process_with_most(log, question, trouble_in);
    write_report(*session, filters_, output);
    output.commit();
    print_serious_warnings(session->run().warnings);
    if (path != "-") tell_user(fmt::format("wrote {}. Open it in a browser.", path));
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  std::optional<std::string> output_;
  Filters filters_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_report_command() { return std::make_unique<ReportCommand>(); }

}  // namespace mlog

#include "export/export.h"

#include "base/error.h"
#include "commands/commands.h"
#include "console.h"
#include "kernels/kernels.h"
#include "shared_options.h"

namespace mlog {
namespace {

class ExportCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"export",
            "--to FORMAT [FILE]",
            "hand the run to Perfetto, pprof or a flame graph",
            "For Perfetto: a counter for each allocator, steps as slices, and buffer lifetimes. For pprof and folded "
            "stacks: name scopes as frames, weighed by --metric.",
            {{"Open the result in ui.perfetto.dev",
              "memlog export run.pb --to perfetto --step 10..12 --min-bytes 1MiB -o trace.json"},
             {"What was live at the peak, in pprof",
              "memlog export run.pb --to pprof -o peak.pb.gz && pprof -top peak.pb.gz"},
             {"A flame graph of the leaks",
              "memlog export run.pb --to folded --metric leaked | flamegraph.pl > leaks.svg"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    options.choice<Viewer>("--to", "FORMAT", viewer_,
                           {{"perfetto", Viewer::kPerfetto}, {"pprof", Viewer::kPprof}, {"folded", Viewer::kFolded}},
                           "What to write");
    declare_output(options, output_, "Where to write (default: standard output)");
    options.choice<Metric>("--metric", "BYTES", metric_,
                           {{"peak", Metric::kPeak}, {"allocated", Metric::kAllocated}, {"leaked", Metric::kLeaked}},
                           "Which bytes a profile shows (default: peak)");
    declare_min_bytes(options, min_bytes_);
    declare_filters(options, filters_);
    log_.declare(options);
  }

  int run() override {
    if (!viewer_) throw Error("say what to write: --to perfetto, --to pprof or --to folded.");
    const bool is_trace = viewer_ == Viewer::kPerfetto;
    if ((is_trace && metric_) || (!is_trace && min_bytes_)) {
      throw Error("--min-bytes is for perfetto, and --metric for pprof and folded.");
    }
    const LogPtr log = log_.open(path_);
    const std::string path = output_path(output_, *log);
    print_serious_warnings(is_trace ? export_trace(log, path) : export_profile(log, path));
    return kExitOk;
  }

 private:
  enum class Viewer : uint8_t { kPerfetto, kPprof, kFolded };

  // Both return the log's warnings.
  Warnings export_trace(const LogPtr& log, const std::string& path) const {
    Output output(path);
    const SessionPtr session = Session::open(log, {.filters = filters_, .needs_peaks = false, .reads_again = true});
    log->options.read.timestamps = true;
    write_perfetto(*session, min_bytes_.value_or(0), output);
    output.commit();
    return session->run().warnings;
  }

  Warnings export_profile(const LogPtr& log, const std::string& path) const {
    const bool is_pprof = viewer_ == Viewer::kPprof;
    if (is_pprof) refuse_terminal(path);
    Output output = is_pprof ? Output(path, Output::Mode::kReplace, Compression::kGzip) : Output(path);
    const SessionPtr session = Session::open(log, question_with_totals(filters_));
    const Metric metric = metric_.value_or(Metric::kPeak);
    const std::vector<Stack> stacks = profile_stacks(*session, metric);
    if (stacks.empty()) tell_user(explain_empty_profile(metric));
    if (is_pprof) {
      write_pprof(stacks, metric, output);
    } else {
      write_folded(stacks, output);
    }
    output.commit();
    return session->run().warnings;
  }

  std::optional<std::string> path_;
  std::optional<Viewer> viewer_;
  std::optional<std::string> output_;
  std::optional<Metric> metric_;
  std::optional<Bytes> min_bytes_;
  Filters filters_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace mlog

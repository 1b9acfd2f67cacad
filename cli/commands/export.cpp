#include "base/error.h"
#include "commands/commands.h"
#include "console.h"
#include "export/perfetto.h"
#include "export/profiles.h"
#include "passes.h"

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
    options.choice<Viewer>("--to", "FORMAT", viewer_, {"perfetto", "pprof", "folded"}, "What to write");
    declare_output(options, output_, "Where to write (default: standard output)");
    options.choice<Metric>("--metric", "BYTES", metric_, {"peak", "allocated", "leaked"},
                           "Which bytes a profile shows (default: peak)");
    declare_min_bytes(options, min_bytes_);
    declare_filters(options, filters_);
    log_.declare(options);
  }

  int run() override {
    if (!viewer_) throw Error("say what to write: --to perfetto, --to pprof or --to folded.");
    const bool trace = viewer_ == Viewer::kPerfetto;
    if (trace ? metric_.has_value() : min_bytes_.has_value())
      throw Error("--min-bytes is for perfetto, and --metric for pprof and folded.");
    LogFile log(path_, log_);
    const std::string path = log.output_path(output_, viewer_ == Viewer::kPprof);
    Output output(path, Output::Mode::kReplace, viewer_ == Viewer::kPprof ? Compression::kGzip : compression_for(path));
    const Warnings warnings = trace ? write_trace(log, output) : write_profile(log, output);
    output.commit();
    print_warnings(warnings);
    return kExitOk;
  }

 private:
  enum class Viewer : uint8_t { kPerfetto, kPprof, kFolded };

  Warnings write_trace(LogFile& log, Output& output) const {
    log.allow_rereading();
    const Subject subject = log.replay();
    const Selection selection(subject.run, filters_);
    PerfettoWriter writer(subject.run, selection, min_bytes_.value_or(0), output);
    log.keep_timestamps();
    log.replay_again(subject, {.observers = {&writer}});
    writer.finish();
    return subject.run.warnings;
  }

  Warnings write_profile(LogFile& log, Output& output) const {
    const Metric metric = metric_.value_or(Metric::kPeak);
    const auto [subject, totals] = replay_with_totals(log, filters_, {}, Needs::kRecords);
    const std::vector<Stack> stacks = stacks_of(subject.run, Selection(subject.run, filters_), totals, metric);
    if (stacks.empty())
      tell_user(metric == Metric::kLeaked ? "nothing leaks, so the profile is empty."
                                          : "nothing matches, so the profile is empty.");
    if (viewer_ == Viewer::kPprof) {
      write_pprof(stacks, metric, output);
    } else {
      write_folded(stacks, output);
    }
    return subject.run.warnings;
  }

  std::optional<std::string> path_;
  std::optional<Viewer> viewer_;
  std::optional<std::string> output_;
  std::optional<Metric> metric_;
  std::optional<Bytes> min_bytes_;
  Filters filters_;
  LogOptions log_;
};

}  // namespace

std::unique_ptr<Command> make_export_command() { return std::make_unique<ExportCommand>(); }

}  // namespace mlog

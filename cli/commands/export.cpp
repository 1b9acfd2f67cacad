#include "base/error.h"
#include "base/variant.h"
#include "commands/commands.h"
#include "console.h"
#include "export/perfetto.h"
#include "export/profile.h"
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
    LogFile file(path_, log_);
    print_serious_warnings(write(*viewer_, file, file.output_path(output_)));
    return kExitOk;
  }

 private:
  enum class Viewer : uint8_t { kPerfetto, kPprof, kFolded };

  struct Profile {
    std::vector<Stack> stacks;
    Warnings warnings;
  };

  // Each returns the log's warnings.
  Warnings write(Viewer viewer, LogFile& file, const std::string& path) const {
    switch (viewer) {
      case Viewer::kPerfetto:
        return export_trace(file, path);
      case Viewer::kPprof:
        return export_pprof(file, path);
      case Viewer::kFolded:
        return export_folded(file, path);
    }
    unreachable();
  }

  Warnings export_trace(LogFile& file, const std::string& path) const {
    Output output(path);
    const FirstPass first = replay_before_streaming(file, filters_);
    const ReplayedLog& log = first.log;
    const Selection selection = first.select(filters_);
    PerfettoWriter writer(log.names(), log.run.steps, log.run.accounts, selection, min_bytes_.value_or(0), output);
    file.keep_timestamps();
    file.replay_again(log, {.observers = {&writer}});
    writer.finish(log.run.lifetimes.buffers);
    output.commit();
    return log.run.warnings;
  }

  Warnings export_pprof(LogFile& file, const std::string& path) const {
    refuse_terminal(path);
    Output output(path, Output::Mode::kReplace, Compression::kGzip);
    const Profile profile = profile_of(file);
    write_pprof(profile.stacks, metric(), output);
    output.commit();
    return profile.warnings;
  }

  Warnings export_folded(LogFile& file, const std::string& path) const {
    Output output(path);
    const Profile profile = profile_of(file);
    write_folded(profile.stacks, output);
    output.commit();
    return profile.warnings;
  }

  Profile profile_of(LogFile& file) const {
    const auto [log, totals] = replay_with_totals(file, filters_, {}, Needs::kRecords);
    Profile profile{profile_stacks(log.run, select(log.run, filters_), totals, metric()), log.run.warnings};
    if (profile.stacks.empty()) tell_user(explain_empty_profile(metric()));
    return profile;
  }

  Metric metric() const { return metric_.value_or(Metric::kPeak); }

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

#include "base/error.h"
#include "base/text.h"
#include "commands/commands.h"
#include "console.h"
#include "fold/fold_log.h"
#include "fold/overview.h"
#include "formats/stream/record_writer.h"
#include "shared_options.h"

namespace mlog {
namespace {

class ConvertCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"convert",
            "[FILE]",
            "rewrite a log as a record stream, text or JSON lines",
            "Keeps what memlog reads and drops the rest. Every analysis gives the same answer on the result, warnings "
            "about damage included. Past --max-size, most steps keep only their totals. With --step-marker the step "
            "boundaries are stored too.",
            {{"Store a text log compactly, with its steps",
              "memlog convert train.log -o run.pb.zst --step-marker '^step (\\d+)'"},
             {"Make a long log small enough for a bug report", "memlog convert run.pb -o small.pb.zst --max-size 5MiB"},
             {"Look inside a stream", "memlog convert run.pb --to jsonl | head"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    declare_output(options, output_, "Where to write; .gz or .zst compresses (default: standard output)");
    options.choice<StreamFormat>(
        "--to", "FORMAT", format_,
        {{"delimited", StreamFormat::kDelimited}, {"text", StreamFormat::kText}, {"jsonl", StreamFormat::kJsonLines}},
        "What to write (default: delimited)");
    declare_max_size(options, max_size_, "Fold ordinary steps into their totals, so that the result is no larger");
    log_.declare_reading(options);
  }

  int run() override {
    const LogPtr log = log_.open(path_);
    log->options.read.timestamps = true;
    const std::string path = output_path(output_, *log);
    if (format_ == StreamFormat::kDelimited) refuse_terminal(path);
    const FoldGoal goal{max_size_.value_or(kMaxBytes), format_, compression_for(path)};
    const bool is_bounded = goal.size != kMaxBytes;
    if (is_bounded) log->input.allow_rereading();
    print_serious_warnings(!is_bounded || fits_as_it_is(*log, goal) ? copy(*log, path, goal) : fold(*log, path, goal));
    static const Pattern text_name(R"(\.(jsonl?|txt|log)(\.gz|\.zst)?$)");
    if (format_ == StreamFormat::kDelimited && text_name.found_in(path)) {
      tell_user("wrote a binary record stream, whatever its name. For text, add --to text or --to jsonl.");
    }
    return kExitOk;
  }

 private:
  Warnings copy(Log& log, const std::string& path, const FoldGoal& goal) const {
    Output output(path);
    Warnings warnings = copy_records(log, *make_record_writer(format_, output));
    if (format_ == StreamFormat::kDelimited) add_overview(output, goal.size);
    output.commit();
    return warnings;
  }

  static Warnings fold(Log& log, const std::string& path, const FoldGoal& goal) {
    Output output(path, Output::Mode::kReplace, Compression::kNone);
    FoldedLog folded = fold_log(log, goal);
    if (std::ssize(folded.bytes) > goal.size) {
      throw Error("cannot fold {} into {}: its names, totals and failures alone take {}. Raise --max-size{}.",
                  log.input.name(), format_size(goal.size), format_size(std::ssize(folded.bytes)),
                  shown_if(goal.compression == Compression::kNone, ", or write a .zst file"));
    }
    output << folded.bytes;
    output.commit();
    tell_user(fmt::format("folded it into {}. `memlog steps` shows which steps have only their totals.",
                          format_size(std::ssize(folded.bytes))));
    return std::move(folded.warnings);
  }

  std::optional<std::string> path_;
  std::optional<std::string> output_;
  StreamFormat format_ = StreamFormat::kDelimited;
  std::optional<Bytes> max_size_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace mlog

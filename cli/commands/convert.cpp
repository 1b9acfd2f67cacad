#include "commands/commands.h"
#include "console.h"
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
            "about damage included. With --step-marker the step boundaries are stored too.",
            {{"Store a text log compactly, with its steps",
              "memlog convert train.log -o run.pb.zst --step-marker '^step (\\d+)'"},
             {"Look inside a stream", "memlog convert run.pb --to jsonl | head"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    declare_output(options, output_, "Where to write; .gz or .zst compresses (default: standard output)");
    options.choice<StreamFormat>(
        "--to", "FORMAT", format_,
        {{"delimited", StreamFormat::kDelimited}, {"text", StreamFormat::kText}, {"jsonl", StreamFormat::kJsonLines}},
        "What to write (default: delimited)");
    log_.declare_reading(options);
  }

  int run() override {
    const LogPtr log = log_.open(path_);
    log->options.read.timestamps = true;
    const std::string path = output_path(output_, *log);
    if (format_ == StreamFormat::kDelimited) refuse_terminal(path);
    Output output(path);
    const Warnings warnings = copy_records(*log, *make_record_writer(format_, output));
    output.commit();
    print_serious_warnings(warnings);
    static const Pattern text_name(R"(\.(jsonl?|txt|log)(\.gz|\.zst)?$)");
    if (format_ == StreamFormat::kDelimited && text_name.found_in(path)) {
      tell_user("wrote a binary record stream, whatever its name. For text, add --to text or --to jsonl.");
    }
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  std::optional<std::string> output_;
  StreamFormat format_ = StreamFormat::kDelimited;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_convert_command() { return std::make_unique<ConvertCommand>(); }

}  // namespace mlog

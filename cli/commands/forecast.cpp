#include "forecast/forecast.h"

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "commands/commands.h"
#include "forecast/words.h"
#include "shared_options.h"

namespace mlog {
namespace {

int64_t batch_size_from_text(std::string_view text) {
  const std::optional<int64_t> size = parse_integer<int64_t>(trim(text));
  if (!size || *size < 1 || *size > kLargestBatch) {
    throw Error("'{}' is not a whole number from 1 to {}.", text, with_commas(kLargestBatch));
  }
  return *size;
}

std::vector<int64_t> batch_sizes_from_text(std::string_view text) {
  std::vector<int64_t> sizes;
  do {
    sizes.push_back(batch_size_from_text(take_until(text, ',')));
  } while (!text.empty());
  return sizes;
}

class ForecastCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {
        "forecast",
        "[RUN...]",
        "when a leak will end the job, or what batch size fits",
        "From one run that leaks, it says at which step the memory runs out. From runs of one script at two batch "
        "sizes, it gives the largest batch that fits, or the peak at another batch: it matches their buffers, scales "
        "each, and replays the steps by the allocator's rules.",
        {{"When does this leak end the job?", "memlog forecast run.pb --limit 16GiB"},
         {"The largest batch that fits", "memlog forecast batch8.pb batch32.pb --limit 16GiB"},
         {"The peak at a batch of 256", "memlog forecast batch8.pb batch32.pb --batch 256"}}};
  }

  void declare(Options& options) override {
    options.texts("RUN", "", paths_, "One log, or two or more at different batch sizes");
    options.size("--limit", question_.limit,
                 "How much memory there is (default: the allocator's limit, if the log has it)");
    options.add("--batch", "N", "The batch size to forecast the peak for",
                [this](const std::string& typed) { question_.batch = batch_size_from_text(typed); });
    options.add("--batch-sizes", "A,B", "The runs' own batch sizes, in their order (default: what the recordings show)",
                [this](const std::string& typed) { batch_sizes_ = batch_sizes_from_text(typed); });
    declare_allocator(options, question_.allocator);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    const auto paths = paths_or_stdin(paths_);
    if (question_.limit == 0) throw Error("--limit must be more than 0, as in --limit 16GiB.");
    if (paths.size() == 1 && (question_.batch || !batch_sizes_.empty())) {
      throw Error(
          "a forecast by batch size takes runs at two sizes, as in `memlog forecast batch8.pb batch32.pb --batch "
          "256`.");
    }
    if (paths.size() == 1) {
      const SessionPtr session = Session::open(log_.open(paths.front()), {{.allocator = question_.allocator}});
      format_.print(leak_forecast_answer(*session, question_));
      return kExitOk;
    }
    if (!batch_sizes_.empty() && batch_sizes_.size() != paths.size()) {
      throw Error("--batch-sizes has {} for {}. Give one for each.", count_of(std::ssize(batch_sizes_), "size"),
                  count_of(std::ssize(paths), "run"));
    }
    std::vector<RunAtBatch> runs(paths.size());
    in_parallel(paths.size(), log_.thread_count(), [&](size_t i) {
      runs[i].session = Session::open(log_.open(paths[i], paths.size()), question_with_allocations());
      if (!batch_sizes_.empty()) runs[i].batch = batch_sizes_[i];
    });
    format_.print(batch_forecast_answer(runs, question_));
    return kExitOk;
  }

 private:
  std::vector<std::string> paths_;
  ForecastOptions question_;
  std::vector<int64_t> batch_sizes_;
  FormatOptions format_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_forecast_command() { return std::make_unique<ForecastCommand>(); }

}  // namespace mlog

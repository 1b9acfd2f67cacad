#include "base/error.h"
#include "commands/commands.h"
#include "oom/words.h"
#include "shared_options.h"

namespace mlog {
namespace {

class ChunksCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"chunks",
            "[FILE]",
            "the allocator's bins and chunks at a failure",
            "Lists the bins and chunks of a dump, by address unless --sort says size or age. Memory records in the "
            "same log name the chunks. Op names, ages and the size history come only from debug builds of TensorFlow.",
            {{"The largest free chunks", "memlog chunks crash.log --state free --sort size"},
             {"What one op holds", "memlog chunks crash.log --kernel Conv2D"}}};
  }

  void declare(Options& options) override {
    declare_file(options, path_);
    options.choice<ChunkState>("--state", "STATE", chunks_.filter.state,
                               {{"all", ChunkState::kAll}, {"in-use", ChunkState::kInUse}, {"free", ChunkState::kFree}},
                               "Which chunks (default: all)");
    options.flag("--history", chunks_.history, "List the history of bytes in use in place of the chunks");
    declare_failure_choice(options, choice_, "Which dump of a log that holds several (default: the first)");
    declare_kernel(options, chunks_.filter.kernel);
    declare_rows(options, chunks_.rows);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    const SessionPtr session = Session::open(log_.open(path_), {.needs = Needs::kAnyLog});
    std::vector<Diagnosis> failures = choose_failures(*session, choice_);
    std::erase_if(failures, [](const Diagnosis& failure) { return !failure.may_be_of_bfc(); });
    if (failures.empty()) {
      throw Error(
          "{} holds no dump. The allocator prints one when it runs out of memory, unless TF_CPP_MIN_LOG_LEVEL hides "
          "it.",
          session->name());
    }
    format_.print(chunks_answer(*session, failures.front(), chunks_));
    return kExitOk;
  }

 private:
  std::optional<std::string> path_;
  FailureChoice choice_;
  ChunkOptions chunks_;
  FormatOptions format_;
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_chunks_command() { return std::make_unique<ChunksCommand>(); }

}  // namespace mlog

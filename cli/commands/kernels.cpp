#include "commands/commands.h"
#include "kernels/words.h"
#include "passes.h"

namespace mlog {
namespace {

class KernelsCommand final : public QueryCommand {
 public:
  CommandInfo info() const override {
    return {
        "kernels",
        "[FILE]",
        "totals for each kernel, line, layer, role, scope, dtype or shape",
        "Adds up what each kernel allocated, with its share of the peak, its padding and its short-lived temporaries.",
        {{"Who holds the most at the peak", "memlog kernels run.pb --sort bytes_at_peak"},
         {"Totals by layer", "memlog kernels run.pb --by layer"}}};
  }

  int run() override {
    if (depth_ && !by_) by_ = GroupBy::kScope;
    const GroupBy by = by_.value_or(GroupBy::kKernel);
    LogFile file(path_, log_);
    auto [log, totals] = replay_with_totals(file, filters_, {by, depth_.value_or(1)}, Needs::kRecords);
    format_.print(kernels_answer(log, select(log.run, filters_), std::move(totals), by, rows_));
    return kExitOk;
  }

 private:
  void declare_own(Options& options) override {
    options.choice<GroupBy>("--by", "GROUP", by_,
                            {{"kernel", GroupBy::kKernel},
                             {"scope", GroupBy::kScope},
                             {"dtype", GroupBy::kDtype},
                             {"shape", GroupBy::kShape},
                             {"layer", GroupBy::kLayer},
                             {"line", GroupBy::kLine},
                             {"role", GroupBy::kRole}},
                            "What to add up by (default: kernel)");
    options.number("--depth", depth_, 1, "How many levels of a name make a scope (default: 1)");
  }

  std::optional<GroupBy> by_;
  std::optional<size_t> depth_;
};

}  // namespace

std::unique_ptr<Command> make_kernels_command() { return std::make_unique<KernelsCommand>(); }

}  // namespace mlog

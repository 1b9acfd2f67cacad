#include "kernels/kernels.h"

#include "commands/commands.h"
#include "shared_options.h"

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
    const Grouping grouping{by_.value_or(GroupBy::kKernel), depth_.value_or(1)};
    const SessionPtr session = Session::open(log_.open(path_), question_with_totals(filters_, grouping));
    format_.print(kernels_answer(*session, grouping.by, rows_));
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

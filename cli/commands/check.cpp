#include "base/error.h"
#include "base/threads.h"
#include "budget_options.h"
#include "commands/commands.h"
#include "console.h"
#include "passes.h"
#include "render/baseline_file.h"
#include "render/junit.h"
#include "view/check_view.h"

namespace mlog {
namespace {

class CheckCommand final : public Command {
 public:
  CommandInfo info() const override {
    return {"check",
            "[FILE...]",
            "fail a build when memory is over budget",
            "Holds one or more logs to the rules given. Exits 0 on a pass, 1 on a broken rule, and 2 when it cannot "
            "judge: it never passes for lack of evidence. In a size, MB is a million bytes; MiB and a lone M are 2^20.",
            {{"A budget, and no leaks", "memlog check run.pb --max-peak 8GiB --no-leaks"},
             {"Keep a good run to compare with", "memlog check good.pb --save-baseline memory.json"},
             {"No worker may regress",
              "memlog check worker-*.pb --baseline memory.json --max-increase 5% --junit memory.xml"}}};
  }

  void declare(Options& options) override {
    declare_files(options, paths_);
    rules_.declare(options);
    options.text("--save-baseline", "FILE", save_baseline_,
                 "Save the peaks as a small JSON file, if every rule passes");
    options.text("--junit", "FILE", junit_, "Also write the results as JUnit XML");
    options.add(std::string(Options::kConfig), "FILE", "Read options from a TOML file; the command line wins", nullptr);
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    const Budget budget = complete_budget();
    const auto paths = paths_or_stdin(paths_);
    std::vector<Checked> checked(paths.size());
    in_parallel(paths.size(), log_.thread_count(),
                [&](size_t i) { checked[i] = check_file(paths[i], paths.size(), budget); });

    std::vector<FileCheck> files;
    std::vector<RuleResult> rules;
    Baseline peaks{{}, budget.warm_up};
    RuleStatus worst = RuleStatus::kPassed;
    bool unusable = false;
    for (const Checked& one : checked) {
      files.push_back(one.file);
      rules.insert(rules.end(), one.file.rules.begin(), one.file.rules.end());
      peaks.merge(one.peaks);
      worst = std::max(worst, one.file.status());
      if (!one.error.empty()) tell_user(one.error);
      unusable = unusable || !one.error.empty();
    }
    if (junit_) write_file(*junit_, [&](Output& output) { write_junit(rules, output); });
    if (unusable && !rules_.has_rule()) return kExitUnusable;
    if (save_baseline_) save(peaks, worst == RuleStatus::kPassed && !unusable);
    try {
      format_.print(check_document(files));
    } catch (const PipeClosed&) {
      // The exit status is the answer, whether or not anyone reads the rest.
    }
    if (unusable || worst == RuleStatus::kUndecided) return kExitUnusable;
    return worst == RuleStatus::kFailed ? kExitRuleFailed : kExitOk;
  }

 private:
  struct Checked {
    FileCheck file;
    Baseline peaks;
    std::string error;
  };

  Budget complete_budget() const {
    if (rules_.baseline_path.has_value() != rules_.max_increase.has_value()) {
      throw Error("--baseline and --max-increase go together, as in --baseline memory.json --max-increase 5%.");
    }
    if (!rules_.has_rule() && !save_baseline_) {
      throw Error("no rule given. Use --max-peak SIZE, --no-leaks, --max-leak-per-step SIZE or --baseline FILE.");
    }
    Budget budget = rules_.budget;
    budget.warm_up = rules_.warm_up.value_or(0);
    budget.max_increase = rules_.max_increase.value_or(Allowance{});
    if (!rules_.baseline_path) return budget;
    const Baseline& baseline = budget.baseline.emplace(load_baseline(*rules_.baseline_path, budget));
    // Peaks are comparable only over the same steps.
    if (rules_.warm_up && rules_.warm_up != baseline.warm_up) {
      throw Error("{} was saved with --warmup {}. Use that, or save it again.", *rules_.baseline_path,
                  baseline.warm_up);
    }
    budget.warm_up = baseline.warm_up;
    return budget;
  }

  Baseline load_baseline(const std::string& path, const Budget& budget) const {
    LogFile log(path, log_);
    log.allow_rereading();
    if (std::optional<Baseline> saved = read_baseline(log.input().open(), path)) return *saved;
    if (junit_) log.output_path(junit_);
    return baseline_of(replay_after_warm_up(log, budget.warm_up).run, path, budget);
  }

  // One unusable log must not hide the results of the others.
  Checked check_file(const std::optional<std::string>& path, size_t file_count, const Budget& budget) const {
    Checked checked;
    checked.file.name = path.value_or("-");
    std::optional<LogFile> log;
    const auto attempt = [&](auto work) {
      try {
        work();
      } catch (const Error& error) {
        checked.error = error.what();
        if (checked.file.rules.empty()) checked.file.rules = decline_rules(checked.file.name, budget, checked.error);
      }
    };
    attempt([&] { log.emplace(path, log_).share_machine_with(file_count); });
    if (!log) return checked;
    if (junit_) log->output_path(junit_);
    if (save_baseline_) log->output_path(save_baseline_);
    attempt([&] {
      const Subject subject = replay_after_warm_up(*log, budget.warm_up);
      checked.file = {subject.name, judge_run(subject.run, subject.name, budget), warnings_for_check(subject.run)};
      if (save_baseline_) checked.peaks = baseline_of(subject.run, subject.name, budget);
    });
    return checked;
  }

  void save(const Baseline& peaks, bool all_passed) const {
    const std::string path = save_baseline_.value_or("");
    if (all_passed) write_file(path, [&](Output& output) { write_baseline(peaks, output); });
    tell_user(all_passed ? "saved the baseline to " + path : path + " was not written, since the check did not pass");
  }

  std::vector<std::string> paths_;
  BudgetOptions rules_;
  std::optional<std::string> save_baseline_;
  std::optional<std::string> junit_;
  FormatOptions format_;
  LogOptions log_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace mlog

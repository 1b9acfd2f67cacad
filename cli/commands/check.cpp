#include "base/error.h"
#include "base/system.h"
#include "budget_options.h"
#include "check/baseline.h"
#include "check/rules.h"
#include "check/words.h"
#include "check_outputs.h"
#include "commands/commands.h"
#include "console.h"
#include "passes.h"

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
    options.text(std::string(Options::kConfig), "FILE", config_,
                 "Read options from a TOML file; the command line wins");
    format_.declare(options);
    log_.declare(options);
  }

  int run() override {
    refuse_overwriting({rules_.baseline_path, config_, junit_, save_baseline_});
    const Budget budget = complete_budget();
    const auto paths = paths_or_stdin(paths_);
    std::vector<Checked> checked(paths.size());
    in_parallel(paths.size(), log_.thread_count(),
                [&](size_t i) { checked[i] = check_file(paths[i], paths.size(), budget); });

    std::vector<FileCheck> files;
    Baseline peaks{{}, budget.warm_up};
    RuleStatus worst = RuleStatus::kPassed;
    bool unusable = false;
    for (const Checked& one : checked) {
      for (const FileCheck& process : one.processes) {
        files.push_back(process);
        worst = std::max(worst, process.status());
      }
      peaks.merge(one.peaks);
      if (one.error) {
        tell_user(*one.error);
        unusable = true;
      }
    }
    if (junit_) write_file(*junit_, [&](Output& output) { write_junit(files, output); });
    if (unusable && !rules_.has_rule()) return kExitUnusable;
    if (save_baseline_) save(*save_baseline_, peaks, worst == RuleStatus::kPassed && !unusable);
    try {
      format_.print(check_answer(files));
    } catch (const PipeClosed&) {
      // The exit status is the answer, whether or not anyone reads the rest.
    }
    if (unusable || worst == RuleStatus::kUndecided) return kExitUnusable;
    if (worst == RuleStatus::kFailed) return kExitRuleFailed;
    return kExitOk;
  }

 private:
  struct Checked {
    std::vector<FileCheck> processes;
    Baseline peaks;
    std::optional<std::string> error;
  };

  Budget complete_budget() const {
    if (rules_.baseline_path.has_value() != rules_.max_increase.has_value()) {
      throw Error("--baseline and --max-increase go together, as in --baseline memory.json --max-increase 5%.");
    }
    if (!rules_.has_rule() && !save_baseline_) {
      throw Error(
          "no rule given. Use --max-peak SIZE, --no-leaks, --max-leak-per-step SIZE, --max-rss SIZE or --baseline "
          "FILE.");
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
    LogFile file(path, log_);
    file.allow_rereading();
    if (std::optional<Baseline> saved = read_baseline(file.input().open(), path)) return *saved;
    return highest_peaks(replay_processes_after_warm_up(file, budget.warm_up), budget);
  }

  static Baseline highest_peaks(std::span<const ReplayedLog> processes, const Budget& budget) {
    Baseline peaks{{}, budget.warm_up};
    for (const ReplayedLog& log : processes) peaks.merge(baseline_of(log.run, log.title(), budget));
    return peaks;
  }

  // One unusable log must not hide the results of the others.
  Checked check_file(const std::optional<std::string>& path, size_t file_count, const Budget& budget) const {
    Checked checked;
    std::optional<LogFile> file;
    const auto attempt = [&](auto work) {
      try {
        work();
      } catch (const Error& error) {
        checked.error = error.what();
        if (checked.processes.empty())
          checked.processes.push_back({.name = path.value_or("-"), .rules = decline_rules(budget, error.what())});
      }
    };
    attempt([&] { file.emplace(path, log_).share_machine_with(file_count); });
    if (!file) return checked;
    if (junit_) file->output_path(junit_);
    if (save_baseline_) file->output_path(save_baseline_);
    attempt([&] {
      const std::vector<ReplayedLog> logs = replay_processes_after_warm_up(*file, budget.warm_up);
      for (const ReplayedLog& log : logs) checked.processes.push_back(check_log(log, budget));
      if (save_baseline_) checked.peaks = highest_peaks(logs, budget);
    });
    return checked;
  }

  static void save(const std::string& path, const Baseline& peaks, bool all_passed) {
    if (!all_passed) {
      tell_user(path + " was not written, since the check did not pass");
      return;
    }
    write_file(path, [&](Output& output) { write_baseline(peaks, output); });
    tell_user("saved the baseline to " + path);
  }

  std::vector<std::string> paths_;
  BudgetOptions rules_;
  std::optional<std::string> save_baseline_;
  std::optional<std::string> junit_;
  std::optional<std::string> config_;
  FormatOptions format_;
  LogOptions log_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace mlog

#include <filesystem>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "check/rules.h"
#include "check/words.h"
#include "commands/commands.h"
#include "console.h"
#include "formats/readers.h"
#include "io/decoding.h"
#include "io/input.h"
#include "io/output.h"
#include "shared_options.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

PeakLimit peak_limit_from(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string_view::npos) return {std::nullopt, size_from_text(text)};
  return {logged_allocator_name(trim(text.substr(0, equals))), size_from_text(text.substr(equals + 1))};
}

Allowance allowance_from(std::string_view text) {
  static const Pattern percentage(R"(^\s*(\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})\s*%\s*$)");
  if (const auto number = percentage.groups<1>(text)) return {std::stod(std::string((*number)[0]))};
  if (const std::optional<Bytes> size = parse_size(text)) return {std::nullopt, *size};
  throw Error("'{}' is neither a percentage such as 5% nor a size such as 64MiB.", text);
}

// The rules of `check`, as typed.
struct BudgetOptions {
  Budget budget;
  std::optional<std::string> baseline_path;
  std::optional<Allowance> max_increase;
  std::optional<size_t> warm_up;

  void declare(Options& options);
  bool has_rule() const;
};

void BudgetOptions::declare(Options& options) {
  const auto add_peak_limit = [this](const std::string& value) { budget.max_peaks.push_back(peak_limit_from(value)); };
  const auto set_increase = [this](const std::string& value) { max_increase = allowance_from(value); };
  const auto add_ignored = [this](const std::string& value) {
    // An empty pattern, as from --ignore "$UNSET", would match every leak.
    if (!value.empty()) budget.ignored.emplace_back(value);
  };
  options
      .add("--max-peak", "[ALLOCATOR=]SIZE", "No allocator, or not this one, may peak higher; repeatable",
           add_peak_limit)
      .repeatable = true;
  options.flag("--no-leaks", budget.no_leaks, "Neither tensors nor the process's other RAM may be growing");
  options.size("--max-leak-per-step", budget.max_leak_per_step, "All leaks together may grow no faster");
  options.size("--max-rss", budget.max_rss, "No process of the job may have a higher RSS");
  options.size("--max-rss-growth", budget.max_rss_growth,
               "The process's memory outside its tensors may grow by no more each step");
  options.text("--baseline", "FILE", baseline_path, "A log, or a file from --save-baseline, to hold the peaks to");
  options.add("--max-increase", "PERCENT|SIZE", "How far a peak may exceed the baseline's: 5% or 64MiB", set_increase);
  options
      .add("--ignore", "REGEX", "A known leak, by kernel, layer, line or variable: it breaks no rule; repeatable",
           add_ignored)
      .repeatable = true;
  options.number("--warmup", warm_up, 0, "Leave the first N steps out of the peak rules");
  options.flag("--allow-truncated", budget.allow_truncated,
               "Let a partial log pass: cut off, damaged, of a failed job, or blind to XLA");
  declare_allocator(options, budget.allocator);
}

bool BudgetOptions::has_rule() const {
  return !budget.max_peaks.empty() || budget.has_leak_rule() || baseline_path || budget.max_rss ||
         budget.max_rss_growth;
}

// The files that `check` is given, other than its logs.
struct CheckFiles {
  std::optional<std::string> baseline;
  std::optional<std::string> config;
  std::optional<std::string> junit;
  std::optional<std::string> save_baseline;
};

using Path = std::optional<std::string>;

[[noreturn]] void refuse_output(std::string_view option, const std::string& path, std::string_view what) {
  throw Error("{} would overwrite {}, which is {}. Give it a name of its own.", option, path, what);
}

void refuse_if_same(std::string_view option, const Path& output, const Path& other, std::string_view what) {
  if (output && other && *output != "-" && name_same_file(*output, *other)) refuse_output(option, *output, what);
}

// Empty if there is no such file yet.
std::string first_bytes_at(const Path& path) {
  // TensorFlow's start-up messages come before a text log's first record.
  constexpr size_t kEnoughToTell = 256 * kKiB;
  std::error_code error;
  if (!path || *path == "-" || !std::filesystem::is_regular_file(*path, error)) return "";
  const Input input(*path);
  return std::string(decode(input.open())->peek(kEnoughToTell));
}

// Throws Error if an output would take the place of a log, or of another of these files. A baseline may replace one.
void refuse_overwriting(const CheckFiles& files) {
  refuse_if_same("--junit", files.junit, files.baseline, "the --baseline file");
  refuse_if_same("--junit", files.junit, files.config, "the --config file");
  refuse_if_same("--junit", files.junit, files.save_baseline, "the --save-baseline file");
  refuse_if_same("--save-baseline", files.save_baseline, files.config, "the --config file");

  // With its own name left out, an option takes that of the first log, as in `--junit worker-*.pb`.
  const std::string at_junit = first_bytes_at(files.junit);
  const std::string at_baseline = first_bytes_at(files.save_baseline);
  if (begins_as_baseline(at_junit)) refuse_output("--junit", files.junit.value_or(""), "a baseline");
  if (!at_junit.starts_with("<?xml") && begins_as_log(at_junit))
    refuse_output("--junit", files.junit.value_or(""), "a log");
  if (!begins_as_baseline(at_baseline) && begins_as_log(at_baseline)) {
    refuse_output("--save-baseline", files.save_baseline.value_or(""), "a log");
  }
}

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
    const LogPtr log = log_.open(path);
    log->input.allow_rereading();
    if (std::optional<Baseline> saved = read_baseline(log->input.open(), path)) return *saved;
    return baseline_of(Session::open_each_process(log, question_for(budget)), budget);
  }

  // One unusable log must not hide the results of the others.
  Checked check_file(const std::optional<std::string>& path, size_t file_count, const Budget& budget) const {
    Checked checked;
    LogPtr log;
    const auto attempt = [&](auto work) {
      try {
        work();
      } catch (const Error& error) {
        checked.error = error.what();
        if (checked.processes.empty())
          checked.processes.push_back({.name = path.value_or("-"), .rules = decline_rules(budget, error.what())});
      }
    };
    attempt([&] { log = log_.open(path, file_count); });
    if (!log) return checked;
    if (junit_) output_path(junit_, *log);
    if (save_baseline_) output_path(save_baseline_, *log);
    attempt([&] {
      const std::vector<SessionPtr> sessions = Session::open_each_process(log, question_for(budget));
      for (const SessionPtr& session : sessions) checked.processes.push_back(check_session(*session, budget));
      if (save_baseline_) checked.peaks = baseline_of(sessions, budget);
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
  LogArguments log_;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace mlog

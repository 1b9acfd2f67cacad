// For made-up jobs and bounds, a folded recording gives the answers of the full one.
#include <gtest/gtest.h>

#include <array>
#include <nlohmann/json.hpp>
#include <string>

#include "check/rules.h"
#include "check/words.h"
#include "fold/fold_log.h"
#include "fold/overview.h"
#include "formats/framing.h"
#include "kernels/kernels.h"
#include "leaks/words.h"
#include "oom/words.h"
#include "peak/words.h"
#include "steps/steps.h"
#include "summary/summary.h"
#include "support/exercise.h"
#include "support/long_jobs.h"
#include "support/made_up_jobs.h"

namespace mlog {
namespace {

using Parsed = nlohmann::json;

Parsed parsed_answer(Answer answer) {
  std::erase_if(answer.warnings, [](const Warning& each) { return each.anomaly == Anomaly::kFolded; });
  std::string text;
  Output output(&text, Compression::kNone);
  write_document(to_document(answer), OutputFormat::kJson, {}, output);
  output.commit();
  Parsed json = Parsed::parse(text);
  for (const char* field : {"file", "files"}) json.erase(field);
  return json;
}

Parsed answers_for(const std::string& stream) {
  const LogPtr log = log_in_memory(stream);
  const SessionPtr session = Session::open(log, question_with_totals({}));
  Budget budget;
  budget.max_peaks = {{std::nullopt, kMiB}};
  budget.no_leaks = true;
  FileCheck check = check_session(*session, budget);
  check.name = check.title = "";
  return {{"summary", parsed_answer(summary_answer(std::array<const Session*, 1>{session.get()}, {}))},
          {"steps", parsed_answer(steps_answer(*session, {}, false))["steps"]},
          {"leaks", parsed_answer(leaks_answer(*session, {}, false))},
          {"kernels", parsed_answer(kernels_answer(*session, GroupBy::kKernel, {}))},
          {"lines", parsed_answer(kernels_answer(*Session::open(log, question_with_totals({}, {GroupBy::kLine})),
                                                 GroupBy::kLine, {}))},
          {"peak", parsed_answer(peak_answer(*session, {}, false))},
          {"oom", parsed_answer(oom_answer(*session, failures_of(*session), {}))},
          {"check", parsed_answer(check_answer({&check, 1}))}};
}

// A row for a run of steps has their highest peak, their first level and their sums.
void expect_same_steps(const Parsed& full, const Parsed& folded) {
  size_t next = 0;
  for (const Parsed& row : folded) {
    Parsed expected = full.at(next);
    for (size_t i = 1; i < row.at("count"); ++i) {
      const Parsed& step = full.at(next + i);
      expected["peak_bytes"] = std::max(expected["peak_bytes"], step["peak_bytes"]);
      for (const char* sum : {"allocated_bytes", "retained_bytes"})
        expected[sum] = Bytes{expected[sum]} + Bytes{step[sum]};
    }
    next += size_t{row["count"]};
    for (const auto& [field, value] : expected.items()) ASSERT_EQ(row[field], value) << field << " in " << row;
  }
  EXPECT_EQ(next, full.size());
}

// What docs/long-jobs.md says is lost where steps are merged. The RSS is known for one step of each run, and a level or
// a pile's buffer may be placed a few steps off. Those buffers may have no ids.
bool is_lost_by_merging(const std::string& path, const Parsed& full, const Parsed& folded) {
  static const Pattern estimate("/host/|/fails_at_step$|/check/rules/1/actual_bytes");
  static const Pattern placing("/(evidence|rises|since_step|rise_bytes|last_rise_step|step)$|/check/rules/1/message");
  static const Pattern identity("/(address|allocation_id)$");
  if (estimate.found_in(path) && full.is_number() && folded.is_number())
    return std::abs(double{folded} - double{full}) <= 0.05 * double{full};
  return (placing.found_in(path) && path != "/peak/peaks/0/step") || (identity.found_in(path) && folded.is_null());
}

void expect_same_answers(Parsed full, const std::string& stream) {
  Parsed folded = answers_for(stream);
  expect_same_steps(full["steps"], folded["steps"]);
  const bool is_merged = folded["steps"].size() < full["steps"].size();
  full.erase("steps");
  folded.erase("steps");
  for (const Parsed& change : Parsed::diff(full, folded)) {
    const std::string path = change["path"];
    ASSERT_TRUE(is_merged && change["op"] == "replace" &&
                is_lost_by_merging(path, full[Parsed::json_pointer(path)], change["value"]))
        << change << " for " << full.value(Parsed::json_pointer(path), Parsed());
  }
  EXPECT_NO_THROW(exercise(stream, {}, Folds::kSound));
}

// As the recorder does: it folds what it has whenever that is over the bound, and adds what comes next.
std::string fold_by_instalments(std::string_view stream, Bytes bound, Dice& dice) {
  std::string file;
  while (!stream.empty()) {
    for (const Bytes end = std::ssize(file) + dice.between(bound, 8 * bound);
         !stream.empty() && std::ssize(file) < end;) {
      const size_t size = read_frame_header(stream).size();
      file += stream.substr(0, size);
      stream.remove_prefix(size);
    }
    file = fold_log(*log_in_memory(file), {bound}).bytes;
  }
  return file;
}

class FoldedJob : public testing::TestWithParam<unsigned> {};

TEST_P(FoldedJob, HasTheAnswersOfTheFullOne) {
  const LongJob job = make_up_long_job(GetParam());
  const Parsed full = answers_for(job.stream);
  ASSERT_EQ(full["leaks"]["leaked_bytes"] > 0, job.leaks) << job.description;
  Dice dice(GetParam());
  for (const Bytes bound : {dice.between(24 * kKiB, 32 * kKiB), dice.between(32 * kKiB, std::ssize(job.stream) / 2)}) {
    SCOPED_TRACE(job.description + ", within " + format_size(bound));
    for (const std::string& folded :
         {fold_log(*log_in_memory(job.stream), {bound}).bytes, fold_by_instalments(job.stream, bound, dice)}) {
      EXPECT_LE(std::ssize(folded), bound);
      expect_same_answers(full, folded);
    }
  }
}

TEST_P(FoldedJob, HasTheSameAnswersByItsOverview) {
  const LongJob job = make_up_long_job(GetParam());
  for (const std::string& stream : {job.stream, fold_log(*log_in_memory(job.stream), {32 * kKiB}).bytes}) {
    const Parsed by_records = answers_for(stream);
    const std::optional<std::string> overview = make_overview(log_in_memory(stream)->input);
    ASSERT_EQ(overview.has_value(), by_records["oom"]["failures"].empty()) << job.description;
    EXPECT_EQ(Parsed::diff(by_records, answers_for(stream + overview.value_or(""))), Parsed::array())
        << job.description;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, FoldedJob, testing::Range(0U, 20U));

}  // namespace
}  // namespace mlog

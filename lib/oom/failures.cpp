#include <algorithm>
#include <set>

#include "oom/diagnosis.h"
#include "steps/steps.h"
#include "tf/allocators.h"
#include "tf/failure_limits.h"

namespace mlog {
namespace {

// The session must outlive it, and what it gives.
class FailureSurroundings {
 public:
  explicit FailureSurroundings(const Session& session);

  RunAtFailure around(const LoggedFailure& logged) const;

 private:
  // What an allocator's growing sites hold from this time on.
  struct LeakedLevel {
    Time time;
    Bytes bytes;
  };

  bool ran_out_of(AllocatorId allocator, const LoggedFailure& logged) const;
  bool is_in_first_step(const LoggedFailure& logged) const;
  void add_leak(const LoggedFailure& logged, RunAtFailure& run) const;
  void add_roles(const LoggedFailure& logged, RunAtFailure& run) const;
  void add_host(RunAtFailure& run) const;

  const Session& session_;
  const Run& run_;
  const Leaks& leaks_;
  std::map<AllocatorId, std::vector<LeakedLevel>> leaked_;
  std::map<AllocatorId, const LeakSite*> worst_site_;
};

FailureSurroundings::FailureSurroundings(const Session& session)
    : session_(session), run_(session.run()), leaks_(all_leaks_of(session)) {
  for (const LeakSite& site : leaks_.sites) {
    if (site.verdict() != Verdict::kGrowing) continue;
    worst_site_.try_emplace(site.allocator, &site);
    std::vector<LeakedLevel>& changes = leaked_[site.allocator];
    for (const Buffer* buffer : site.buffers) {
      changes.push_back({buffer->born, buffer->bytes});
      if (buffer->freed != kNever) changes.push_back({buffer->freed, -buffer->bytes});
    }
  }
  for (auto& [allocator, levels] : leaked_) {
    std::ranges::sort(levels, {}, [](const LeakedLevel& change) { return std::pair(change.time, change.bytes); });
    for (size_t i = 1; i < levels.size(); ++i) {
      levels[i].bytes = std::min(kMaxBytes, levels[i].bytes + levels[i - 1].bytes);
    }
  }
}

RunAtFailure FailureSurroundings::around(const LoggedFailure& logged) const {
  RunAtFailure run;
  run.live = logged.live;
  run.step = run_.steps.number_at(logged.span);
  run.steps_done = run_.steps.count_before(logged.span);
  run.steps = &run_.steps;
  run.phase = run_.steps.phases.at(logged.span);
  run.in_first_step = is_in_first_step(logged);
  if (run.phase != kNoPhase && run.step && !run.in_first_step) {
    const std::vector<Round>& rounds = run_.steps.phases[run.phase].rounds;
    run.begins_phase = !rounds.empty() && (rounds.size() == 1 || logged.time < rounds[1].time.first);
  }
  run.leaks = &leaks_;
  run.is_jax = run_.agent.is_jax();
  // What piles up within one step is its activations, or a dataset's buffer.
  if (!run.in_first_step || leaks_.is_of_input_pipeline()) add_leak(logged, run);
  add_roles(logged, run);
  if (run.phase != kNoPhase) {
    const Phase& phase = run_.steps.phases[run.phase];
    if (phase.is_kerass_batches() && phase.kind != PhaseKind::kFit) run.activity = JobActivity::kPredicting;
  }
  // Another phase may have a batch of its own.
  if (run.phase == kNoPhase || run_.steps.phases[run.phase].gives_steps) run.batch_size = batch_size_of(run_);
  if (logged.error && logged.error->is_kill()) add_host(run);
  return run;
}

void FailureSurroundings::add_host(RunAtFailure& run) const {
  // Of the RSS. A smaller leak has not brought a job to any limit.
  constexpr Bytes kPartOfFatalLeak = 20;
  const AgentReport& agent = run_.agent;
  run.ends_in_no_op = agent.last_rise && !agent.last_rise->op_source;
  run.host_was_climbing =
      leaks_.host_climbs() || run.leaked > 0 || agent.last_rise.has_value() || was_climbing_at_end(agent.host_samples);
  run.peak_rss = leaks_.host ? leaks_.host->peak_rss : 0;
  run.machine_memory = agent.machine_memory;
  run.host_leaked = run.leaked + (leaks_.host ? leaks_.host->leaked() : 0) > run.peak_rss / kPartOfFatalLeak;
  run.host_shot_up = agent.last_rise && agent.last_rise->bytes > run.peak_rss / 2;
}

bool FailureSurroundings::ran_out_of(AllocatorId allocator, const LoggedFailure& logged) const {
  const std::string& name = session_.names()[allocator];
  const bool is_host = logged.error && (logged.error->is_kill() || logged.error->kind == ErrorKind::kHostAllocation);
  if (is_host) return !allocator_traits(name).on_device();
  if (logged.failure.allocator.empty()) return allocator == run_.accounts.reported.front();
  return name == logged.failure.allocator;
}

bool FailureSurroundings::is_in_first_step(const LoggedFailure& logged) const {
  // The agent would have seen any loop go round.
  if (run_.steps.list.empty()) return run_.agent.has_agent;
  const std::optional<StepIndex> step = run_.steps.index_at(logged.span);
  const Phases& phases = run_.steps.phases;
  if (step && run_.steps.source == StepSource::kAgentLoop && !phases[phases.at(logged.span)].gives_steps) return false;
  if (step != 0 || (run_.steps.cover_little && !run_.agent.has_agent)) return false;
  // The tail of a log begins in a later step, and lacks most of what the allocator holds.
  Bytes recorded = 0;
  for (const Buffer& buffer : logged.live) recorded += buffer.bytes;
  const bool shows_start = run_.agent.has_agent || recorded >= logged.failure.in_use.value_or(Figure{}).bytes / 2;
  return shows_start && run_.steps.list.front().number <= 1;
}

void FailureSurroundings::add_leak(const LoggedFailure& logged, RunAtFailure& run) const {
  Bytes most = 0;
  for (const auto& [allocator, levels] : leaked_) {
    if (!ran_out_of(allocator, logged)) continue;
    const auto later = std::ranges::upper_bound(levels, logged.time, {}, &LeakedLevel::time);
    if (later == levels.begin()) continue;
    const Bytes bytes = std::max<Bytes>(0, std::prev(later)->bytes);
    run.leaked = std::min(kMaxBytes, run.leaked + bytes);
    if (bytes > most) run.leak_site = worst_site_.at(allocator);
    most = std::max(most, bytes);
  }
}

void FailureSurroundings::add_roles(const LoggedFailure& logged, RunAtFailure& run) const {
  if (logged.live.empty()) return;
  // The copies that were made at the failure do not know how their buffers end.
  std::vector<const Buffer*> live;
  for (const Buffer& copy : logged.live) {
    const Buffer* kept = std::ranges::lower_bound(run_.lifetimes.buffers, copy.born, {}, &Buffer::born);
    const bool is_kept = kept != run_.lifetimes.buffers.end() && kept->born == copy.born && kept->bytes == copy.bytes;
    live.push_back(is_kept ? &*kept : &copy);
  }
  std::ranges::sort(live, {}, &Buffer::born);
  const RoleJudge& judge = role_judge_of(session_);
  const Composition composition = compose(live.front()->allocator, live, logged.time, run_, judge);
  for (Buffer& copy : run.live) {
    const Buffer& own = **std::ranges::lower_bound(composition.buffers, copy.born, {}, &Buffer::born);
    copy.place = own.place;
  }
  run.roles = composition.bytes;
  const bool trains = judge.run_trains() && run_.steps.phases.may_train_in(run.phase);
  if (trains) run.activity = JobActivity::kTrainingStep;
  run.savings = find_savings(composition, run_, trains);
}

std::vector<Diagnosis> diagnose_all(const Session& session) { return diagnose_with(session, {}); }

}  // namespace

bool was_climbing_at_end(std::span<const HostSample> samples) {
  // A healthy job's RSS creeps by a few megabytes, and levels off. This is for a rise too brief for a verdict.
  constexpr Bytes kLeastFatalRise = 16 * kLeastHostLeak;
  constexpr size_t kFewestSamples = 4;
  if (samples.size() < kFewestSamples) return false;
  const Bytes last = samples.back().own;
  int64_t count = 0;
  for (const HostSample& sample : samples) count += sample.count;
  const auto own_after = [&](int64_t before) {
    return std::ranges::find_if(samples, [&](const HostSample& sample) { return (before -= sample.count) < 0; })->own;
  };
  const Bytes at_half = own_after((count - 1) / 2);
  const Bytes at_three_quarters = own_after((count - 1) * 3 / 4);
  return last - at_half >= kLeastFatalRise && last - at_three_quarters >= (last - at_half) / 4;
}

std::vector<Diagnosis> diagnose_with(const Session& session, const GivenFigures& given) {
  const Run& run = session.run();
  if (run.failures.empty() && !run.kill) return {};
  check_failure_count(run.failures.size());
  std::optional<FailureSurroundings> surroundings;
  if (run.input.shows_memory()) surroundings.emplace(session);
  const auto diagnosis_of = [&](const LoggedFailure& logged) {
    RunAtFailure around;
    if (surroundings && logged.run == run.number) {
      around = surroundings->around(logged);
    } else {
      around.live = logged.live;
    }
    return diagnose(logged, std::move(around), *run.names, given);
  };
  std::vector<Diagnosis> failures;
  for (const LoggedFailure& logged : run.failures) {
    if (!run.is_picked || logged.run == run.number) failures.push_back(diagnosis_of(logged));
  }
  if (run.kill) {
    Diagnosis kill = diagnosis_of(*run.kill);
    if (kill.run.host_was_climbing || kill.cause() == FailureCause::kHostMemory) failures.push_back(std::move(kill));
  }
  return failures;
}

const std::vector<Diagnosis>& failures_of(const Session& session) { return session.once<diagnose_all>(); }

}  // namespace mlog

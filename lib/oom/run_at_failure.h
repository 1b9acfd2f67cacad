// What the records of a run add to one of its failures.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "leaks/leaks.h"
#include "model/failure.h"
#include "peak/peak.h"

namespace mlog {

struct RunAtFailure {
  std::optional<int64_t> step;
  bool in_first_step = false;  // Or before it.
  int64_t steps_done = 0;
  std::shared_ptr<const Leaks> leaks;  // Of the whole run. Null if the failure is not in a run with records.
  // What growing sites held of the memory that ran out, and the largest of them.
  Bytes leaked = 0;
  const LeakSite* leak_site = nullptr;
  std::optional<BytesByRole> roles;
  std::vector<Saving> savings;
  bool host_was_climbing = false;
};

// What it is made from must outlive it.
class FailureSurroundings {
 public:
  // `leaks` are those of the whole run.
  FailureSurroundings(const Names& names, const Steps& steps, const Accounts& accounts, const Lifetimes& lifetimes,
                      const AgentReport& agent, Leaks leaks);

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

  const Names& names_;
  const Steps& steps_;
  const Accounts& accounts_;
  const Lifetimes& lifetimes_;
  const AgentReport& agent_;
  std::shared_ptr<const Leaks> leaks_;
  RoleJudge judge_;
  std::map<AllocatorId, std::vector<LeakedLevel>> leaked_;
  std::map<AllocatorId, const LeakSite*> worst_site_;
};

// Whether the process's RSS was still rising when its samples end.
bool was_climbing_at_end(std::span<const HostSample> samples);

}  // namespace mlog

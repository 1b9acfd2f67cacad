// What a buffer is for. No log says so, and it depends on how the buffer ends and on what leaks, so it is judged after
// the replay. docs/fitting.md gives the rules in words.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "leaks/leak_site.h"
#include "model/run.h"
#include "model/steps.h"
#include "tf/kernels.h"

namespace mlog {

enum class Role : uint8_t {
  kWeights,
  kOptimizer,
  kActivations,
  kGradients,
  kInputs,
  kScratch,
  kLeaked,
  kPadding,
  kOther
};

constexpr std::array kRoles{Role::kWeights, Role::kOptimizer, Role::kActivations, Role::kGradients, Role::kInputs,
                            Role::kScratch, Role::kLeaked,    Role::kPadding,     Role::kOther};

// It is the name of a group too, which is sorted like any other.
std::string role_name(Role role);

class BytesByRole {
 public:
  Bytes& operator[](Role role) { return bytes_.at(static_cast<size_t>(role)); }
  Bytes operator[](Role role) const { return bytes_.at(static_cast<size_t>(role)); }

  // What was requested counts for the role, and the rest as padding.
  void add(Role role, const Buffer& buffer);

  Bytes total() const {
    Bytes sum = 0;
    for (const Bytes bytes : bytes_) sum += bytes;
    return sum;
  }
  // Largest first, and only those that have any bytes.
  std::vector<Role> roles() const;

 private:
  std::array<Bytes, kRoles.size()> bytes_{};
};

// Says what one buffer is for, from its maker, its names and its lifetime. What it is made from must outlive it.
class RoleJudge {
 public:
  // `sites` are those of the whole run.
  RoleJudge(const Run& run, std::span<const LeakSite> sites);

  // Where the agent has reported the variables, none is found here: that takes all the buffers of one moment.
  Role role_of(const Buffer& buffer) const;

  bool is_leaked(const Buffer& buffer) const;
  bool is_input(const Buffer& buffer) const;
  bool may_hold_variable(const Buffer& buffer) const;
  VariableKind variable_by_names(const Buffer& buffer) const;
  bool run_trains() const { return trains_; }

 private:
  const KernelRole& said_by(KernelId kernel) const;
  bool outlasts_its_step(const Buffer& buffer) const;
  bool is_of_last_step(const Buffer& buffer) const;
  bool is_constant(const Buffer& buffer) const;
  bool is_scratch(const Buffer& buffer) const;
  Role role_outside_backward_pass(const Buffer& buffer) const;
  Role role_of_plain_op(const Buffer& buffer) const;
  Role role_by_names(const Buffer& buffer) const;

  const Names& names_;
  const Steps& steps_;
  bool knows_variables_;
  bool is_snapshot_;
  bool trains_ = false;
  std::vector<Time> leaked_;  // When each was born, in order.
  std::set<Bytes> variable_sizes_;
  mutable std::vector<std::optional<KernelRole>> kernel_roles_;
};

}  // namespace mlog

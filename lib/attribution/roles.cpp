#include "attribution/roles.h"

#include <algorithm>

#include "base/variant.h"
#include "tf/kernels.h"

namespace mlog {

std::string role_name(Role role) {
  switch (role) {
    case Role::kWeights:
      return "weights";
    case Role::kOptimizer:
      return "optimizer";
    case Role::kActivations:
      return "activations";
    case Role::kGradients:
      return "gradients";
    case Role::kInputs:
      return "inputs";
    case Role::kScratch:
      return "scratch";
    case Role::kLeaked:
      return "leaked";
    case Role::kPadding:
      return "padding";
    case Role::kOther:
      return "other";
  }
  unreachable();
}

void BytesByRole::add(Role role, const Buffer& buffer) {
  const Bytes requested = std::min(buffer.requested, buffer.bytes);
  (*this)[role] += requested;
  (*this)[Role::kPadding] += buffer.bytes - requested;
}

std::vector<Role> BytesByRole::roles() const {
  std::vector<Role> present;
  std::ranges::copy_if(kRoles, std::back_inserter(present), [&](Role role) { return (*this)[role] > 0; });
  std::ranges::stable_sort(present, std::greater(), [&](Role role) { return (*this)[role]; });
  return present;
}

RoleJudge::RoleJudge(const Run& run, std::span<const LeakSite> sites)
    : names_(*run.names),
      steps_(run.steps),
      knows_variables_(!run.agent.variables.empty()),
      is_snapshot_(run.agent.is_snapshot) {
  for (const LeakSite& site : sites) {
    if (site.verdict() != Verdict::kGrowing) continue;
    for (const Buffer* buffer : site.buffers) leaked_.push_back(buffer->born);
  }
  std::ranges::sort(leaked_);
  trains_ = run.agent.is_jax() && std::ranges::any_of(run.steps.phases.all, &Phase::trains);
  for (const JobVariable& variable : run.agent.variables) {
    variable_sizes_.insert(variable.bytes);
    if (variable.of_optimizer) trains_ = true;
  }
  for (const Buffer& buffer : run.lifetimes.buffers) {
    if (buffer.phase == OpPhase::kBackward || said_by(buffer.kernel).backward) trains_ = true;
    if (!knows_variables_ && variable_by_names(buffer) != VariableKind::kNone) variable_sizes_.insert(buffer.requested);
  }
}

const KernelRole& RoleJudge::said_by(KernelId kernel) const {
  std::optional<KernelRole>& known = at_or_add(kernel_roles_, kernel);
  if (!known) known = kernel_role(names_[kernel]);
  return *known;
}

Role RoleJudge::role_of(const Buffer& buffer) const {
  if (buffer.origin == Origin::kOpcodeInBlock || buffer.origin == Origin::kRestOfBlock) return Role::kScratch;
  if (is_snapshot_) return Role::kOther;
  if (is_leaked(buffer)) return Role::kLeaked;
  if (!knows_variables_ && may_hold_variable(buffer)) {
    const VariableKind variable = variable_by_names(buffer);
    if (variable == VariableKind::kWeight) return Role::kWeights;
    if (variable == VariableKind::kSlot) return Role::kOptimizer;
    if (variable == VariableKind::kUnclear) return Role::kOther;
  }
  if (is_input(buffer)) return Role::kInputs;
  if (is_scratch(buffer)) return Role::kScratch;
  const KernelRole kernel = said_by(buffer.kernel);
  if (kernel.backward || buffer.phase == OpPhase::kBackward || buffer.phase == OpPhase::kUpdate)
    return Role::kGradients;
  return role_outside_backward_pass(buffer);
}

Role RoleJudge::role_outside_backward_pass(const Buffer& buffer) const {
  if (buffer.phase == OpPhase::kInFunction || (is_constant(buffer) && knows_variables_)) {
    // A gradient that a function returns, or a variable's old value while the update makes the new one.
    if (trains_ && variable_sizes_.contains(buffer.requested)) return Role::kGradients;
    // Without records, all that a function makes is like this. Only what it returns is known to be a result.
    const bool is_result = buffer.origin == Origin::kCalled || buffer.reach == Reach::kPassedOn;
    if (is_constant(buffer) || !is_result) return Role::kOther;
    return Role::kActivations;
  }
  if (is_constant(buffer)) return Role::kOther;
  if (buffer.phase == OpPhase::kForward) return role_of_plain_op(buffer);
  return role_by_names(buffer);
}

Role RoleJudge::role_of_plain_op(const Buffer& buffer) const {
  const bool is_set_up = !steps_.list.empty() && !steps_.index_at(buffer.owner);
  if (!is_set_up) return Role::kActivations;
  // What the user made beforehand and keeps for the steps, and is no variable, is their data.
  if (outlasts_its_step(buffer) && names_[buffer.place].layer.empty()) return Role::kInputs;
  return Role::kOther;
}

Role RoleJudge::role_by_names(const Buffer& buffer) const {
  const bool is_of_graph =
      buffer.origin == Origin::kOpInBlock || (buffer.origin == Origin::kTensor && buffer.reach != Reach::kUnknown);
  // An eager op is named by its type, which is the same in both passes. What lasts may be a variable.
  if (!is_of_graph) return Role::kOther;
  const KernelRole kernel = said_by(buffer.kernel);
  // A step that fails frees its layers' results only after its last record.
  const bool is_left_by_last_step = is_of_last_step(buffer) && kernel.has_scope && !kernel.update;
  if (buffer.origin != Origin::kOpInBlock && outlasts_its_step(buffer) && !is_left_by_last_step) return Role::kOther;
  if (kernel.update) return Role::kGradients;
  if (trains_ && !kernel.has_scope && variable_sizes_.contains(buffer.requested)) return Role::kGradients;
  return Role::kActivations;
}

bool RoleJudge::is_leaked(const Buffer& buffer) const { return std::ranges::binary_search(leaked_, buffer.born); }

bool RoleJudge::is_input(const Buffer& buffer) const {
  if (buffer.origin == Origin::kOpInBlock) return false;
  if (buffer.phase == OpPhase::kInput || said_by(buffer.kernel).input) return true;
  return said_by(buffer.later_name).input;
}

// A constant may be the first value of a variable, which the first update replaces.
bool RoleJudge::may_hold_variable(const Buffer& buffer) const {
  if (buffer.phase == OpPhase::kInput || buffer.origin == Origin::kOpInBlock) return false;
  return outlasts_its_step(buffer) || is_constant(buffer);
}

// The kernel that reads a variable says more than the one that made its buffer.
VariableKind RoleJudge::variable_by_names(const Buffer& buffer) const {
  const VariableKind later = said_by(buffer.later_name).variable;
  if (later == VariableKind::kWeight || later == VariableKind::kSlot) return later;
  return std::max(later, said_by(buffer.kernel).variable);
}

bool RoleJudge::outlasts_its_step(const Buffer& buffer) const {
  if (buffer.freed == kNever) return true;
  if (steps_.list.empty()) return buffer.reach != Reach::kOneKernel;
  const std::optional<StepIndex> step = steps_.index_at(buffer.owner);
  if (step != steps_.index_at(buffer.freed_span)) return true;
  // No step follows the last, but its variables are freed only at exit.
  return is_of_last_step(buffer) && buffer.freed > steps_.spans[steps_.list.back().span].last;
}

bool RoleJudge::is_of_last_step(const Buffer& buffer) const {
  return !steps_.list.empty() && steps_.index_at(buffer.owner) == steps_.list.size() - 1;
}

// What only the trace shows has the unknown step id too.
bool RoleJudge::is_constant(const Buffer& buffer) const {
  if (buffer.special_step_id == kUnknownStepId) return said_by(buffer.kernel).is_none;
  return buffer.special_step_id != 0;
}

bool RoleJudge::is_scratch(const Buffer& buffer) const {
  if (buffer.origin == Origin::kOpInBlock) return false;
  if (said_by(buffer.kernel).scratch) return true;
  // A kernel that gives a variable a new buffer does not output it either.
  if (buffer.reach == Reach::kOneKernel) return steps_.list.empty() || !outlasts_its_step(buffer);
  // Inside a call, each tensor has a record.
  const Span& span = steps_.spans[buffer.owner];
  const bool is_call = span.kind == SpanKind::kCall || (span.kind == SpanKind::kSession && span.announced);
  return buffer.origin == Origin::kUnnamed && is_call && buffer.freed <= span.last;
}

}  // namespace mlog

#include "tf/jax.h"

#include "base/pattern.h"
#include "base/text.h"

namespace mlog {

bool is_jax_argument(std::string_view kernel) { return kernel == "(arguments put on the device)"; }

bool is_jax_transfer(std::string_view kernel) { return kernel == "device_put" || is_jax_argument(kernel); }

bool is_jax_module(std::string_view module) {
  return module.starts_with("jit_") || module.starts_with("pjit_") || module.starts_with("pmap_");
}

bool is_jax_loop(std::string_view op_name) { return op_name.ends_with("/while"); }

bool is_under_jax_checkpoint(std::string_view op_name) { return contains(op_name, "/checkpoint/"); }

OpPhase pass_of_jax_op(std::string_view op_name) {
  if (contains(op_name, "/rematted_computation/")) return OpPhase::kForward;
  if (contains(op_name, "transpose(")) return OpPhase::kBackward;
  return contains(op_name, "jvp(") ? OpPhase::kForward : OpPhase::kUnknown;
}

std::vector<std::string_view> scopes_of_jax_op(std::string_view op_name) {
  static const Pattern transformed(R"(^(?:(?:jvp|transpose|vmap)\()*([^()]*)\)*$)");
  static const Pattern plumbing(R"(^(|while|body(_pred)?|cond|scan|branch_\d+_fun|checkpoint|remat|shard_map)"
                                R"(|rematted_computation|\w+_call(_jaxpr)?|.*->.*)$)");
  // A fusion may list several.
  op_name = take_until(op_name, ';');
  std::vector<std::string_view> scopes;
  while (contains(op_name, "/")) {
    const auto scope = transformed.groups<1>(take_until(op_name, '/'));
    if (!scope || plumbing.found_in((*scope)[0])) continue;
    // The backward pass may begin the path anew, and a module that is wrapped repeats its name.
    if (!scopes.empty() && scopes.front() == (*scope)[0]) scopes.clear();
    if (scopes.empty() || scopes.back() != (*scope)[0]) scopes.push_back((*scope)[0]);
  }
  return scopes;
}

}  // namespace mlog

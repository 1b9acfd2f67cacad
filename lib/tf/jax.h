// What memlog knows about JAX: the names that it gives XLA, and those that the agent gives its calls.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/ids.h"

namespace mlog {

// If this hook of the agent's has failed, it sees only the arrays that are live between steps.
constexpr std::string_view kHookForJaxCalls = "JAX's calls";

constexpr int64_t kMostQueuedJaxCalls = 32;

// Whether buffers of this name were put on a device from the host, or from another device.
bool is_jax_transfer(std::string_view kernel);
// Whether JAX made them for a call, from its NumPy arguments. They last until the call has run.
bool is_jax_argument(std::string_view kernel);
bool is_jax_module(std::string_view module);

// These are for an instruction's op_name, as in "jit(step)/transpose(jvp(Net))/Dense_0/dot_general".

// XLA makes the arrays that a scan fills in, and gives them no name.
bool is_jax_loop(std::string_view op_name);
bool is_under_jax_checkpoint(std::string_view op_name);
// kUnknown if no gradient is taken of it.
OpPhase pass_of_jax_op(std::string_view op_name);
// Those that the job's code has named, outermost first: "Net" and "Dense_0".
std::vector<std::string_view> scopes_of_jax_op(std::string_view op_name);

}  // namespace mlog

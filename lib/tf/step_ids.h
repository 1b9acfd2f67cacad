#pragma once

#include <cstdint>
#include <string_view>

namespace mlog {

// Eager kernels all run under this id, throughout the run.
constexpr int64_t kEagerStepId = 0;
// A Session counts its steps from here.
constexpr int64_t kFirstSessionStepId = 1;
// An allocation made outside any kernel.
constexpr int64_t kUnknownStepId = -6;

// -1 to -6 have fixed meanings, and are never steps.
constexpr bool is_special_step_id(int64_t id) { return id < 0 && id >= kUnknownStepId; }

// The call of a function has a random negative id.
constexpr bool is_function_call_id(int64_t id) { return id < kUnknownStepId; }

// "constant folding" for -1, and so on to -6.
std::string_view special_step_name(int64_t id);

// Whether text has the form of a step record's handle: "feeds->fetches", or a hash.
bool is_step_handle(std::string_view text);

}  // namespace mlog

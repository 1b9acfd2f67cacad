// What the files, functions, ops and variables in a traceback or an error say about the job.
#pragma once

#include <string_view>

#include "model/failure.h"

namespace mlog {

// JAX reads both names of its share of a GPU, and raises an error if both are set. Older releases know only the first.
constexpr std::string_view kFractionVariable = "XLA_PYTHON_CLIENT_MEM_FRACTION";
constexpr std::string_view kNewFractionVariable = "XLA_CLIENT_MEM_FRACTION";

// Whose code a line of a log, or a file in a traceback, comes from.
Framework framework_in_line(std::string_view line);

// Not a library's, nor Python's own, nor a copy that AutoGraph has rewritten.
bool is_users_file(std::string_view path);

// Of a Python function, or of a program that was traced or compiled from one.
JobActivity activity_of_function(std::string_view name);
// Of one of the user's files.
JobActivity activity_of_file(std::string_view path);
// Of a line of code in a traceback. Keras hides its own frames, so the call may be all that shows.
JobActivity activity_of_code(std::string_view line);
// Of TensorFlow's kernel, or of XLA's op with its scopes.
JobActivity activity_of_op(std::string_view name);

}  // namespace mlog

// A job's output that is stored inside JSON: in a Jupyter notebook, or a line at a time, as Docker and Kubernetes'
// collectors do. Only strings are wanted, so no tree is built, and depth and size cost nothing.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlog {

// The output inside one line of JSON. Nothing when the line is not such JSON.
std::optional<std::string> unwrap_json_line(std::string_view line);

}  // namespace mlog

#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace mlog {

// The program's output inside one line of JSON, as Docker, Kubernetes' collectors and notebooks store it.
// Nothing when the line is not such JSON.
std::optional<std::string> unwrap_json_line(std::string_view line);

}  // namespace mlog

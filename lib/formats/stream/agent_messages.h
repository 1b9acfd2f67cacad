#pragma once

#include <optional>

#include "memlog.pb.h"
#include "model/agent_fact.h"

namespace mlog {

// Nothing if the record is of another kind.
std::optional<AgentFact> to_agent_fact(const ::memlog::Record& record);

}  // namespace mlog

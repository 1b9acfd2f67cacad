#pragma once

#include "memlog.pb.h"
#include "model/agent_fact.h"

namespace mlog {

void fill_agent_message(const AgentFact& fact, ::memlog::Record& record);

}  // namespace mlog

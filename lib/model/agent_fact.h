// What the agent reports from inside a job, other than each op's begin and end. memlog.proto explains each field.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "base/sizes.h"

namespace mlog {

using OpSiteId = uint32_t;
using LoopId = uint32_t;
constexpr LoopId kNoLoop = 0;

enum class LoopKind : uint8_t { kUser, kTrain, kTest, kPredict };

namespace fact {

struct AgentStart {
  uint32_t pid = 0;
  std::string python{};
};

struct HookFailure {
  std::string hook;
  std::string error;
};

struct LogLevel {
  int level = 0;
};

struct OpSite {
  OpSiteId id = 0;
  std::string op{};
  std::string source{};
  std::string layer{};
  LoopId loop = kNoLoop;
  bool gradient = false;
  bool optimizer = false;
};

struct GraphNode {
  std::string name;
  OpSiteId site = 0;
  std::vector<std::string> callees{};
};

struct Graph {
  std::string function;
  std::vector<GraphNode> nodes{};
};

struct Loop {
  LoopId id = kNoLoop;
  LoopId parent = kNoLoop;
  LoopId same_as = kNoLoop;
  LoopKind kind = LoopKind::kUser;
  std::string source{};
  bool in_generator = false;
};

struct Iteration {
  LoopId loop = kNoLoop;
  bool fetched = false;
};

struct EndOfData {
  LoopId loop = kNoLoop;
};

struct HostMemory {
  Bytes resident = 0;
  Bytes anonymous = 0;
  Bytes peak = 0;
};

struct ModelMade {
  std::string source;
};

struct Holder {
  uint32_t scan = 0;
  std::string path{};
  int64_t tensors = 0;
  std::vector<uint64_t> addresses{};
  Bytes array_bytes = 0;
};

struct Variable {
  uint32_t id = 0;
  std::string name{};
  Bytes bytes = 0;
  bool of_optimizer = false;
  std::string source{};
  std::string layer{};
};

struct VariableGone {
  uint32_t id = 0;
};

struct Batch {
  int64_t size = 0;
};

}  // namespace fact

using AgentFact = std::variant<fact::AgentStart, fact::HookFailure, fact::LogLevel, fact::OpSite, fact::Graph,
                               fact::Loop, fact::Iteration, fact::EndOfData, fact::HostMemory, fact::ModelMade,
                               fact::Holder, fact::Variable, fact::VariableGone, fact::Batch>;

}  // namespace mlog

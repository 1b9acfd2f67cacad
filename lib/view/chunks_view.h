#pragma once

#include "analyze/diagnosis.h"
#include "view/subject.h"

namespace mlog {

enum class ChunkState : uint8_t { kAll, kInUse, kFree };

struct ChunkOptions {
  ChunkState state = ChunkState::kAll;
  std::optional<Pattern> op{};
  bool history = false;
  RowOptions rows{};
};

Document chunks_document(const Subject& subject, const Diagnosis& failure, const ChunkOptions& options);

}  // namespace mlog

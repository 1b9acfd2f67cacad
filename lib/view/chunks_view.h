#pragma once

#include "analyze/chunk_list.h"
#include "analyze/diagnosis.h"
#include "view/answer.h"
#include "view/replayed_log.h"

namespace mlog {

struct ChunkOptions {
  ChunkFilter filter{};
  bool history = false;
  RowOptions rows{};
};

Answer chunks_answer(const ReplayedLog& log, const Diagnosis& failure, const ChunkOptions& options);

}  // namespace mlog

#pragma once

#include <map>
#include <string>
#include <vector>

#include "support/log_builder.h"

namespace mlog {

// Writes the log of a traced job in which the agent runs.
class AgentJob {
 public:
  struct Tensor {
    int64_t id;
    Bytes bytes;
    uint64_t address;
  };

  static constexpr int kMainThread = 100;

  explicit AgentJob(std::string allocator = "GPU_0_bfc");

  // Returns its id. Its source is "job.py:" and that.
  LoopId loop(LoopId parent = kNoLoop, std::string_view kind = "USER_LOOP", std::string_view details = "");
  // The ops that follow are in this loop.
  AgentJob& iterate(LoopId loop, bool fetched = false);
  AgentJob& go_on_in(LoopId loop);

  // `details` are more fields of the op's site.
  int site(std::string_view op, std::string_view source, std::string_view details = "");
  AgentJob& begin(std::string_view op, std::string_view source, std::string_view details = "");
  AgentJob& end();
  // An op whose result is kept, and one whose result is freed at once.
  Tensor keep(std::string_view op, std::string_view source, Bytes bytes = kKiB);
  AgentJob& run(std::string_view op, Bytes bytes = kKiB, std::string_view details = "");
  // A gradient, and an update of the weights.
  AgentJob& train(Bytes bytes = kKiB);

  // Only the trace shows it, on the thread that the log is in.
  Tensor allocate(Bytes bytes);
  // A kernel of a function's call allocates it.
  Tensor allocate_in(std::string_view kernel, int64_t call, Bytes bytes = kKiB);
  AgentJob& release(const Tensor& tensor);

  AgentJob& rss(Bytes anonymous);
  AgentJob& holder(int scan, std::string_view path, const std::vector<Tensor>& tensors, Bytes array_bytes = 0,
                   std::string_view details = "");

  LogBuilder& log() { return log_; }
  Run replay() const { return log_.replay(); }

 private:
  LogBuilder log_;
  std::string allocator_;
  std::map<std::string, int> sites_;
  LoopId loops_ = 0;
  LoopId current_loop_ = kNoLoop;
  int64_t allocations_ = 0;
  uint64_t next_address_ = 1 << 20;
};

}  // namespace mlog

#pragma once

#include <string>
#include <vector>

#include "model/notice.h"
#include "replay/agent/job_code.h"

namespace mlog {

// Finds XLA's blocks of temporaries among the buffers that only the trace shows, by their exact sizes.
class XlaJoin {
 public:
  explicit XlaJoin(Names& names) : names_(names) {}

  // A plan with impossible sizes is dropped.
  void add(XlaPlan plan);
  bool has_size(Bytes requested) const { return !by_size_.empty() && by_size_.contains(requested); }
  // `running` is the function that Python waits on, if that is known. Empty if no program of it has such a block.
  BlockId find(Bytes requested, JobCode& code, JobCode::Graph* running);

 private:
  struct Program {
    XlaPlan plan;
    std::string function;
    BlockId block{};  // From its first use on.
  };

  XlaBlock resolve(const XlaPlan& plan, const JobCode& code, JobCode::Graph* graph);

  Names& names_;
  IntegerMap<Bytes, std::vector<Program>> by_size_;
};

}  // namespace mlog

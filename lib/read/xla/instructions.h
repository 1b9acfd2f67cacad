#pragma once

#include <map>
#include <string>
#include <vector>

#include "hlo.pb.h"
#include "model/xla_plan.h"

namespace mlog {

// The instructions of a compiled program, which must outlive this.
class Instructions {
 public:
  explicit Instructions(const ::memlog::xla::Module& module);

  // The names, type and shape of the value that is defined there.
  XlaValue describe(const ::memlog::xla::LogicalBuffer::Location& location) const;

 private:
  using Instruction = ::memlog::xla::Instruction;

  std::string op_name_of(const Instruction& instruction) const;
  std::string first_user_of(const Instruction& instruction) const;

  std::map<int64_t, const Instruction*> by_id_;
  std::map<int64_t, const ::memlog::xla::Computation*> computations_;
  std::map<int64_t, std::vector<const Instruction*>> users_;
};

}  // namespace mlog

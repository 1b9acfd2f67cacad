#pragma once

#include <map>
#include <string>
#include <vector>

#include "hlo.pb.h"
#include "model/notice.h"

namespace mlog {

// The instructions of a compiled program, which must outlive this.
class Instructions {
 public:
  explicit Instructions(const ::memlog::xla::Module& module);

  // The names, type and shape of the value that is defined there.
  XlaValue describe(const ::memlog::xla::LogicalBuffer::Location& location) const;
  // Where in the program's order an instruction runs, and the last one that needs its value. All that a loop or a call
  // runs has the place of that.
  uint32_t place_of(int64_t instruction) const;
  uint32_t place_of_last_use(int64_t instruction) const;
  bool is_parameter(int64_t instruction) const;

 private:
  using Instruction = ::memlog::xla::Instruction;

  void note_places(const ::memlog::xla::Module& module);
  std::string op_name_of(const Instruction& instruction) const;
  std::string first_user_of(const Instruction& instruction) const;

  std::map<int64_t, const Instruction*> by_id_;
  std::map<int64_t, const ::memlog::xla::Computation*> computations_;
  std::map<int64_t, std::vector<const Instruction*>> users_;
  std::map<int64_t, uint32_t> places_;
};

}  // namespace mlog

// How a program that XLA compiled uses its block of temporaries. memlog.proto explains each field, under XlaBlock.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/sizes.h"
#include "model/dtype.h"

namespace mlog {

struct XlaValue {
  std::string op_name{};
  std::string used_by{};
  std::string opcode{};
  Dtype dtype{};
  std::optional<std::vector<int64_t>> shape{};
  Bytes bytes = 0;
  uint32_t made_at = 0;
  uint32_t freed_at = 0;
  Bytes borrowed_bytes = 0;
};

struct XlaPlan {
  std::string module;
  Bytes bytes = 0;
  bool shares_size = false;
  std::vector<XlaValue> values{};
};

}  // namespace mlog

// The shapes and enums of the schema, and what they are in the model. The reader and the writer share them.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/variant.h"
#include "memlog.pb.h"
#include "model/failure.h"

namespace mlog {

// A Dtype is a number of this very enum, which is open to those that the schema does not list.
inline ::memlog::tensorflow::DataType to_data_type(Dtype dtype) { return ::memlog::tensorflow::DataType{dtype.number}; }

inline void fill_shape(std::span<const int64_t> dimensions, ::memlog::tensorflow::TensorShapeProto& shape) {
  for (const int64_t size : dimensions) shape.add_dim()->set_size(size);
}

inline std::vector<int64_t> dimensions_of(const ::memlog::tensorflow::TensorShapeProto& shape) {
  std::vector<int64_t> dimensions;
  for (const auto& dimension : shape.dim()) dimensions.push_back(dimension.size());
  return dimensions;
}

constexpr std::array kFrameworks{std::pair{Framework::kUnknown, ::memlog::UNKNOWN_FRAMEWORK},
                                 std::pair{Framework::kTensorFlow, ::memlog::TENSORFLOW},
                                 std::pair{Framework::kJax, ::memlog::JAX}};

constexpr std::array kErrorKinds{std::pair{ErrorKind::kKernel, ::memlog::FailedTensor::KERNEL},
                                 std::pair{ErrorKind::kCopy, ::memlog::FailedTensor::COPY},
                                 std::pair{ErrorKind::kXla, ::memlog::FailedTensor::XLA},
                                 std::pair{ErrorKind::kTpuCompiler, ::memlog::FailedTensor::TPU_COMPILER},
                                 std::pair{ErrorKind::kTpuBuffer, ::memlog::FailedTensor::TPU_BUFFER},
                                 std::pair{ErrorKind::kDriver, ::memlog::FailedTensor::DRIVER},
                                 std::pair{ErrorKind::kHostAllocation, ::memlog::FailedTensor::HOST_ALLOCATION},
                                 std::pair{ErrorKind::kKernelKill, ::memlog::FailedTensor::KERNEL_KILL},
                                 std::pair{ErrorKind::kSlurmKill, ::memlog::FailedTensor::SLURM_KILL},
                                 std::pair{ErrorKind::kLimitKill, ::memlog::FailedTensor::LIMIT_KILL},
                                 std::pair{ErrorKind::kKilled, ::memlog::FailedTensor::KILLED},
                                 std::pair{ErrorKind::kUnknownWords, ::memlog::FailedTensor::UNKNOWN_WORDS}};

constexpr std::array kShortages{std::pair{Shortage::kScratchRefused, ::memlog::HarmlessWarning::SCRATCH_REFUSED},
                                std::pair{Shortage::kDriverRefused, ::memlog::HarmlessWarning::DRIVER_REFUSED},
                                std::pair{Shortage::kPinnedRefused, ::memlog::HarmlessWarning::PINNED_REFUSED},
                                std::pair{Shortage::kLargeOnHost, ::memlog::HarmlessWarning::LARGE_ON_HOST},
                                std::pair{Shortage::kOverBudget, ::memlog::HarmlessWarning::OVER_BUDGET}};

template <typename Model, typename Schema, size_t N>
Schema in_schema(const std::array<std::pair<Model, Schema>, N>& table, Model value) {
  for (const auto& [model, schema] : table) {
    if (model == value) return schema;
  }
  unreachable();
}

// Nothing for a value that is newer than this program.
template <typename Model, typename Schema, size_t N>
std::optional<Model> in_model(const std::array<std::pair<Model, Schema>, N>& table, Schema value) {
  for (const auto& [model, schema] : table) {
    if (schema == value) return model;
  }
  return std::nullopt;
}

}  // namespace mlog

// The parts of the schema that more than one source converts: shapes, enums, and the messages about a failure. Every
// string that is written goes through valid_utf8, since stock parsers refuse a whole message for one bad byte.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/variant.h"
#include "formats/limits.h"
#include "memlog.pb.h"
#include "model/failure.h"

namespace mlog {

namespace pb = ::memlog;

// A Dtype is a number of this very enum, which is open to those that the schema does not list.
inline pb::tensorflow::DataType to_data_type(Dtype dtype) { return pb::tensorflow::DataType{dtype.number}; }

inline void fill_shape(std::span<const int64_t> dimensions, pb::tensorflow::TensorShapeProto& shape) {
  for (const int64_t size : dimensions) shape.add_dim()->set_size(size);
}

inline std::vector<int64_t> dimensions_of(const pb::tensorflow::TensorShapeProto& shape) {
  check_dimensions(shape.dim_size());
  std::vector<int64_t> dimensions;
  for (const auto& dimension : shape.dim()) dimensions.push_back(dimension.size());
  return dimensions;
}

// An enum of the model and one of the schema are joined by a table of pairs.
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

Chunk chunk_from_message(const pb::tensorflow::MemChunk& chunk);
// Its name, lists and counts. The bytes in use and the peak are left to the caller, who knows how exact they are.
Failure failure_from_dump(const pb::tensorflow::MemoryDump& dump);

Failure to_failure(const pb::AllocationFailure& message);
void fill_failure(const Failure& failure, pb::AllocationFailure& message);

RaisedError to_raised_error(const pb::FailedTensor& message);
void fill_error(const RaisedError& error, pb::FailedTensor& message);

MemoryWarning to_memory_warning(const pb::HarmlessWarning& message);
void fill_warning(const MemoryWarning& warning, pb::HarmlessWarning& message);

}  // namespace mlog

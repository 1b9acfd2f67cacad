#include "tf/dtype.h"

#include <array>

#include "base/pattern.h"
#include "base/text.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

struct DtypeInfo {
  int32_t number;
  std::string_view log_name;
  int width;                       // 0: not fixed, or less than a byte.
  std::string_view python_name{};  // If it is not the log's name in lower case.
};

constexpr int32_t kReferenceOffset = 100;
constexpr std::string_view kReferenceSuffix = "_REF";

// clang-format off
constexpr auto kDtypes = std::to_array<DtypeInfo>({
    {1, "FLOAT", 4, "float32"}, {2, "DOUBLE", 8, "float64"}, {3, "INT32", 4}, {4, "UINT8", 1}, {5, "INT16", 2},
    {6, "INT8", 1}, {7, "STRING", 0}, {8, "COMPLEX64", 8}, {9, "INT64", 8}, {10, "BOOL", 1}, {11, "QINT8", 1},
    {12, "QUINT8", 1}, {13, "QINT32", 4}, {14, "BFLOAT16", 2}, {15, "QINT16", 2}, {16, "QUINT16", 2},
    {17, "UINT16", 2}, {18, "COMPLEX128", 16}, {19, "HALF", 2, "float16"}, {20, "RESOURCE", 0}, {21, "VARIANT", 0},
    {22, "UINT32", 4}, {23, "UINT64", 8}, {24, "FLOAT8_E5M2", 1}, {25, "FLOAT8_E4M3FN", 1},
    {26, "FLOAT8_E4M3FNUZ", 1}, {27, "FLOAT8_E4M3B11FNUZ", 1}, {28, "FLOAT8_E5M2FNUZ", 1}, {29, "INT4", 0},
    {30, "UINT4", 0}, {31, "INT2", 0}, {32, "UINT2", 0}, {33, "FLOAT4_E2M1FN", 0}});
// clang-format on

const DtypeInfo* info_of(Dtype dtype) {
  for (const DtypeInfo& info : kDtypes) {
    if (dtype.number == info.number || dtype.number == info.number + kReferenceOffset) return &info;
  }
  return nullptr;
}

// Smaller than this, two equal sides are more likely an image's or a head's than a sequence's.
constexpr int64_t kShortestLongSequence = 256;
// No hidden layer is as wide as a vocabulary.
constexpr int64_t kSmallestVocabulary = 20'000;

bool ends_in_large_square(std::span<const int64_t> shape) {
  return shape.size() >= 3 && shape.back() >= kShortestLongSequence && shape.back() == shape[shape.size() - 2];
}

}  // namespace

Dtype dtype_from_log_name(std::string_view name) {
  int32_t offset = 0;
  if (name.ends_with('F') && name.ends_with(kReferenceSuffix)) {
    name.remove_suffix(kReferenceSuffix.size());
    offset = kReferenceOffset;
  }
  for (const DtypeInfo& info : kDtypes) {
    // This runs for each record, and the first letter saves most of the comparisons.
    if (name.starts_with(info.log_name[0]) && name == info.log_name) return {info.number + offset};
  }
  return {};
}

Dtype dtype_from_error_name(std::string_view name) {
  std::string upper(name);
  for (char& c : upper) {
    if (c >= 'a' && c <= 'z') c = static_cast<char>(c - 'a' + 'A');
  }
  return dtype_from_log_name(upper);
}

Dtype dtype_from_python_name(std::string_view name) {
  for (const DtypeInfo& info : kDtypes) {
    if (dtype_name({info.number}) == name) return {info.number};
  }
  return {};
}

std::optional<std::string> dtype_name(Dtype dtype) {
  if (!dtype.known()) return std::nullopt;
  const DtypeInfo* info = info_of(dtype);
  if (info == nullptr) return "dtype_" + std::to_string(dtype.number);
  if (!info->python_name.empty()) return std::string(info->python_name);
  return lowercase(info->log_name);
}

std::optional<int> dtype_width(Dtype dtype) {
  const DtypeInfo* info = info_of(dtype);
  if (info == nullptr || info->width == 0) return std::nullopt;
  return info->width;
}

std::optional<Bytes> tensor_bytes(const std::optional<std::vector<int64_t>>& shape, std::optional<int> width) {
  if (!shape || !width) return std::nullopt;
  Bytes bytes = *width;
  for (const int64_t size : *shape) {
    if (__builtin_mul_overflow(bytes, size, &bytes) || !is_valid_size(bytes)) return std::nullopt;
  }
  return bytes;
}

std::optional<TensorGuess> guess_tensor(std::string_view op, std::span<const int64_t> shape) {
  static const Pattern compiled(R"(^(\w*PartitionedCall(_\d+)?/?)+$|xla_run$|^_?Xla(Launch|Run))");
  static const Pattern initialiser(
      R"(Initializer/|^(Stateless)?(Random(Uniform|StandardNormal|Normal)|TruncatedNormal))");
  static const Pattern of_images(R"((?i)conv\d?[d_/]|conv$|convolution|pool|batch_?norm|up_?sampl|resize)");
  static const Pattern of_attention(R"((?i)attention|attn|softmax|einsum|batchmatmul)");
  if (op == "_EagerConst") return TensorGuess::kWholeArray;
  if (compiled.found_in(op)) return TensorGuess::kCompiledStep;
  if (shape.size() < 2) return std::nullopt;
  if (kernel_role(op).update && !kernel_role(op).backward) return TensorGuess::kOptimizerState;
  if (initialiser.found_in(op)) return TensorGuess::kWeight;
  if (shape.size() >= 4 && of_images.found_in(op) && !op.ends_with("BackpropFilter")) return TensorGuess::kFeatureMaps;
  if (ends_in_large_square(shape) && of_attention.found_in(op)) return TensorGuess::kAttentionScores;
  if (shape.size() == 3 && shape.back() >= kSmallestVocabulary) return TensorGuess::kLogits;
  return std::nullopt;
}

}  // namespace mlog

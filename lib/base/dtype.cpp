#include "base/dtype.h"

#include <array>

#include "base/text.h"

namespace mlog {
namespace {

struct DtypeInfo {
  std::string_view log_name;
  int width;
};

constexpr int32_t kReferenceOffset = 100;
constexpr std::string_view kReferenceSuffix = "_REF";

// Indexed by the enum's value.
// clang-format off
constexpr std::array<DtypeInfo, 34> kDtypes{{
    {"INVALID", 0}, {"FLOAT", 4}, {"DOUBLE", 8}, {"INT32", 4}, {"UINT8", 1}, {"INT16", 2}, {"INT8", 1},
    {"STRING", 0}, {"COMPLEX64", 8}, {"INT64", 8}, {"BOOL", 1}, {"QINT8", 1}, {"QUINT8", 1}, {"QINT32", 4},
    {"BFLOAT16", 2}, {"QINT16", 2}, {"QUINT16", 2}, {"UINT16", 2}, {"COMPLEX128", 16}, {"HALF", 2}, {"RESOURCE", 0},
    {"VARIANT", 0}, {"UINT32", 4}, {"UINT64", 8}, {"FLOAT8_E5M2", 1}, {"FLOAT8_E4M3FN", 1}, {"FLOAT8_E4M3FNUZ", 1},
    {"FLOAT8_E4M3B11FNUZ", 1}, {"FLOAT8_E5M2FNUZ", 1}, {"INT4", 0}, {"UINT4", 0}, {"INT2", 0}, {"UINT2", 0},
    {"FLOAT4_E2M1FN", 0}}};
// clang-format on

const DtypeInfo* info_of(Dtype dtype) {
  const auto value = static_cast<int32_t>(dtype);
  const auto index = static_cast<size_t>(value > kReferenceOffset ? value - kReferenceOffset : value);
  return index < kDtypes.size() ? &kDtypes.at(index) : nullptr;
}

}  // namespace

Dtype dtype_from_log_name(std::string_view name) {
  if (name.empty()) return Dtype::kUnknown;
  const bool reference =
      name.size() > kReferenceSuffix.size() && name.back() == 'F' && name.ends_with(kReferenceSuffix);
  if (reference) name.remove_suffix(kReferenceSuffix.size());
  for (size_t i = 1; i < kDtypes.size(); ++i) {
    if (kDtypes[i].log_name[0] == name.front() && kDtypes[i].log_name == name)
      return Dtype{static_cast<int32_t>(i) + (reference ? kReferenceOffset : 0)};
  }
  return Dtype::kUnknown;
}

std::string dtype_log_name(Dtype dtype) {
  const auto value = static_cast<int32_t>(dtype);
  const DtypeInfo* info = info_of(dtype);
  if (info == nullptr) return std::to_string(value);
  return std::string("DT_").append(info->log_name).append(value > kReferenceOffset ? kReferenceSuffix : "");
}

std::optional<std::string> dtype_name(Dtype dtype) {
  if (dtype == Dtype::kUnknown) return std::nullopt;
  const DtypeInfo* info = info_of(dtype);
  if (info == nullptr) return "dtype_" + std::to_string(static_cast<int32_t>(dtype));
  if (info->log_name == "HALF") return "float16";
  if (info->log_name == "FLOAT") return "float32";
  if (info->log_name == "DOUBLE") return "float64";
  return lowercase(info->log_name);
}

std::optional<int> dtype_width(Dtype dtype) {
  const DtypeInfo* info = info_of(dtype);
  return info != nullptr && info->width > 0 ? std::optional(info->width) : std::nullopt;
}

}  // namespace mlog

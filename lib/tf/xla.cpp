#include "tf/xla.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/pattern.h"
#include "base/text.h"
#include "tf/dtype.h"
#include "tf/jax.h"

namespace mlog {
namespace {

struct XlaType {
  int32_t number;
  std::string_view name;
  std::string_view log_name;  // TensorFlow's.
};

// clang-format off
constexpr auto kXlaTypes = std::to_array<XlaType>({
    {1, "pred", "BOOL"}, {2, "s8", "INT8"}, {3, "s16", "INT16"}, {4, "s32", "INT32"}, {5, "s64", "INT64"},
    {6, "u8", "UINT8"}, {7, "u16", "UINT16"}, {8, "u32", "UINT32"}, {9, "u64", "UINT64"}, {10, "f16", "HALF"},
    {11, "f32", "FLOAT"}, {12, "f64", "DOUBLE"}, {15, "c64", "COMPLEX64"}, {16, "bf16", "BFLOAT16"},
    {18, "c128", "COMPLEX128"}, {19, "f8e5m2", "FLOAT8_E5M2"}, {20, "f8e4m3fn", "FLOAT8_E4M3FN"}});
// clang-format on

const XlaBlock* block_of_same_size(const Buffer& buffer, const Names& names) {
  if (buffer.block.empty()) return nullptr;
  const XlaBlock& block = names[buffer.block];
  if (block.bytes != buffer.requested || block.bytes > buffer.bytes) return nullptr;
  return &block;
}

}  // namespace

std::optional<XlaDumpSetting> xla_dump_setting(std::string_view users_flags, const std::string& own_folder) {
  static const Pattern last_folder(R"re(^(?s:.*)--xla_dump_to=(?:"([^"]*)"|'([^']*)'|(\S*)))re");
  static const Pattern format(R"(--xla_dump_hlo_(as_(text|proto|dot|html|url)|snapshots))");
  constexpr std::string_view kAsProto = "--xla_dump_hlo_as_proto";
  users_flags = trim(users_flags);
  if (!users_flags.empty() && !users_flags.starts_with('-')) return std::nullopt;
  if (!contains(users_flags, "--xla_dump_")) {
    if (contains(own_folder, "'")) return std::nullopt;  // It would end the quotes.
    return XlaDumpSetting{fmt::format("--xla_dump_to='{}' {}", own_folder, kAsProto), own_folder};
  }
  const auto spellings = last_folder.groups<3>(users_flags);
  if (!spellings) return std::nullopt;
  const std::string folder = fmt::format("{}{}{}", (*spellings)[0], (*spellings)[1], (*spellings)[2]);
  if (folder.empty() || folder == "-") return std::nullopt;
  XlaDumpSetting setting{"", folder, true};
  if (!contains(users_flags, kAsProto)) setting.added_flags = kAsProto;
  // Text is the default only as long as no format is named.
  if (!format.found_in(users_flags)) setting.added_flags += " --xla_dump_hlo_as_text";
  return setting;
}

bool is_compiled_program_dump(std::string_view file_name) { return file_name.ends_with("after_optimizations.hlo.pb"); }

std::string function_of_module(std::string_view module) {
  static const Pattern compiled_function(R"(^a(_(?:inference|forward)_.*?_\d+)__(?:Xla|\.|$))");
  if (is_jax_module(module)) return std::string(module);
  const auto found = compiled_function.groups<1>(module);
  if (!found) return "";
  return "_" + std::string((*found)[0]);
}

bool is_graph_node_name(std::string_view op_name) {
  return !op_name.empty() && op_name != "XLA_Args" && op_name != "XLA_Retvals";
}

Dtype dtype_from_xla(int32_t element_type) {
  const auto* type = std::ranges::find(kXlaTypes, element_type, &XlaType::number);
  if (type == kXlaTypes.end()) return {};
  return dtype_from_log_name(type->log_name);
}

Dtype dtype_from_xla_name(std::string_view name) {
  const auto* type = std::ranges::find(kXlaTypes, name, &XlaType::name);
  if (type == kXlaTypes.end()) return {};
  return dtype_from_log_name(type->log_name);
}

const XlaBlock* block_of(const Buffer& buffer, const Names& names) {
  // A result outlives the call, and the block does not.
  if (buffer.reach == Reach::kOneKernel) return block_of_same_size(buffer, names);
  return block_by_size_of(buffer, names);
}

const XlaBlock* block_by_size_of(const Buffer& buffer, const Names& names) {
  const XlaBlock* block = block_of_same_size(buffer, names);
  if (block == nullptr || block->shares_size) return nullptr;
  return block;
}

std::vector<Buffer> split_block(const Buffer& whole, const XlaBlock& block) {
  Buffer rest = whole;
  rest.block = {};
  rest.origin = Origin::kRestOfBlock;
  std::vector<Buffer> buffers;
  buffers.reserve(block.at_peak.size() + 1);
  for (const BlockPart& part : block.at_peak) {
    Buffer& buffer = buffers.emplace_back(rest);
    buffer.origin = part.has_op ? Origin::kOpInBlock : Origin::kOpcodeInBlock;
    buffer.bytes = part.bytes;
    buffer.requested = part.bytes;
    buffer.kernel = part.kernel;
    if (!part.place.empty()) buffer.place = part.place;
    buffer.phase = part.phase;
    buffer.dtype = part.dtype;
    buffer.shape = part.shape;
    rest.bytes -= part.bytes;
    rest.requested -= part.bytes;
  }
  buffers.push_back(rest);
  return buffers;
}

}  // namespace mlog

// What memlog knows about XLA: its flags, its dumps and its names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/buffer.h"
#include "model/ids.h"
#include "model/names.h"

namespace mlog {

constexpr std::string_view kXlaFlagsVariable = "XLA_FLAGS";

// How to make XLA write each program's HloProto, beside whatever the user's flags ask of it.
struct XlaDumpSetting {
  std::string added_flags;
  std::string folder;
  bool is_users_folder = false;
};

// Nothing if the user's flags leave no room: they are in a file, or send the dump elsewhere than to a folder.
std::optional<XlaDumpSetting> xla_dump_setting(std::string_view users_flags, const std::string& own_folder);
// Whether a dumped file is the HloProto of a program as it runs.
bool is_compiled_program_dump(std::string_view file_name);

// "__inference_step_42" for the module that was compiled from that function, and its own name for one of JAX's; else
// empty.
std::string function_of_module(std::string_view module);
// Whether an instruction's op_name is a node of the graph, and not XLA's word for the arguments or results.
bool is_graph_node_name(std::string_view op_name);
Dtype dtype_from_xla(int32_t element_type);
// From the name in a printed shape: "f32".
Dtype dtype_from_xla_name(std::string_view name);

// XLA's block of temporaries as the buffers that are in it.

// Null unless the buffer is such a block. That may be known only once it has been freed.
const XlaBlock* block_of(const Buffer& buffer, const Names& names);

// The same, where its size alone tells. The answer does not change in the buffer's life.
const XlaBlock* block_by_size_of(const Buffer& buffer, const Names& names);

// A buffer for each part at the block's own peak, largest first. The last is the rest: it keeps the block's kernel,
// and its padding. They add up to `whole`, and have its lifetime.
std::vector<Buffer> split_block(const Buffer& whole, const XlaBlock& block);

}  // namespace mlog

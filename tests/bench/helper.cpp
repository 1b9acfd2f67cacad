// The parts of the benchmark that must be as fast as memlog itself.
//   repeat MEGABYTES LOG   a long, consistent text log: LOG again and again, with fresh ids
//   stress SHAPE COUNT     a text log of a shape that tempts an analysis to be quadratic
//   parse STREAM           only parses a record stream, with libprotobuf's generated code
//   overview STREAM        what memlog would add to the stream's end, if that were large. The tests use it too
#include <fmt/format.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <fstream>
#include <iostream>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "fold/overview.h"
#include "io/decoding.h"
#include "io/input.h"
#include "io/output.h"
#include "memlog.pb.h"

namespace mlog {
namespace {

struct Piece {
  std::string_view text;
  int64_t id;
  bool is_step;
};

// Cuts the log after each allocation id and each random step id.
std::vector<Piece> cut_at_ids(std::string_view& log) {
  static const Pattern id_field(R"(allocation_id: (\d+)|step_id: -(\d{6,}))");
  std::vector<Piece> pieces;
  while (const auto found = id_field.groups<2>(log)) {
    const bool is_step = (*found)[0].empty();
    const std::string_view digits = (*found)[is_step ? 1 : 0];
    const auto start = static_cast<size_t>(digits.data() - log.data());
    pieces.push_back({log.substr(0, start), parse_integer<int64_t>(digits).value_or(0), is_step});
    log.remove_prefix(start + digits.size());
  }
  return pieces;
}

// What a process says once: that it has an allocator, a region or a new peak, and all that the agent defines.
std::string without_one_off_lines(std::string_view log) {
  static const Pattern recurring(
      R"(__LOG_MEMORY__|locateRaw |action: (ALLOCATE|FREE)| (op_begin|op_end|iteration|host_memory) \{)");
  std::string kept;
  while (!log.empty()) {
    if (const std::string_view line = take_until(log, '\n'); recurring.found_in(line)) kept.append(line).append("\n");
  }
  return kept;
}

// The trace shows allocations that no record does, and each has drawn an id.
int64_t ids_drawn_in(std::string_view log, std::span<const Piece> pieces) {
  static const Pattern traced_allocation(R"(\] AllocateRaw .* 0x|action: ALLOCATE)");
  int64_t count = 0;
  while (!log.empty()) {
    if (traced_allocation.found_in(take_until(log, '\n'))) ++count;
  }
  for (const Piece& piece : pieces) {
    if (!piece.is_step) count = std::max(count, piece.id);
  }
  return count;
}

void repeat(int64_t megabytes, const std::string& path, Output& output) {
  const Input input(path);
  const auto source = decode(input.open());
  const std::string_view first = source->peek(64 * kMiB);
  const std::string later = without_one_off_lines(first);
  std::string_view rest = later;
  const std::vector<Piece> pieces = cut_at_ids(rest);
  const int64_t ids = ids_drawn_in(later, pieces);
  output << first;
  for (int64_t round = 1; round < megabytes * 1'000'000 / std::ssize(later); ++round) {
    for (const Piece& piece : pieces) {
      const fmt::format_int id(piece.is_step ? piece.id ^ round : piece.id + round * ids);
      output << piece.text << std::string_view(id.data(), id.size());
    }
    output << rest;
  }
}

// Each as a recording has it: a line of the trace and a record, for its allocation and for its free.
void stress_traced_buffers(int64_t count, Output& output) {
  constexpr int64_t kFirstAddress = 1 << 20;
  for (int64_t id = 1; id <= count; ++id) {
    output << fmt::format(
        "bfc_allocator.cc:327] AllocateRaw GPU_0_bfc  256 {2:#x}\n"
        R"(__LOG_MEMORY__ MemoryLogTensorAllocation {{ step_id: {0} kernel_name: "buffer" tensor {{ dtype: DT_FLOAT )"
        R"(allocation_description {{ requested_bytes: 256 allocated_bytes: 256 allocator_name: "GPU_0_bfc" )"
        "allocation_id: {1} ptr: {2} }} }} }}\n",
        1 + id * 10 / count, id, kFirstAddress + 256 * id);
  }
  for (int64_t id = 1; id <= count; ++id) {
    output << fmt::format(
        "__LOG_MEMORY__ MemoryLogTensorDeallocation {{ allocation_id: {} allocator_name: \"GPU_0_bfc\" }}\n"
        "bfc_allocator.cc:701] DeallocateRaw GPU_0_bfc 256\n",
        id);
  }
}

void stress(std::string_view shape, int64_t count, Output& output) {
  if (shape == "traced-buffers") return stress_traced_buffers(count, output);
  const auto allocate = [&](int64_t step, const std::string& kernel, int64_t id) {
    output << fmt::format(
        R"(__LOG_MEMORY__ MemoryLogTensorAllocation {{ step_id: {} kernel_name: "{}" tensor {{ dtype: DT_FLOAT )"
        R"(allocation_description {{ requested_bytes: 256 allocator_name: "cpu" allocation_id: {} }} }} }})"
        "\n",
        step, kernel, id);
  };
  const auto release = [&](int64_t id) {
    output << fmt::format(
        "__LOG_MEMORY__ MemoryLogTensorDeallocation {{ allocation_id: {} allocator_name: \"cpu\" }}\n", id);
  };
  for (int64_t i = 1; i <= count; ++i) {
    if (shape == "leak") {
      allocate(i, "leak", i);
    } else if (shape == "buffers") {
      allocate(1 + i * 10 / count, "buffer", i);
    } else if (shape == "step-ids") {
      allocate(-1000 - i, "work", i);
      if (i > 1) release(i - 1);
    } else if (shape == "kernels") {
      allocate(-1000 - i / 10, fmt::format("layer{}x/op_{}", i % 1000, i), i);
    } else {
      throw Error("unknown shape {}", shape);
    }
  }
  for (int64_t i = 1; shape == "buffers" && i <= count; ++i) release(i);
}

void parse(const std::string& path, Output& output) {
  std::ifstream file(path, std::ios::binary);
  google::protobuf::io::IstreamInputStream stream(&file, 1 << 20);
  ::memlog::Record record;
  int64_t count = 0;
  for (; google::protobuf::util::ParseDelimitedFromZeroCopyStream(&record, &stream, nullptr); record.Clear()) ++count;
  output << count_of(count, "record") << "\n";
}

void run(const std::vector<std::string>& words, Output& output) {
  const auto number = [&](size_t i) { return std::stoll(words.at(i)); };
  if (words.at(0) == "repeat") return repeat(number(1), words.at(2), output);
  if (words.at(0) == "stress") return stress(words.at(1), number(2), output);
  if (words.at(0) == "parse") return parse(words.at(1), output);
  output << make_overview(Input(words.at(1))).value_or("");
}

}  // namespace
}  // namespace mlog

int main(int argc, char** argv) {
  try {
    mlog::write_file("-", [&](mlog::Output& output) { mlog::run({argv + 1, argv + argc}, output); });
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << "\n";
    return 2;
  }
}

// The parts of the benchmark that must be as fast as memlog itself.
//   repeat MEGABYTES LOG   a long, consistent text log: LOG again and again, with fresh ids
//   stress SHAPE COUNT     a text log of a shape that tempts an analysis to be quadratic
//   parse STREAM           only parses a record stream, with libprotobuf's generated code
#include <fmt/format.h>
#include <google/protobuf/io/zero_copy_stream_impl.h>
#include <google/protobuf/util/delimited_message_util.h>

#include <fstream>
#include <iostream>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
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

void repeat(int64_t megabytes, const std::string& path, Output& output) {
  const Input input(path);
  const auto source = decode(input.open());
  std::string_view rest = source->peek(32 * kMiB);
  const int64_t repeats = std::max<int64_t>(1, megabytes * 1'000'000 / std::ssize(rest));
  const std::vector<Piece> pieces = cut_at_ids(rest);
  int64_t last_id = 0;
  for (const Piece& piece : pieces) last_id = std::max(last_id, piece.is_step ? 0 : piece.id);
  for (int64_t round = 0; round < repeats; ++round) {
    for (const Piece& piece : pieces) {
      const fmt::format_int id(piece.is_step ? piece.id ^ round : piece.id + round * last_id);
      output << piece.text << std::string_view(id.data(), id.size());
    }
    output << rest;
  }
}

void stress(std::string_view shape, int64_t count, Output& output) {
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
  parse(words.at(1), output);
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

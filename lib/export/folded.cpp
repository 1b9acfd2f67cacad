#include "export/folded.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "base/unicode.h"

namespace mlog {
namespace {

// The format has no escaping: a semicolon would split the frame, and a last word of digits would be read as a count.
std::string folded_frame(std::string_view name) {
  std::string frame = printable(name);
  std::ranges::replace(frame, ';', '_');
  const size_t before_number = frame.find_last_not_of("0123456789.");
  if (before_number != kNotFound && frame[before_number] == ' ') frame[before_number] = '_';
  return frame;
}

}  // namespace

void write_folded(std::span<const Stack> stacks, Output& output) {
  for (const Stack& stack : stacks) {
    std::vector<std::string> frames;
    std::ranges::transform(stack.frames, std::back_inserter(frames), folded_frame);
    output << fmt::format("{} {}\n", fmt::join(frames, ";"), stack.bytes);
  }
}

}  // namespace mlog

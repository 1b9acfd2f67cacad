#include "export/profiles.h"

#include <algorithm>
#include <array>
#include <map>
#include <protozero/pbf_writer.hpp>

#include "base/text.h"

namespace mlog {
namespace {

using protozero::pbf_writer;

// The format has no escaping: a semicolon would split the frame, and a last word of digits would be read as a count.
std::string folded_frame(std::string_view name) {
  std::string frame = printable(name);
  std::ranges::replace(frame, ';', '_');
  const size_t before_number = frame.find_last_not_of("0123456789.");
  if (before_number != std::string::npos && frame[before_number] == ' ') frame[before_number] = '_';
  return frame;
}

// The numbers are the fields of pprof's profile.proto.
class PprofBuilder {
 public:
  explicit PprofBuilder(std::string_view sample_type) {
    const int64_t type = string_id(sample_type);
    const int64_t unit = string_id("bytes");
    const int64_t file = string_id("memlog");
    profile_.add_int64(14, type);
    {
      pbf_writer value_type(profile_, 1);
      value_type.add_int64(1, type);
      value_type.add_int64(2, unit);
    }
    // Without a mapping that has its functions, pprof complains of a missing binary.
    pbf_writer mapping(profile_, 3);
    mapping.add_uint64(1, 1);
    mapping.add_int64(5, file);
    mapping.add_bool(7, true);
  }

  void add(const Stack& stack) {
    std::vector<uint64_t> leaf_first;
    std::transform(stack.frames.rbegin(), stack.frames.rend(), std::back_inserter(leaf_first),
                   [&](const std::string& frame) { return location_id(frame); });
    const int64_t key = string_id("allocator");
    const int64_t allocator = string_id(stack.allocator);
    pbf_writer sample(profile_, 2);
    sample.add_packed_uint64(1, leaf_first.begin(), leaf_first.end());
    sample.add_int64(2, stack.bytes);
    pbf_writer label(sample, 3);
    label.add_int64(1, key);
    label.add_int64(2, allocator);
  }

  const std::string& finish() {
    for (const std::string& text : strings_) profile_.add_string(6, text);
    return bytes_;
  }

 private:
  int64_t string_id(std::string_view text) {
    const auto [entry, added] = string_ids_.try_emplace(printable(text), std::ssize(strings_));
    if (added) strings_.push_back(entry->first);
    return entry->second;
  }

  // A frame's function and location share its id.
  uint64_t location_id(const std::string& frame) {
    const int64_t name = string_id(frame);
    const auto [entry, added] = location_ids_.try_emplace(name, location_ids_.size() + 1);
    if (!added) return entry->second;
    {
      pbf_writer function(profile_, 5);
      function.add_uint64(1, entry->second);
      function.add_int64(2, name);
    }
    pbf_writer location(profile_, 4);
    location.add_uint64(1, entry->second);
    location.add_uint64(2, 1);
    pbf_writer(location, 4).add_uint64(1, entry->second);
    return entry->second;
  }

  std::string bytes_;
  pbf_writer profile_{bytes_};
  std::vector<std::string> strings_{""};
  std::map<std::string, int64_t> string_ids_{{"", 0}};
  std::map<int64_t, uint64_t> location_ids_;
};

}  // namespace

void write_folded(std::span<const Stack> stacks, Output& output) {
  for (const Stack& stack : stacks) {
    std::vector<std::string> frames;
    std::ranges::transform(stack.frames, std::back_inserter(frames), folded_frame);
    output << join(frames, ";") << " " << std::to_string(stack.bytes) << "\n";
  }
}

void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output) {
  constexpr std::array kSampleTypes{"peak_space", "alloc_space", "leaked_space"};
  PprofBuilder builder(kSampleTypes.at(static_cast<size_t>(metric)));
  for (const Stack& stack : stacks) builder.add(stack);
  output << builder.finish();
}

}  // namespace mlog

// What jax.profiler.save_device_memory_profile writes: the live buffers by their stacks, restated as records.

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "base/containers.h"
#include "base/error.h"
#include "base/pattern.h"
#include "formats/framing.h"
#include "formats/messages/parsing.h"
#include "formats/readers.h"
#include "memlog.pb.h"
#include "pprof.pb.h"

namespace mlog {
namespace {

namespace pprof = ::memlog::pprof;

constexpr size_t kMaxPprofBytes = 16 * kMiB;
// A sample stands for any number of them.
constexpr int64_t kMostProfiledBuffers = 1'000'000;

class ProfiledBuffers {
 public:
  ProfiledBuffers(const pprof::Profile& profile, RecordSink& sink) : profile_(profile), sink_(sink) {
    static const Pattern of_library(
        R"([/\\](site|dist)-packages[/\\]|/memlog_agent/|/lib(64)?/python\d|^<frozen |^<string>$|^$)");
    IntegerMap<uint64_t, const pprof::Function*> functions;
    for (const pprof::Function& function : profile.function()) functions[function.id()] = &function;
    std::map<int64_t, bool> is_library;  // By file.
    for (const pprof::Location& location : profile.location()) {
      const auto function = location.line().empty() ? functions.end() : functions.find(location.line(0).function_id());
      if (function == functions.end()) continue;
      const int64_t file = function->second->filename();
      if (!is_library.contains(file)) is_library[file] = of_library.found_in(text(file));
      if (!is_library[file])
        users_frames_[location.id()] = {text(function->second->name()), text(file), location.line(0).line()};
    }
  }

  void deliver() {
    const auto& types = profile_.sample_type();
    if (profile_.string_table().empty()) throw FormatError("it is cut off before its names. Copy the file again.");
    if (types.size() != 2 || text(types[0].type()) != "allocations" || text(types[1].type()) != "space")
      throw FormatError("it is a pprof profile, but not one of JAX's device memory. Use `go tool pprof` for it.");
    auto snapshot = std::make_shared<::memlog::Record>();
    snapshot->mutable_snapshot();
    sink_.on_notice(AgentFact{std::move(snapshot)});
    Tally invalid_sizes;
    int64_t position = 0;
    for (const pprof::Sample& sample : profile_.sample()) {
      ++position;
      if (label(sample, "kind") != "buffer" || sample.value_size() != 2) continue;
      if (sample.value(0) > 0 && is_valid_size(sample.value(1))) {
        deliver_sample(sample);
      } else {
        invalid_sizes.add(position);
      }
    }
    invalid_sizes.report(sink_, DefectKind::kInvalidSizes, "sample", "skipped for a negative or absurd size", "sample");
  }

 private:
  struct Frame {
    std::string_view function = "(no line of the job's)";
    std::string_view file{};
    int64_t line = 0;
  };

  std::string_view text(int64_t index) const {
    // No name or path is longer, and each sample may repeat it.
    constexpr size_t kLongest = 1024;
    if (index < 0 || index >= profile_.string_table_size()) return {};
    return std::string_view(profile_.string_table(static_cast<int>(index))).substr(0, kLongest);
  }

  std::string_view label(const pprof::Sample& sample, std::string_view key) const {
    const auto found =
        std::ranges::find(sample.label(), key, [this](const pprof::Label& each) { return text(each.key()); });
    return found == sample.label().end() ? "" : text(found->str());
  }

  // The innermost of the user's. As in a recording, its file is named from the script's folder.
  Frame frame_of(const pprof::Sample& sample) const {
    Frame innermost;
    std::string_view script;
    for (const uint64_t location : sample.location_id()) {
      const auto frame = users_frames_.find(location);
      if (frame == users_frames_.end()) continue;
      if (script.empty()) innermost = frame->second;
      script = frame->second.file;
    }
    const std::string_view folder = script.substr(0, script.find_last_of("/\\") + 1);
    if (innermost.file.starts_with(folder)) innermost.file.remove_prefix(folder.size());
    return innermost;
  }

  uint32_t site_of(const Frame& frame) {
    const std::string source = frame.file.empty() ? "" : fmt::format("{}:{}", frame.file, frame.line);
    const auto [site, is_new] = sites_.try_emplace({frame.function, source}, static_cast<uint32_t>(sites_.size() + 1));
    if (!is_new) return site->second;
    auto message = std::make_shared<::memlog::Record>();
    ::memlog::OpSite& defined = *message->mutable_op_site();
    defined.set_id(site->second);
    defined.set_op(valid_utf8(frame.function));
    defined.set_source(valid_utf8(source));
    defined.mutable_program();
    sink_.on_notice(AgentFact{std::move(message)});
    return site->second;
  }

  // It has only their sum, so they are taken to be of one size.
  void deliver_sample(const pprof::Sample& sample) {
    const int64_t count = sample.value(0);
    if (count > kMostProfiledBuffers - buffers_)
      throw FormatError(
          "it lists more than 1,000,000 buffers. Save the profile earlier in the job, or use `memlog record`.");
    buffers_ += count;
    const Frame frame = frame_of(sample);
    const std::string_view device = label(sample, "device");
    sink_.on_record({.kind = RecordKind::kOpBegin, .op_site = site_of(frame)});
    for (int64_t i = 0; i < count; ++i) {
      sink_.on_record({.kind = RecordKind::kTensorAllocation,
                       .allocation_id = ++last_ids_[device],
                       .requested_bytes = sample.value(1) / count + (i < sample.value(1) % count ? 1 : 0),
                       .name = frame.function,
                       .allocator = device.empty() ? "device" : device});
    }
    sink_.on_record({.kind = RecordKind::kOpEnd});
  }

  const pprof::Profile& profile_;
  RecordSink& sink_;
  IntegerMap<uint64_t, Frame> users_frames_;  // By location.
  std::map<std::pair<std::string_view, std::string>, uint32_t> sites_;
  std::map<std::string_view, int64_t> last_ids_;  // By device.
  int64_t buffers_ = 0;
};

bool deliver_pprof(std::string_view serialized, RecordSink& sink) {
  pprof::Profile profile;
  if (!parse_within_limit(serialized, "a profile", profile)) return false;
  ProfiledBuffers(profile, sink).deliver();
  return true;
}

}  // namespace

// JAX's two types of sample, whose names are the first four strings.
Likeness sniff_pprof(std::string_view head) {
  return head.starts_with("\n\x04\x08\x01\x10\x02\n\x04\x08\x03\x10\x04") ? Likeness::kCertain : Likeness::kNo;
}

void read_pprof(ByteSource& source, const ReadOptions& /*options*/, RecordSink& sink) {
  read_whole_message(source, {"a device memory profile", kMaxPprofBytes, deliver_pprof}, sink);
}

}  // namespace mlog

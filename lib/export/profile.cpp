#include <fmt/format.h>

#include <algorithm>

#include "answer/doubt.h"
#include "attribution/attribution.h"
#include "base/containers.h"
#include "base/error.h"
#include "base/text.h"
#include "base/variant.h"
#include "export/export.h"
#include "kernels/kernels.h"
#include "leaks/leaks.h"
#include "pprof.pb.h"
#include "session/session.h"

namespace mlog {
namespace {

Stack make_stack(const std::string& allocator, const Place& place, std::string_view kernel, Bytes bytes,
                 const Selection& selection) {
  Stack stack{{}, allocator, bytes};
  if (selection.allocators().size() > 1) stack.frames.push_back(allocator);
  if (!place.source.empty()) stack.frames.push_back(place.source);
  if (!place.layer.empty()) stack.frames.push_back(place.layer);
  do {
    std::string_view scope = take_until(kernel, '/');
    if (scope.empty()) scope = "(no name)";
    stack.frames.emplace_back(scope);
  } while (!kernel.empty());
  return stack;
}

// Weighed by one figure of each row, such as &KernelRow::at_peak.
std::vector<Stack> stacks_of_totals(std::span<const KernelRow> totals, Bytes KernelRow::*weight, const Names& names,
                                    const Selection& selection) {
  std::vector<Stack> stacks;
  for (const KernelRow& row : totals) {
    const Place place{std::string(row.source), std::string(row.layer)};
    if (row.*weight > 0) stacks.push_back(make_stack(names[row.allocator], place, row.name, row.*weight, selection));
  }
  std::ranges::sort(stacks, {}, &Stack::frames);
  return stacks;
}

std::vector<Stack> stacks_of_leaks(const Leaks& leaks, const Names& names, const Selection& selection) {
  std::vector<Stack> stacks;
  for (const LeakSite& site : leaks.sites) {
    if (site.verdict() != Verdict::kGrowing) continue;
    for (const KernelShare& share : shares_by_kernel(site.buffers, names)) {
      if (share.bytes == 0) continue;
      stacks.push_back(make_stack(names[site.allocator], names[share.largest->place], names[share.largest->kernel],
                                  share.bytes, selection));
    }
  }
  std::ranges::sort(stacks, {}, &Stack::frames);
  return stacks;
}

// The format has no escaping: a semicolon would split the frame, and a last word of digits would be read as a count.
std::string folded_frame(std::string_view name) {
  std::string frame = printable(name);
  std::ranges::replace(frame, ';', '_');
  const size_t before_number = frame.find_last_not_of("0123456789.");
  if (before_number != kNotFound && frame[before_number] == ' ') frame[before_number] = '_';
  return frame;
}

namespace pprof = ::memlog::pprof;

std::string_view sample_type_of(Metric metric) {
  switch (metric) {
    case Metric::kPeak:
      return "peak_space";
    case Metric::kAllocated:
      return "alloc_space";
    case Metric::kLeaked:
      return "leaked_space";
  }
  unreachable();
}

class PprofBuilder {
 public:
  explicit PprofBuilder(Metric metric) {
    pprof::ValueType& type = *profile_.add_sample_type();
    type.set_type(string_id(sample_type_of(metric)));
    type.set_unit(string_id("bytes"));
    profile_.set_default_sample_type(type.type());
    // Without a mapping that has its functions, pprof complains of a missing binary.
    pprof::Mapping& mapping = *profile_.add_mapping();
    mapping.set_id(kOnlyMapping);
    mapping.set_filename(string_id("memlog"));
    mapping.set_has_functions(true);
  }

  void add(const Stack& stack) {
    pprof::Sample& sample = *profile_.add_sample();
    for (size_t frame = stack.frames.size(); frame > 0; --frame) {
      sample.add_location_id(location_id(stack.frames[frame - 1]));
    }
    sample.add_value(stack.bytes);
    pprof::Label& label = *sample.add_label();
    label.set_key(string_id("allocator"));
    label.set_str(string_id(stack.allocator));
  }

  std::string finish() {
    for (uint32_t id = 0; id < strings_.size(); ++id) profile_.add_string_table(strings_[id]);
    return profile_.SerializeAsString();
  }

 private:
  static constexpr uint64_t kOnlyMapping = 1;

  int64_t string_id(std::string_view text) { return strings_.intern(printable(text)); }

  // A frame's function and location share its id.
  uint64_t location_id(const std::string& frame) {
    const int64_t name = string_id(frame);
    const auto [entry, added] = location_by_name_.try_emplace(name, location_by_name_.size() + 1);
    const uint64_t id = entry->second;
    if (!added) return id;
    pprof::Function& function = *profile_.add_function();
    function.set_id(id);
    function.set_name(name);
    pprof::Location& location = *profile_.add_location();
    location.set_id(id);
    location.set_mapping_id(kOnlyMapping);
    location.add_line()->set_function_id(id);
    return id;
  }

  pprof::Profile profile_;
  StringTable strings_;
  IntegerMap<int64_t, uint64_t> location_by_name_;
};

}  // namespace

std::vector<Stack> profile_stacks(const Session& session, Metric metric) {
  const Run& run = session.run();
  const Selection& selection = session.selection();

  switch (metric) {
    case Metric::kPeak:
      if (std::ranges::none_of(selection.allocators(), [&](AllocatorId id) { return run.accounts[id].has_buffers; })) {
        throw Error("the peak is unknown, since the log has no allocation ids. Try --metric allocated.");
      }
      return stacks_of_totals(*totals_of(session), &KernelRow::at_peak, *run.names, selection);
    case Metric::kAllocated:
      return stacks_of_totals(*totals_of(session), &KernelRow::allocated, *run.names, selection);
    case Metric::kLeaked: {
      const Leaks& leaks = leaks_of(session);
      if (leaks.doubt) {
        throw Error("the leaked bytes are unknown: {}. `memlog leaks` lists the candidates.",
                    describe_doubt(*leaks.doubt));
      }
      return stacks_of_leaks(leaks, *run.names, selection);
    }
  }
  unreachable();
}

std::string_view explain_empty_profile(Metric metric) {
  if (metric == Metric::kLeaked) return "nothing leaks, so the profile is empty.";
  return "nothing matches, so the profile is empty.";
}

void write_folded(std::span<const Stack> stacks, Output& output) {
  for (const Stack& stack : stacks) {
    std::vector<std::string> frames;
    std::ranges::transform(stack.frames, std::back_inserter(frames), folded_frame);
    output << fmt::format("{} {}\n", joined(frames, ";"), stack.bytes);
  }
}

void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output) {
  PprofBuilder builder(metric);
  for (const Stack& stack : stacks) builder.add(stack);
  output << builder.finish();
}

}  // namespace mlog

#include "export/pprof.h"

#include "base/hash_map.h"
#include "base/string_table.h"
#include "base/unicode.h"
#include "base/unreachable.h"
#include "pprof.pb.h"

namespace mlog {
namespace {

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

void write_pprof(std::span<const Stack> stacks, Metric metric, Output& output) {
  PprofBuilder builder(metric);
  for (const Stack& stack : stacks) builder.add(stack);
  output << builder.finish();
}

}  // namespace mlog

// A TPU's errors: the compiler's, when a program cannot fit, and the runtime's, when a buffer does not.
#include "base/text.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

class TpuErrorParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    return take_compiler_error(line) || take_program_sizes(line) || take_runtime_error(line) ||
           take_largest_region(line);
  }

 private:
  bool take_compiler_error(PastedLines& line) {
    static const Pattern in_space =
        message_pattern(R"(Ran out of memory in memory space (\w+)(?:\. Used ([\d.]+[BKMGT]) of ([\d.]+[BKMGT]))?)");
    static const Pattern of_temporaries =
        message_pattern(R"(Ran out of memory on (\w+), the total memory required for [\w\s]+ \(([\d.]+[BKMGT])\) )"
                        R"(exceeds available \w+ \(([\d.]+[BKMGT])\))");
    static const Pattern early = message_pattern(
        R"(Aborting compilation early()[\w\s.,'’]*?Requires ([\d.]+[BKMGT]), has ([\d.]+[BKMGT]) available)");
    static const Pattern one_buffer =
        message_pattern(R"(Allocation \(size=(\d+)\) would exceed memory \(size=(\d+)\)(?:[^\n]*?space=(\w+))?)");
    if (const auto fields = line.take<3>(one_buffer)) {
      const auto [request, limit, space] = *fields;
      begin_in(space, limit, line).request = printed_size(request);
      return true;
    }
    for (const Pattern* message : {&in_space, &of_temporaries, &early}) {
      const auto fields = line.take<3>(*message);
      if (!fields) continue;
      const auto [space, needed, limit] = *fields;
      begin_in(space, limit, line).needs.total = printed_size(needed);
      return true;
    }
    return false;
  }

  RaisedError& begin_in(std::string_view space, std::string_view limit, const PastedLines& line) {
    RaisedError& error = errors().begin(ErrorKind::kTpuCompiler, line);
    error.allocator = space.empty() ? "hbm" : lowercase(space);
    error.limit = printed_size(limit);
    return error;
  }

  bool take_program_sizes(PastedLines& line) {
    static const Pattern scoped =
        message_pattern(R"(Scoped allocation with size ([\d.]+[BKMGT]) and limit ([\d.]+[BKMGT]))");
    static const Pattern part =
        message_pattern(R"((Total hbm usage >=|arguments|Output size|HLO temp) ([\d.]+[BKMGT])\b)");
    if (const auto sizes = line.take<2>(scoped)) {
      RaisedError* error = errors().amend(line);
      if (error == nullptr || error->kind != ErrorKind::kTpuCompiler) error = &begin_in("vmem", "", line);
      error->needs.total = printed_size((*sizes)[0]);
      error->limit = printed_size((*sizes)[1]);
      return true;
    }
    const auto fields = line.take<2>(part);
    if (!fields) return false;
    const auto [name, size] = *fields;
    RaisedError* error = errors().amend(line);
    const bool is_total = name.starts_with("Total");
    if (error == nullptr && is_total) error = &begin_in("hbm", "", line);
    if (error == nullptr) return true;
    ProgramSizes& needs = error->needs;
    // The figure in the error itself is the one to hold against its limit.
    if (is_total && !needs.total) needs.total = printed_size(size);
    if (name == "arguments") needs.arguments = printed_size(size);
    if (name.starts_with("Output")) needs.results = printed_size(size);
    if (name.starts_with("HLO") && !needs.temporaries) needs.temporaries = printed_size(size);
    return true;
  }

  bool take_runtime_error(PastedLines& line) {
    static const Pattern message = message_pattern(
        R"((?:Error loading program '([^'\n]+)': )?Attempting to (?:allocate|reserve) ([\d.]+[BKMGT]))"
        R"((?: at the bottom of memory)?\. That was not possible(?:\. There are ([\d.]+[BKMGT]) free)?)");
    const auto fields = line.take<3>(message);
    if (!fields) return false;
    const auto [program, request, free] = *fields;
    RaisedError& error = errors().begin(ErrorKind::kTpuBuffer, line);
    error.allocator = "hbm";
    error.program = program;
    error.request = printed_size(request);
    error.free = printed_size(free);
    return true;
  }

  bool take_largest_region(PastedLines& line) {
    static const Pattern message = message_pattern(R"(largest contiguous region of free memory is ([\d.]+[BKMGT]))");
    const auto size = line.take<1>(message);
    if (!size) return false;
    RaisedError* error = errors().amend(line);
    if (error == nullptr || error->kind != ErrorKind::kTpuBuffer) return true;
    error->largest_free = printed_size((*size)[0]);
    // Both wordings that give this figure put the failure down to fragmentation.
    error->says_fragmented = true;
    return true;
  }
};

}  // namespace

const TextForm kTpuErrorForm{
    R"(Ran out of memory|Aborting compilation early|Allocation \(size=|Scoped allocation with|Total hbm usage)"
    R"(|(arguments|Output\ssize|HLO\stemp)\s+[\d.]+[BKMGT]\b|Error loading program|Attempting to allocate)"
    R"(|Attempting to reserve|largest contiguous region)",
    make_form_parser<TpuErrorParser>};

}  // namespace mlog

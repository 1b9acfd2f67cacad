// XLA's errors, on a GPU, a TPU or a CPU, and the lists that follow them.

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "formats/failure/text_form.h"
#include "tf/dtype.h"
#include "tf/xla.h"

namespace mlog {
namespace {

// The one-line errors that XLA raises, which have little but a size.
bool take_xla_error(PastedLines& line, ErrorDraft& errors) {
  static const Pattern on_device = message_pattern(
      R"(Out of memory while trying to allocate (\d+ bytes|[\d.]+(?:[KMGTPE]i)?B)(?: with allocator (\w+))?)");
  static const Pattern by_ordinal = message_pattern(R"(Failed to allocate request for \S+ \((\d+)B\))");
  static const Pattern on_host = message_pattern(R"(Out of memory allocating (\d+ bytes))");
  ErrorKind kind = ErrorKind::kXla;
  auto fields = line.take<2>(on_device);
  if (!fields) fields = line.take<2>(by_ordinal);
  if (!fields) {
    fields = line.take<2>(on_host);
    kind = ErrorKind::kHostAllocation;
  }
  if (!fields) return false;
  RaisedError& error = errors.begin(kind, line);
  error.request = printed_size((*fields)[0]);
  error.allocator = (*fields)[1];
  return true;
}

// What XLA lists after an error, on a GPU or a TPU: the parts of a program's memory, and its largest buffers.
class XlaBuffersParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override { return take_statistic(line) || take_size(line) || take_description(line); }

 private:
  bool take_statistic(PastedLines& line) {
    static const Pattern statistic = message_pattern(
        R"((parameter|constant|maybe_live_out|preallocated temp|total) allocation: ([\d.]+(?:[KMGTPE]i)?B))");
    const auto fields = line.take<2>(statistic);
    if (!fields) return false;
    const auto [name, size] = *fields;
    RaisedError* error = errors().amend(line);
    // A paste may lack the error's own line. But any program may print a total.
    if (error == nullptr && name != "total") error = &errors().begin(ErrorKind::kXla, line);
    if (error == nullptr) return true;
    if (name == "parameter") error->needs.arguments = printed_size(size);
    if (name == "constant") error->needs.constants = printed_size(size);
    if (name == "maybe_live_out") error->needs.results = printed_size(size);
    if (name.starts_with("preallocated")) error->needs.temporaries = printed_size(size);
    if (name == "total") error->needs.total = printed_size(size);
    return true;
  }

  // It begins a buffer, which is believed only once a line that nothing but XLA prints has followed.
  bool take_size(PastedLines& line) {
    static const Pattern size(R"(\bSize:\s+([\d.]+(?:[KMGTPE]iB|[BKMGT]))\b)");
    const auto fields = line.take<1>(size);
    if (!fields) return false;
    size_ = printed_size((*fields)[0]).value_or(Figure{});
    buffer_ = ListedBuffer{.bytes = size_.bytes};
    buffer_line_ = line.number();
    is_listed_ = false;
    return true;
  }

  bool take_description(PastedLines& line) {
    static const Pattern shape(R"((Entry Parameter Subs|S)hape:\s+(\(|([a-z]+\w*)\[([^\]\n]*)\]))");
    static const Pattern op(R"re(Operator:\s+(?:op_type="[^"]*"\s+)?op_name="([^"]*)"?)re");
    static const Pattern source(R"re(source_file="([^"\n]*)"\s+source_line=(\d+))re");
    static const Pattern label(R"(XLA\s([Ll])abel:\s+%?([\w.-]+))");
    static const Pattern padding = message_pattern(R"(Extra memory due to padding: ([\d.]+[BKMGT]))");
    // A block has ten lines, and a paste may have a blank one after each.
    constexpr int64_t kLinesOfBuffer = 20;
    if (!buffer_ || line.number() > buffer_line_ + kLinesOfBuffer) return false;
    ListedBuffer& buffer = *buffer_;
    std::optional<ErrorKind> shows;
    if (const auto name = line.take<1>(op)) {
      buffer.name = (*name)[0];
    } else if (const auto place = line.take<2>(source)) {
      buffer.source = std::string((*place)[0]).append(":").append((*place)[1]);
    } else if (const auto instruction = line.take<2>(label)) {
      if (buffer.name.empty()) buffer.name = "(" + std::string((*instruction)[1]) + ")";
      shows = (*instruction)[0] == "l" ? ErrorKind::kTpuCompiler : ErrorKind::kXla;
    } else if (const auto fields = line.take<4>(shape)) {
      const auto [heading, opening, type, dimensions] = *fields;
      buffer.dtype = dtype_from_xla_name(type);
      if (opening != "(") buffer.shape = printed_dimensions(dimensions);
      const std::optional<Bytes> exact = tensor_bytes(buffer.shape, dtype_width(buffer.dtype));
      if (exact && size_.admits(*exact)) buffer.bytes = *exact;
      if (heading != "S") {
        buffer.name = "(parameter)";
        shows = ErrorKind::kXla;
      }
    } else if (const auto extra = line.take<1>(padding)) {
      buffer.padding = std::min(buffer.bytes, printed_size((*extra)[0]).value_or(Figure{}).bytes);
    } else {
      return false;
    }
    list(buffer, shows, line);
    return true;
  }

  // `shows` is the kind of error that the line proves there to be.
  void list(const ListedBuffer& buffer, std::optional<ErrorKind> shows, const PastedLines& line) {
    RaisedError* error = errors().amend(line);
    if (error == nullptr && shows) error = &errors().begin(*shows, line);
    if (error == nullptr || error->buffers.size() == kMostListedBuffers) return;
    if (!std::exchange(is_listed_, true) || error->buffers.empty()) error->buffers.emplace_back();
    error->buffers.back() = buffer;
  }

  std::optional<ListedBuffer> buffer_;
  Figure size_;  // As printed.
  int64_t buffer_line_ = 0;
  bool is_listed_ = false;
};

RaisedError& begin_tpu_error(std::string_view space, std::string_view limit, const PastedLines& line,
                             ErrorDraft& errors) {
  RaisedError& error = errors.begin(ErrorKind::kTpuCompiler, line);
  error.allocator = space.empty() ? "hbm" : lowercase(space);
  error.limit = printed_size(limit);
  return error;
}

bool take_tpu_compiler_error(PastedLines& line, ErrorDraft& errors) {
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
    begin_tpu_error(space, limit, line, errors).request = printed_size(request);
    return true;
  }
  for (const Pattern* message : {&in_space, &of_temporaries, &early}) {
    const auto fields = line.take<3>(*message);
    if (!fields) continue;
    const auto [space, needed, limit] = *fields;
    begin_tpu_error(space, limit, line, errors).needs.total = printed_size(needed);
    return true;
  }
  return false;
}

bool take_tpu_program_sizes(PastedLines& line, ErrorDraft& errors) {
  static const Pattern scoped =
      message_pattern(R"(Scoped allocation with size ([\d.]+[BKMGT]) and limit ([\d.]+[BKMGT]))");
  static const Pattern part = message_pattern(R"((Total hbm usage >=|arguments|Output size|HLO temp) ([\d.]+[BKMGT])\b)"
                                              R"((?:; shares ([\d.]+[BKMGT]) with)?)");
  if (const auto sizes = line.take<2>(scoped)) {
    RaisedError* error = errors.amend(line);
    if (error == nullptr || error->kind != ErrorKind::kTpuCompiler) error = &begin_tpu_error("vmem", "", line, errors);
    error->needs.total = printed_size((*sizes)[0]);
    error->limit = printed_size((*sizes)[1]);
    return true;
  }
  const auto fields = line.take<3>(part);
  if (!fields) return false;
  const auto [name, size, shared] = *fields;
  RaisedError* error = errors.amend(line);
  const bool is_total = name.starts_with("Total");
  if (error == nullptr && is_total) error = &begin_tpu_error("hbm", "", line, errors);
  if (error == nullptr) return true;
  ProgramSizes& needs = error->needs;
  // The figure in the error itself is the one to hold against its limit.
  if (is_total && !needs.total) needs.total = printed_size(size);
  if (name == "arguments") needs.arguments = printed_size(size);
  if (name.starts_with("Output")) needs.results = printed_size(size);
  if (!shared.empty()) needs.shared = printed_size(shared);
  if (name.starts_with("HLO") && !needs.temporaries) needs.temporaries = printed_size(size);
  return true;
}

bool take_tpu_runtime_error(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message =
      message_pattern(R"((?:Error loading program '([^'\n]+)': )?Attempting to (?:allocate|reserve) ([\d.]+[BKMGT]))"
                      R"((?: at the bottom of memory)?\. That was not possible(?:\. There are ([\d.]+[BKMGT]) free)?)");
  const auto fields = line.take<3>(message);
  if (!fields) return false;
  const auto [program, request, free] = *fields;
  RaisedError& error = errors.begin(ErrorKind::kTpuBuffer, line);
  error.allocator = "hbm";
  error.program = program;
  error.request = printed_size(request);
  error.free = printed_size(free);
  return true;
}

bool take_largest_region(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message = message_pattern(R"(largest contiguous region of free memory is ([\d.]+[BKMGT]))");
  const auto size = line.take<1>(message);
  if (!size) return false;
  RaisedError* error = errors.amend(line);
  if (error == nullptr || error->kind != ErrorKind::kTpuBuffer) return true;
  error->largest_free = printed_size((*size)[0]);
  // Both wordings that give this figure put the failure down to fragmentation.
  error->says_fragmented = true;
  return true;
}

// A TPU's errors: the compiler's, when a program cannot fit, and the runtime's, when a buffer does not.
bool take_tpu_error(PastedLines& line, ErrorDraft& errors) {
  return take_tpu_compiler_error(line, errors) || take_tpu_program_sizes(line, errors) ||
         take_tpu_runtime_error(line, errors) || take_largest_region(line, errors);
}

// XLA's compiler for the CPU cannot map memory for a program's code.
class CpuCompilerParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern of_mapping = message_pattern(
        R"((?:LLVM compilation error|(?:allocate|release)MappedMemory failed with error): Cannot allocate memory)"
        R"(|Failed to satisfy suballocation request for|Unable to allocate section memory)");
    // That is also the end of a program that calls a function which is missing.
    static const Pattern of_linking = message_pattern("Failed to materialize symbols");
    static const Pattern of_missing = message_pattern("Symbols not found");
    if (line.take_match(of_missing)) {
      lacks_symbols_ = true;
      return true;
    }
    if (!line.take_match(of_mapping) && (lacks_symbols_ || !line.take_match(of_linking))) return false;
    errors().begin(ErrorKind::kCpuCompiler, line).quote = quotation(line.whole());
    return true;
  }

 private:
  bool lacks_symbols_ = false;
};

}  // namespace

const TextForm kCpuCompilerForm{
    R"(LLVM compilation error|MappedMemory failed|Failed to satisfy suballocation|Unable to allocate section)"
    R"(|Failed to materialize|Symbols\snot\sfound)",
    make_form_parser<CpuCompilerParser>};

const TextForm kXlaErrorForm{"Out of memory while|Out of memory allocating|Failed to allocate request",
                             make_form_parser<take_xla_error>};

const TextForm kXlaBuffersForm{
    R"((parameter|constant|maybe_live_out|preallocated\stemp|total)\sallocation:)"
    R"(|\bSize:\s+[\d.]+([KMGTPE]iB|[BKMGT])\b)"
    R"(|(Entry\sParameter\sSubs|S)hape:\s+\(*[a-z]+\w*\[|Operator: op_|source_file="|XLA\s[Ll]abel:|Extra memory due)",
    make_form_parser<XlaBuffersParser>};

const TextForm kTpuErrorForm{
    R"(Ran out of memory|Aborting compilation early|Allocation \(size=|Scoped allocation with|Total hbm usage)"
    R"(|(arguments|Output\ssize|HLO\stemp)\s+[\d.]+[BKMGT]\b|Error loading program|Attempting to allocate)"
    R"(|Attempting to reserve|largest contiguous region)",
    make_form_parser<take_tpu_error>};

}  // namespace mlog

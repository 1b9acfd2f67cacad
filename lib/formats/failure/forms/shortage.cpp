// The warnings of a job that is short of memory, and goes on.
#include "base/text.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/sound_sizes.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

class ShortageParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    return take_scratch(line) || take_skipped_tuning(line) || take_driver_refusal(line) || take_host_warning(line) ||
           take_budget(line);
  }

 private:
  bool take_scratch(PastedLines& line) {
    static const Pattern message = message_pattern(
        R"((?:Allocator \((\S+)\) r|R)an out of memory trying to allocate ([\d.]+[A-Za-z]*B)(?: with freed_by_count\S*)?)"
        R"([^\n]*?\s*(?:The caller|not a failure)[^\n]*)");
    const auto fields = line.take<2>(message);
    if (!fields) return false;
    const auto [allocator, size] = *fields;
    warn({.allocator = std::string(allocator), .bytes = printed_size(size).value_or(Figure{}).bytes}, line);
    last_scratch_line_ = line.number();
    return true;
  }

  // The search for the fastest convolution goes on without the memory. XLA says so only after it has quoted the error.
  bool take_skipped_tuning(PastedLines& line) {
    static const Pattern of_redzone = message_pattern("Failed to allocate memory for convolution redzone");
    static const Pattern of_xla = message_pattern("[Cc]onvolution performance may be suboptimal");
    MemoryWarning warning;
    if (line.take_match(of_xla)) {
      const RaisedError* error = errors().pending(line);
      if (error == nullptr || error->kind != ErrorKind::kXla) return true;
      warning.bytes = error->request.value_or(Figure{}).bytes;
      errors().withdraw();
    } else if (!line.take_match(of_redzone)) {
      return false;
    }
    const bool allocator_said_so = last_scratch_line_ && line.number() - *last_scratch_line_ <= kLinesWithinError;
    if (!allocator_said_so) warn(std::move(warning), line);
    return true;
  }

  bool take_driver_refusal(PastedLines& line) {
    static const Pattern on_device =
        message_pattern(R"([Ff]ailed to allocate \S+ \((\d+) bytes\) from device)"
                        R"((?:[:\s]*(?:RESOURCE_EXHAUSTED|CUDA|HIP|hip)\S*)*(?: out of memory)?)");
    static const Pattern pinned = message_pattern(R"(could not allocate pinned host memory of size: (\d+))");
    // The line above follows this one, and tells of the same refusal.
    static const Pattern pinned_by_driver = message_pattern(
        R"(failed to alloc(?:ate)? (\d+) bytes on host(?:[:\s]*(?:CUDA|HIP|hip)\S*)?(?: out of memory)?)");
    static const Pattern exception(R"(\w(Error|Exception):\s)");
    if (exception.found_in(line.whole().substr(0, line.whole().find("ailed to")))) return false;
    if (const auto size = line.take<1>(on_device)) {
      warn({.kind = Shortage::kDriverRefused, .bytes = printed_number((*size)[0])}, line);
      return true;
    }
    auto size = line.take<1>(pinned_by_driver);
    if (!size) size = line.take<1>(pinned);
    if (!size) return false;
    const Bytes bytes = printed_number((*size)[0]);
    // A paste may have a blank line between the two.
    constexpr int64_t kLinesToRepetition = 2;
    const bool repeats = bytes == last_pinned_bytes_ && line.number() - last_pinned_line_ <= kLinesToRepetition;
    last_pinned_bytes_ = repeats ? 0 : bytes;
    last_pinned_line_ = line.number();
    if (!repeats) warn({.kind = Shortage::kPinnedRefused, .bytes = bytes}, line);
    return true;
  }

  bool take_host_warning(PastedLines& line) {
    static const Pattern message = message_pattern(R"(Allocation of (\d+) exceeds 10% of (?:free )?system memory)");
    const auto size = line.take<1>(message);
    if (size) warn({.kind = Shortage::kLargeOnHost, .bytes = printed_number((*size)[0])}, line);
    return size.has_value();
  }

  bool take_budget(PastedLines& line) {
    static const Pattern rematerialisation =
        message_pattern(R"(reduce memory use below (\S+)(?: \((-?\d+) bytes\))? by rematerialization; )"
                        R"(only reduced to ([\d.]+[A-Za-z]*)(?: \((\d+) bytes\))?)");
    static const Pattern arguments =
        message_pattern(R"(byte size of input/output arguments \((\d+)\) exceeds the base limit \((\d+)\))");
    MemoryWarning warning{.kind = Shortage::kOverBudget};
    if (const auto fields = line.take<4>(rematerialisation)) {
      const auto [rounded_budget, budget, rounded_need, need] = *fields;
      warning.budget = printed_size(budget.empty() ? rounded_budget : budget).value_or(Figure{}).bytes;
      warning.bytes = printed_size(need.empty() ? rounded_need : need).value_or(Figure{}).bytes;
    } else if (const auto sizes = line.take<2>(arguments)) {
      warning.bytes = printed_number((*sizes)[0]);
      warning.budget = printed_number((*sizes)[1]);
    } else {
      return false;
    }
    warn(warning, line);
    return true;
  }

  void warn(MemoryWarning warning, const PastedLines& line) {
    errors().deliver();
    warning.process = line.process();
    warning.line = line.number();
    deliver_warning(std::move(warning), sink());
  }

  std::optional<int64_t> last_scratch_line_;
  Bytes last_pinned_bytes_ = 0;
  int64_t last_pinned_line_ = 0;
};

}  // namespace

const TextForm kShortageForm{
    R"(Allocator \(|Ran out of memory|[Ff]ailed to alloc|could not allocate pinned|Allocation of \d+ exceeds)"
    R"(|reduce memory use below|byte size of input/output|[Cc]onvolution performance may)",
    make_form_parser<ShortageParser>};

}  // namespace mlog

// The warnings of a job that is short of memory and goes on, and the errors that only look like a lack of it.

#include <fmt/format.h>

#include <array>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

// A terminal may have broken it.
Bytes broken_number(std::string_view digits) {
  std::string whole(digits);
  std::erase(whole, '\n');
  return printed_number(whole);
}

// The driver's status at the end of a refusal. It must be taken too, or it would be a fatal error by itself.
std::string drivers_status() {
  return fmt::format(R"((?:[:\s]*(?:RESOURCE_EXHAUSTED|{}|{}|(?:CUDA|HIP|hip)\S*))*(?:[:\s]*{})?)",
                     breakable("CUDA_ERROR_OUT_OF_MEMORY"), breakable("HIP_ERROR_OutOfMemory"),
                     breakable("out of memory"));
}

class ShortageParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    return take_scratch(line) || take_refused_search(line) || take_skipped_tuning(line) || take_driver_refusal(line) ||
           take_host_warning(line) || take_budget(line);
  }

 private:
  bool take_scratch(PastedLines& line) {
    static const Pattern message = message_pattern(
        R"((?:Allocator \((\S+)\) r|R)an out of memory trying to allocate ([\d.]+[A-Za-z]*B)(?: with freed_by_count\S*)?)"
        R"([^\n]*?\s*(?:The caller|not a failure)[^\n]*)");
    const auto fields = line.take<2>(message);
    if (!fields) return false;
    const Figure size = printed_size((*fields)[1]).value_or(Figure{});
    warn({.allocator = std::string((*fields)[0]), .bytes = size.bytes, .tolerance = size.tolerance}, line);
    return true;
  }

  // The search for the fastest convolution logs an error for each algorithm that it has no memory to try.
  bool take_refused_search(PastedLines& line) {
    static const Pattern message = message_pattern(
        fmt::format(R"({}[\d\n]+\] (?:{}|RESOURCE_EXHAUSTED:) (?:{} [\w.\n]+ \(|{} )([\d\n]+))",
                    breakable("picker.cc:"), breakable("Resource exhausted:"),
                    breakable("Failed to allocate request for"), breakable("Out of memory while trying to allocate")));
    const auto size = line.take<1>(message);
    if (size) warn({.bytes = broken_number((*size)[0]), .restates = true}, line);
    return size.has_value();
  }

  // The search for the fastest convolution goes on without the memory. XLA says so only after it has quoted the error.
  bool take_skipped_tuning(PastedLines& line) {
    static const Pattern of_redzone = message_pattern("Failed to allocate memory for convolution redzone");
    static const Pattern of_xla = message_pattern("[Cc]onvolution performance may be suboptimal");
    MemoryWarning warning{.restates = true};
    if (line.take_match(of_xla)) {
      const RaisedError* error = errors().pending(line);
      if (error == nullptr || error->kind != ErrorKind::kXla) return true;
      warning.bytes = error->request.value_or(Figure{}).bytes;
      errors().withdraw();
    } else if (!line.take_match(of_redzone)) {
      return false;
    }
    warn(std::move(warning), line);
    return true;
  }

  bool take_driver_refusal(PastedLines& line) {
    struct Wording {
      Pattern message;
      Shortage kind;
      bool restates = false;
    };
    const auto with_status = [](const std::string& words) { return message_pattern(words + drivers_status()); };
    static const std::array wordings{
        Wording{with_status(fmt::format(R"((?:[Ff]{} [\w.\n]+ )?\(([\d\n]+) {})", breakable("ailed to allocate"),
                                        breakable("bytes) from device"))),
                Shortage::kDriverRefused},
        Wording{with_status(R"(Failed to allocate device memory of \S+ \((\d+) bytes\))"), Shortage::kDriverRefused},
        Wording{with_status(R"([Ff]ailed to alloc(?:ate)? (\d+) bytes unified memory;?(?: result)?)"),
                Shortage::kUnifiedRefused},
        Wording{with_status(R"(failed to alloc(?:ate)? (\d+) bytes on host)"), Shortage::kPinnedRefused},
        Wording{message_pattern(R"(could not allocate pinned host memory of size: (\d+))"), Shortage::kPinnedRefused,
                true}};
    static const Pattern raised(R"((?:\w(Error|Exception)|replica \d+ failed):\s)");
    if (raised.found_in(line.whole().substr(0, line.whole().find("ailed to")))) return false;
    for (const Wording& wording : wordings) {
      const auto size = line.take<1>(wording.message);
      if (!size) continue;
      errors().job().note_rocm_in(line.whole());
      warn({.kind = wording.kind, .bytes = broken_number((*size)[0]), .restates = wording.restates}, line);
      return true;
    }
    return false;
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
};

// The status "resource exhausted" is also given for a full disk, for too many open files and for a server's quota.
class OtherResourceParser final : public FormParser {
 public:
  using FormParser::FormParser;

  // It leaves the line to the other forms.
  bool take(PastedLines& line) override {
    static const Pattern status(R"((?i)resource.?exhausted)");
    static const Pattern memory(R"((?i)memory|\bOOM)");
    static const Pattern disk(R"((?i)no space left|disk quota)");
    if (!line.is_untouched() || !is_of_other_resource(line.whole())) return false;
    // The words that say so may come a traceback after the status.
    const RaisedError* error = errors().pending(line);
    const bool explains_status = error != nullptr && error->kind == ErrorKind::kUnknownWords &&
                                 status.found_in(error->quote) && !memory.found_in(error->quote);
    if (explains_status) errors().withdraw();
    if (explains_status || (status.found_in(line.whole()) && !only_mentions_failure(line.whole(), status)))
      warn({.kind = disk.found_in(line.whole()) ? Shortage::kDiskFull : Shortage::kOtherResource}, line);
    return false;
  }
};

}  // namespace

const TextForm kShortageForm{
    R"(Allocator \(|Ran out of memory|[Ff]ailed to alloc|\(\d+\sbytes\)\sfrom|could not allocate pinned|picker\.cc:)"
    R"(|Allocation of \d+ exceeds|reduce memory use below|byte size of input/output|[Cc]onvolution performance may)",
    make_form_parser<ShortageParser>};

const TextForm kOtherResourceForm{
    R"(No\sspace\sleft\son|Disk\squota\sexceeded|Too\smany\sopen\sfiles|RESOURCE_EXHAUSTED:|Resource\s?[Ee]xhausted)",
    make_form_parser<OtherResourceParser>};

}  // namespace mlog

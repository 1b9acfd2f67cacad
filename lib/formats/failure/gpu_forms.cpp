// What a GPU's driver and its allocators say when memory is short, but for the BFC allocator's dump.

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/failure/bfc_dump.h"
#include "formats/failure/size_checks.h"
#include "formats/failure/text_form.h"
#include "formats/text/line_prefix.h"
#include "tf/failure_log.h"

namespace mlog {
namespace {

// What the cuda_malloc_async allocator prints when a request fails: its totals, and its buffers by size.
class MallocAsyncParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    if (take_header(line)) return true;
    if (open_.empty() || line.number() > last_line_ + kLinesWithinError) return false;
    if (!take_figures(line, failure_of(line))) return false;
    last_line_ = line.number();
    return true;
  }

  // Another GPU may still be printing.
  bool hold_back(RaisedError& error) override {
    if (open_.size() > 1 && held_errors_.size() < kMostOpen) {
      held_errors_.push_back(std::move(error));
      return true;
    }
    finish();
    return false;
  }

  void deliver_if_complete() override {
    if (std::ranges::all_of(open_, [](const Open& open) { return open.failure.in_use.has_value(); })) finish();
  }

  void finish() override {
    for (Open& open : std::exchange(open_, {})) deliver_failure(std::move(open.failure), sink());
    for (RaisedError& error : std::exchange(held_errors_, {})) deliver_error(std::move(error), sink());
  }

 private:
  // More than the GPUs of one machine.
  static constexpr size_t kMostOpen = 16;
  static constexpr size_t kMostSizes = 100'000;

  struct Open {
    uint32_t thread;
    Failure failure;
  };

  static uint32_t thread_of(const PastedLines& line) {
    const size_t file = line.whole().find(".cc:");
    if (file == kNotFound) return 0;
    return logged_thread(line.whole().substr(0, file));
  }

  bool take_header(PastedLines& line) {
    static const Pattern header = message_pattern(
        R"((?:(\w+_\d+) )?cuMemAllocAsync failed to allocate (\d+)(?: bytes)?(?:: CUDA error: out of memory)?)"
        R"((?:[:\s(]*(?:RESOURCE_EXHAUSTED|CUDA_ERROR)\S*)*)");
    const auto fields = line.take<2>(header);
    if (!fields) return false;
    const uint32_t thread = thread_of(line);
    if (open_.size() == kMostOpen || std::ranges::count(open_, thread, &Open::thread) > 0) finish();
    Failure failure;
    failure.allocator = (*fields)[0];
    failure.request = printed_size((*fields)[1]);
    failure.process = line.process();
    failure.framework = framework_in_line(line.whole());
    failure.from_text = true;
    failure.is_async = true;
    failure.line = line.number();
    current_ = open_.size();
    open_.push_back({thread, std::move(failure)});
    last_line_ = line.number();
    return true;
  }

  // The lines of several GPUs interleave. One without a prefix goes with the line before it.
  Failure& failure_of(const PastedLines& line) {
    const uint32_t thread = thread_of(line);
    const auto own = std::ranges::find(open_, thread, &Open::thread);
    const bool headers_have_threads = open_.front().thread != 0;
    if (thread != 0 && headers_have_threads) current_ = static_cast<size_t>(own - open_.begin());
    if (current_ < open_.size()) return open_[current_].failure;
    headless_ = {};
    return headless_;
  }

  static bool take_figures(PastedLines& line, Failure& failure) {
    static const Pattern of_driver = message_pattern(R"(Free memory/Total memory: (\d+)/(\d+))");
    static const Pattern histogram_row(R"((?m)\]\s(\d+),\s(\d+)\s*$)");
    if (const auto sizes = line.take<2>(of_driver)) {
      failure.device_free = printed_size((*sizes)[0]);
      failure.device_total = printed_size((*sizes)[1]);
      return true;
    }
    if (const auto row = line.take<2>(histogram_row)) {
      const SizeClass group{printed_number((*row)[0]), printed_number((*row)[1])};
      if (group.chunk_bytes != 0 && failure.size_classes.size() < kMostSizes) failure.size_classes.push_back(group);
      return true;
    }
    const std::optional<StatisticLine> statistic = take_statistic_line(line);
    if (!statistic) return false;
    // Where no limit was set, it is printed as 0.
    if (statistic->name != "Limit" || statistic->value.bytes != 0) note_statistic(*statistic, failure);
    return true;
  }

  std::vector<Open> open_;
  size_t current_ = 0;
  Failure headless_;  // Takes the lines of a thread whose first line is not in the paste.
  int64_t last_line_ = 0;
  std::vector<RaisedError> held_errors_;
};

// The warnings of a job that is short of memory, and goes on.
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

// The driver, or one of its libraries, has no memory for something outside the allocator's pool.
bool take_driver_error(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message =
      message_pattern(R"(CUDA_ERROR_OUT_OF_MEMORY|HIP_ERROR_OutOfMemory|hipErrorOutOfMemory|cudaErrorMemoryAllocation)"
                      R"(|CU[A-Z]+_(?:STATUS_)?ALLOC_FAILED|initialization on GPU:\d+ failed\. Status: out of memory)");
  if (!line.is_untouched() || only_mentions_failure(line.whole(), message)) return false;
  if (!line.take_match(message)) return false;
  errors.begin(ErrorKind::kDriver, line).quote = quotation(line.whole());
  return true;
}

// The line in which TensorFlow or JAX says, as it starts, how much of a GPU it may take.
class DeviceSizeParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern of_tensorflow =
        message_pattern(R"(Created (?:TensorFlow )?device \(?\S*/device:GPU:(\d+) with (\d+) MB memory)");
    static const Pattern of_jax = message_pattern(
        R"(XLA backend (?:allocating|will use up to) (?:\S+ \()?(\d+) bytes\)? on device (\d+) for BFCAllocator)");
    if (const auto fields = line.take<2>(of_tensorflow)) {
      tell((*fields)[0], parse_integer<uint32_t>((*fields)[1]).value_or(0) * kMiB);
      return true;
    }
    const auto fields = line.take<2>(of_jax);
    if (fields) tell((*fields)[1], printed_number((*fields)[0]));
    return fields.has_value();
  }

 private:
  void tell(std::string_view device, Bytes bytes) {
    sink().on_notice(AllocatorLimit{fmt::format("GPU_{}_bfc", device), bytes});
  }
};

}  // namespace

const TextForm kMallocAsyncForm{
    .landmarks = R"((\w+_async_\d+\s+)?cuMemAllocAsync|gpu_async_\d+\s*$|Free memory/Total|\]\s\d+,\s\d+\s*$)"
                 R"(|(Stats|Limit|InUse|NumAllocs|MaxAllocSize):)",
    .make_parser = make_form_parser<MallocAsyncParser>,
    .drafts_errors = false};

const TextForm kShortageForm{
    R"(Allocator \(|Ran out of memory|[Ff]ailed to alloc|could not allocate pinned|Allocation of \d+ exceeds)"
    R"(|reduce memory use below|byte size of input/output|[Cc]onvolution performance may)",
    make_form_parser<ShortageParser>};

const TextForm kDriverErrorForm{
    R"(CUDA_ERROR_OUT_OF_MEMORY|HIP_ERROR_OutOfMemory|hipErrorOutOfMemory|cudaErrorMemoryAllocation|_ALLOC_FAILED)"
    R"(|initialization on GPU:)",
    make_form_parser<take_driver_error>};

const TextForm kDeviceSizeForm{.landmarks = "Created device|Created TensorFlow|XLA backend",
                               .make_parser = make_form_parser<DeviceSizeParser>,
                               .drafts_errors = false};

}  // namespace mlog

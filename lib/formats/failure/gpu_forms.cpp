// What a GPU's driver and its allocators say when memory runs out, but for the BFC allocator's dump.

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
#include "tf/tracebacks.h"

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
    failure.clues = errors().job().clues_at(line.number());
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

// XLA goes on with advice, and with the driver's own error.
bool take_graph_error(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message =
      message_pattern(R"(((?:CUDA driver|Underlying backend) ran out of memory trying to instantiate)"
                      R"( (?:CUDA graph|graph|command buffer))"
                      R"((?: with \d+(?: nodes)?(?: and \d+ conditionals)?)?(?: \(total of[^)]*\))?))"
                      R"((\. You can try(?:(?s:.*?)Original error:(?s:.*?))"
                      R"((?:OUT_OF_MEMORY|OutOfMemory)(?:: out of memory)?|[^\n]*))?)");
  static const Pattern line_break(R"(\s+)");
  const auto fields = line.take<2>(message);
  if (!fields) return false;
  errors.job().note_settings((*fields)[1]);
  errors.begin(ErrorKind::kDriverGraph, line).quote = line_break.replace_all((*fields)[0], " ");
  return true;
}

bool take_pool_abort(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message = message_pattern("Check failed: central_gap_ == kInvalidChunkHandle");
  if (!line.take_match(message)) return false;
  errors.begin(ErrorKind::kPoolAbort, line).quote = quotation(line.whole());
  return true;
}

// The driver, or one of its libraries, has no memory for something outside the allocator's pool.
bool take_driver_error(PastedLines& line, ErrorDraft& errors) {
  if (take_graph_error(line, errors) || take_pool_abort(line, errors)) return true;
  static const Pattern message =
      message_pattern(R"(CUDA_ERROR_OUT_OF_MEMORY(?:: out of memory)?|HIP_ERROR_OutOfMemory|hipErrorOutOfMemory)"
                      R"(|cudaErrorMemoryAllocation|CU[A-Z]+_(?:STATUS_)?ALLOC_FAILED)"
                      R"(|initialization on GPU:\d+ failed\. Status: out of memory)"
                      R"(|Memory not available to allocate buffer)");
  if (!line.is_untouched() || only_mentions_failure(line.whole(), message)) return false;
  if (!line.take_match(message)) return false;
  // A graph's message may be wrapped over more lines than are joined, and this be its end.
  static const Pattern end_of_graphs(R"((?i)(^|graph:\s*)(CUDA_ERROR|HIP_ERROR))");
  static const Pattern names_graph(R"((?i)graph:\s*(CUDA_ERROR|HIP_ERROR))");
  const RaisedError* before = errors.pending(line);
  if (before != nullptr && before->kind == ErrorKind::kDriverGraph && end_of_graphs.found_in(line.words())) return true;
  const bool is_of_graph = names_graph.found_in(line.whole());
  errors.begin(is_of_graph ? ErrorKind::kDriverGraph : ErrorKind::kDriver, line).quote = quotation(line.whole());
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
      errors().job().note_rocm_in(line.whole());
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

const TextForm kDriverErrorForm{
    R"(CUDA_ERROR_OUT_OF_MEMORY|HIP_ERROR_OutOfMemory|hipErrorOutOfMemory|cudaErrorMemoryAllocation|_ALLOC_FAILED)"
    R"(|initialization on GPU:|CUDA driver ran out|Underlying backend ran|Check\sfailed: central_gap_)"
    R"(|Memory\snot\savailable)",
    make_form_parser<take_driver_error>};

const TextForm kDeviceSizeForm{.landmarks = "Created device|Created TensorFlow|XLA backend",
                               .make_parser = make_form_parser<DeviceSizeParser>,
                               .drafts_errors = false};

}  // namespace mlog

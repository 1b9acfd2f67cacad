// What the cuda_malloc_async allocator prints when a request fails: its totals, and its buffers by size.
#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/failure/bfc_lines.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/sound_sizes.h"
#include "formats/failure/text_form.h"
#include "formats/text/line_prefix.h"
#include "tf/failure_log.h"

namespace mlog {
namespace {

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
    std::string thread;
    Failure failure;
  };

  static std::string_view thread_of(const PastedLines& line) {
    const size_t file = line.whole().find(".cc:");
    if (file == kNotFound) return {};
    return logged_thread(line.whole().substr(0, file));
  }

  bool take_header(PastedLines& line) {
    static const Pattern header = message_pattern(
        R"((?:(\w+_\d+) )?cuMemAllocAsync failed to allocate (\d+)(?: bytes)?(?:: CUDA error: out of memory)?)"
        R"((?:[:\s(]*(?:RESOURCE_EXHAUSTED|CUDA_ERROR)\S*)*)");
    const auto fields = line.take<2>(header);
    if (!fields) return false;
    const std::string_view thread = thread_of(line);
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
    open_.push_back({std::string(thread), std::move(failure)});
    last_line_ = line.number();
    return true;
  }

  // The lines of several GPUs interleave. One without a prefix goes with the line before it.
  Failure& failure_of(const PastedLines& line) {
    const std::string_view thread = thread_of(line);
    const auto own = std::ranges::find(open_, thread, &Open::thread);
    const bool headers_have_threads = !open_.front().thread.empty();
    if (!thread.empty() && headers_have_threads) current_ = static_cast<size_t>(own - open_.begin());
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

}  // namespace

const TextForm kMallocAsyncForm{
    .landmarks = R"((\w+_async_\d+\s+)?cuMemAllocAsync|gpu_async_\d+\s*$|Free memory/Total|\]\s\d+,\s\d+\s*$)"
                 R"(|(Stats|Limit|InUse|NumAllocs|MaxAllocSize):)",
    .make_parser = make_form_parser<MallocAsyncParser>,
    .drafts_errors = false};

}  // namespace mlog

#include <fmt/format.h>

#include <algorithm>
#include <iterator>

#include "base/text.h"
#include "base/variant.h"
#include "oom/words.h"

namespace mlog {
namespace {

std::string shortage_name(Shortage kind) {
  switch (kind) {
    case Shortage::kScratchRefused:
      return "scratch_refused";
    case Shortage::kDriverRefused:
      return "driver_refused";
    case Shortage::kPinnedRefused:
      return "pinned_refused";
    case Shortage::kLargeOnHost:
      return "large_host_allocation";
    case Shortage::kOverBudget:
      return "program_over_budget";
    case Shortage::kUnifiedRefused:
      return "unified_refused";
    case Shortage::kDiskFull:
      return "disk";
    case Shortage::kOtherResource:
      return "other";
  }
  unreachable();
}

std::string_view meaning_of(Shortage kind, const WarningTally& tally) {
  switch (kind) {
    case Shortage::kScratchRefused:
      return "That is not a failure, but some ops may have run more slowly.";
    case Shortage::kDriverRefused:
      if (tally.largest > kLargestDevice && tally.longest_fall > 1)
        return "No GPU has that much. Either the job's limit is set wrong, or the framework does not match the driver "
               "and misreads the GPU's size.";
      return "So the job may have less than its limit: something else holds part of the GPU, and nvidia-smi (or "
             "rocm-smi) shows what.";
    case Shortage::kPinnedRefused:
      return "That is RAM, not the GPU's memory, and the allocator then asks for less.";
    case Shortage::kLargeOnHost:
      return "That is only a warning. If the job ended without a word, the kernel may have killed it: `dmesg -T` says "
             "so.";
    case Shortage::kOverBudget:
      return "That is only a warning, but the program may fail when it runs.";
    case Shortage::kUnifiedRefused:
      return "The host's RAM backs that memory, and the allocator then asks for less.";
    case Shortage::kDiskFull:
      return "Free some space there (`df -h` shows how much is left), or write elsewhere.";
    case Shortage::kOtherResource:
      return "That status is also given for too many open files, a message that is too long, and a server's quota.";
  }
  unreachable();
}

std::string describe_refusals(const WarningTally& tally, const std::string& times) {
  const std::string largest = format_size(tally.largest);
  const std::string smallest = format_size(tally.smallest);
  if (tally.count == 1) return fmt::format("a request for {}", largest);
  if (tally.smallest == tally.largest) return fmt::format("{} to give {}", times, largest);
  if (tally.longest_fall == tally.count)
    return fmt::format("{} to grow the pool, from {} down to {}", times, largest, smallest);
  return fmt::format("{}, of {} to {}", count_of(tally.count, "request"), smallest, largest);
}

}  // namespace

std::string describe_warnings(Shortage kind, const WarningTally& tally) {
  std::string times = count_of(tally.count, "time");
  if (tally.count == 1) times = "once";
  if (tally.count == 2) times = "twice";
  const std::string largest = format_size(tally.largest);
  switch (kind) {
    case Shortage::kScratchRefused:
      return fmt::format(
          "The job was refused optional memory {}, as in the search for the fastest convolution, and went on without.",
          times);
    case Shortage::kDriverRefused:
      return fmt::format("The driver refused {}.", describe_refusals(tally, times));
    case Shortage::kUnifiedRefused:
      return fmt::format("The driver refused {}, in unified memory.", describe_refusals(tally, times));
    case Shortage::kDiskFull:
      return fmt::format("The RESOURCE_EXHAUSTED of line {} is for a full disk or a disk quota, and not for memory.",
                         tally.last.line);
    case Shortage::kOtherResource:
      return fmt::format("The RESOURCE_EXHAUSTED of line {} is not for memory.", tally.last.line);
    case Shortage::kPinnedRefused:
      return fmt::format("The driver refused {} to pin host memory, up to {}.", times, largest);
    case Shortage::kLargeOnHost:
      return fmt::format("TensorFlow warned {} of taking over 10% of the host's free memory in one piece, up to {}.",
                         times, largest);
    case Shortage::kOverBudget:
      return fmt::format("XLA warned that a program needs {}, against a budget of {}.", format_size(tally.last.bytes),
                         format_size(tally.last.budget));
  }
  unreachable();
}

std::string describe_shortage(Shortage kind, const WarningTally& tally) {
  return fmt::format("{} {}", describe_warnings(kind, tally), meaning_of(kind, tally));
}

TablePtr shortages_table(const Shortages& shortages) {
  using Row = std::pair<Shortage, WarningTally>;
  std::vector<Row> rows;
  std::ranges::copy_if(shortages, std::back_inserter(rows), [](const auto& each) { return is_of_memory(each.first); });
  return make_table<Row>(
      std::move(rows),
      {{"kind", "", [](const Row& row) { return shortage_name(row.first); }},
       {"count", "", [](const Row& row) { return Count{row.second.count}; }},
       {"largest_bytes", "", [](const Row& row) { return known_if(row.second.largest > 0, Size{row.second.largest}); }},
       {"message", "", [](const Row& row) { return describe_shortage(row.first, row.second); }}});
}

Value other_resource_value(const Shortages& shortages) {
  const auto other = std::ranges::find_if(shortages, [](const auto& each) { return !is_of_memory(each.first); });
  return other == shortages.end() ? Value{} : shortage_name(other->first);
}

}  // namespace mlog

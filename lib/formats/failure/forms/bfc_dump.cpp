// Gathers the lines that the BFC allocator prints when a request fails into failures.
#include <algorithm>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/failure/bfc_lines.h"
#include "formats/failure/sound_sizes.h"
#include "formats/failure/text_form.h"
#include "tf/bfc.h"
#include "tf/failure_log.h"

namespace mlog {
namespace {

// Keeps a dump within one record of a stream.
constexpr size_t kMaxChunks = 1'500'000;
// More than the GPUs of one machine, which may all fail together.
constexpr size_t kMostWaiting = 16;

class BfcDumpParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    line_ = &line;
    const std::string_view text = line.rest();
    if (take_chunk(text)) {
      line.take_rest();
      return true;
    }
    if (take_header(line)) return true;
    if (!take_summary(text) && !take_usage_bar(text)) return take_statistic(line);
    line.take_rest();
    return true;
  }

  // The error may come in the middle of a dump: its own, or a later one.
  bool hold_back(RaisedError& error) override {
    const bool other_allocator =
        failure_ && !error.allocator.empty() && !failure_->allocator.empty() && error.allocator != failure_->allocator;
    const bool header_waits = std::ranges::count(waiting_, error.allocator, &Failure::allocator) > 0;
    const bool in_own_dump =
        failure_ && !other_allocator && part_ < Part::kStats && (part_ == Part::kHeader || !delivered_any_);
    if ((in_own_dump || header_waits) && held_errors_.size() < kMostWaiting) {
      held_errors_.push_back(std::move(error));
      return true;
    }
    if (!other_allocator && part_ >= Part::kStats) deliver();
    return false;
  }

  void deliver_if_complete() override {
    if (failure_ && failure_->request && part_ == Part::kPicture) deliver();
  }

  void finish() override {
    for (Failure& header : waiting_) deliver_failure(std::move(header), sink());
    waiting_.clear();
    deliver();
  }

 private:
  // A dump's parts in printing order. A line of an earlier part begins a new dump.
  enum class Part : uint8_t { kHeader, kTitle, kBins, kChunks, kSizeClasses, kPool, kStats, kPicture };

  bool take_chunk(std::string_view line) {
    if (is_region_line(line)) {
      enter(Part::kChunks);
      region_begins_ = true;
      return true;
    }
    std::optional<Chunk> chunk = parse_chunk_line(line);
    if (!chunk) return false;
    Failure& failure = enter(Part::kChunks);
    if (failure.chunks.size() == kMaxChunks) return true;
    if (region_begins_) failure.region_starts.push_back(chunk->address);
    region_begins_ = false;
    failure.chunks.push_back(std::move(*chunk));
    return true;
  }

  bool take_header(PastedLines& line) {
    const std::optional<DumpHeader> header = take_dump_header(line);
    if (!header) return false;
    if (repeats_last_failure(*header)) {
      last_request_.reset();
      return true;
    }
    // Up to 1.0 the header names no allocator, and closes the dump in place of opening it.
    const bool is_oldest_layout = header->allocator.empty();
    const bool closes_dump = is_oldest_layout && failure_ && !failure_->request;
    if (!is_oldest_layout) set_aside_header_unless(header->allocator);
    if (!closes_dump) enter(Part::kHeader);
    failure_->allocator = header->allocator;
    failure_->request = header->request;
    failure_->op_name = header->op_name;
    last_allocator_ = header->allocator;
    last_request_ = header->request;
    if (is_oldest_layout && !header->summary_follows) deliver();
    return true;
  }

  bool repeats_last_failure(const DumpHeader& header) const {
    if (!header.retries_are_off || header.allocator != last_allocator_) return false;
    if (!header.request || !last_request_) return false;
    return std::abs(header.request->bytes - last_request_->bytes) <= header.request->tolerance + kChunkAlignment;
  }

  bool take_summary(std::string_view line) {
    if (const auto allocator = parse_dump_title(line)) {
      begin_dump_of(*allocator);
    } else if (const auto bin = parse_bin_line(line)) {
      add_bin(*bin);
    } else if (const auto group = parse_size_class_line(line)) {
      std::vector<SizeClass>& classes = enter(Part::kSizeClasses).size_classes;
      if (classes.size() < kMaxChunks) classes.push_back(*group);
    } else if (const auto total = parse_total_line(line)) {
      keep_more_precise(enter(Part::kPool).in_use, total->in_use);
    } else if (const auto sizes = parse_pool_line(line)) {
      Failure& failure = enter(Part::kPool);
      failure.pool = sizes->pool;
      failure.limit = sizes->limit;
      failure.largest_usable = sizes->largest_usable;
    } else {
      return false;
    }
    return true;
  }

  void add_bin(const BinLine& line) {
    if (failure_ && !failure_->bins.empty() && line.bin.number <= failure_->bins.back().number) deliver();
    Failure& failure = enter(Part::kBins);
    failure.bins.push_back(line.bin);
    const Figure sum = failure.requested_in_use.value_or(Figure{});
    const Figure part = line.requested_in_use;
    if (is_valid_size(sum.bytes) && is_valid_size(sum.tolerance) && is_valid_size(part.bytes)) {
      failure.requested_in_use = Figure{sum.bytes + part.bytes, sum.tolerance + part.tolerance};
    }
  }

  bool take_statistic(PastedLines& line) {
    const bool after_heading = std::exchange(after_stats_heading_, is_stats_heading(line.rest()));
    const bool has_heading = contains(line.rest(), "Stats: Limit:");
    const std::optional<StatisticLine> statistic = take_statistic_line(line);
    if (!statistic) return false;
    // A program may print such words itself, so only "Stats:" and then "Limit:" begins a dump.
    const bool inside_dump = failure_ && part_ != Part::kPicture;
    const bool begins_dump = (after_heading || has_heading) && statistic->name == "Limit";
    if (!inside_dump && !begins_dump) return false;
    note_statistic(*statistic, enter(Part::kStats));
    return true;
  }

  bool take_usage_bar(std::string_view text) {
    // The hint, or the last three statistics and a blank line, stand between it and the line read before.
    constexpr int64_t kLinesToBar = 6;
    const std::optional<std::string_view> bar = parse_usage_bar(text);
    if (!bar) return false;
    // A job may rule off its own output with a hundred stars.
    const bool is_allocators = contains(line_->whole(), "bfc_allocator");
    const bool belongs = failure_ && (is_allocators || line_->number() <= last_line_ + kLinesToBar);
    if (!belongs && (!is_allocators || delivered_any_)) return false;
    const auto lacks_bar = std::ranges::find(waiting_, "", &Failure::usage_bar);
    if (has_only_header() && lacks_bar != waiting_.end()) {
      lacks_bar->usage_bar = *bar;
    } else if (Failure& failure = enter(Part::kPicture); failure.usage_bar.empty()) {
      failure.usage_bar = *bar;
    }
    return true;
  }

  // The failure that a line of this part belongs to.
  Failure& enter(Part part) {
    const bool comes_once = part == Part::kHeader || part == Part::kTitle;
    if (part < part_ || (part == part_ && comes_once)) deliver();
    if (!failure_) {
      failure_.emplace();
      failure_->process = line_->process();
      failure_->from_text = true;
      failure_->line = line_->number();
      failure_->framework = framework_in_line(line_->whole());
    }
    part_ = part;
    last_line_ = line_->number();
    return *failure_;
  }

  bool has_only_header() const { return failure_ && part_ == Part::kHeader; }

  // Two GPUs that fail together may print both headers before either dump.
  void set_aside_header_unless(std::string_view allocator) {
    if (!has_only_header() || failure_->allocator == allocator || waiting_.size() == kMostWaiting) return;
    waiting_.push_back(std::move(*failure_));
    failure_.reset();
  }

  void begin_dump_of(std::string_view allocator) {
    set_aside_header_unless(allocator);
    const auto header = std::ranges::find(waiting_, allocator, &Failure::allocator);
    if (header != waiting_.end() && !has_only_header()) {
      deliver();
      failure_ = std::move(*header);
      waiting_.erase(header);
    }
    enter(Part::kTitle).allocator = allocator;
  }

  void deliver() {
    if (failure_) {
      deliver_failure(std::move(*failure_), sink());
      delivered_any_ = true;
    }
    if (waiting_.empty()) {
      for (RaisedError& error : held_errors_) deliver_error(std::move(error), sink());
      held_errors_.clear();
    }
    failure_.reset();
    part_ = Part::kHeader;
    region_begins_ = false;
  }

  const PastedLines* line_ = nullptr;  // The one being read.
  int64_t last_line_ = 0;
  std::optional<Failure> failure_;
  Part part_ = Part::kHeader;
  bool region_begins_ = false;
  bool delivered_any_ = false;
  bool after_stats_heading_ = false;
  std::vector<Failure> waiting_;  // Headers whose dump is still to come.
  std::vector<RaisedError> held_errors_;
  // Of the last failure, to know the line that repeats it when retries are off.
  std::string last_allocator_;
  std::optional<Figure> last_request_;
};

}  // namespace

const TextForm kBfcDumpForm{
    .landmarks = kDumpLandmarks, .make_parser = make_form_parser<BfcDumpParser>, .drafts_errors = false};

}  // namespace mlog

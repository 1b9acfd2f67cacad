// Gathers the lines that the BFC allocator prints when a request fails into failures.
#include <algorithm>
#include <utility>
#include <vector>

#include "read/failure/bfc_lines.h"
#include "read/failure/sound_sizes.h"
#include "read/failure/text_form.h"
#include "tf/bfc.h"

namespace mlog {
namespace {

// Keeps a dump within one record of a stream.
constexpr size_t kMaxChunks = 1'500'000;
// More than the GPUs of one machine, which may all fail together.
constexpr size_t kMostWaiting = 16;

// Of two statements of one figure.
void keep_more_precise(std::optional<Figure>& figure, std::optional<Figure> stated) {
  if (stated && (!figure || stated->tolerance <= figure->tolerance)) figure = stated;
}

class BfcDumpParser final : public FormParser {
 public:
  explicit BfcDumpParser(FormOutput& output) : output_(output) {}

  bool take(const LogLine& line) override {
    line_ = line.number;
    if (take_chunk(line.text) || take_header(line.text) || take_summary(line.text) || take_statistic(line.text)) {
      return true;
    }
    if (!failure_ || !is_picture_line(line.text)) return false;
    part_ = Part::kPicture;
    return true;
  }

  // The error may come in the middle of a dump: its own, or a later one.
  bool hold_back(FailedTensor& error) override {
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
    for (Failure& header : waiting_) deliver_failure(std::move(header), output_.sink());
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

  bool take_header(std::string_view line) {
    const std::optional<DumpHeader> header = parse_dump_header(line);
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

  bool take_statistic(std::string_view line) {
    const bool after_heading = std::exchange(after_stats_heading_, is_stats_heading(line));
    const std::optional<StatisticLine> statistic = parse_statistic_line(line);
    if (!statistic) return false;
    const auto [name, value] = *statistic;
    // A program may print such words itself, so only "Stats:" and then "Limit:" begins a dump.
    const bool inside_dump = failure_ && part_ != Part::kPicture;
    const bool begins_dump = after_heading && name == "Limit";
    if (!inside_dump && !begins_dump) return false;
    Failure& failure = enter(Part::kStats);
    if (name == "Limit") keep_more_precise(failure.limit, value);
    if (name == "InUse") keep_more_precise(failure.in_use, value);
    if (name == "MaxInUse") keep_more_precise(failure.peak, value);
    if (name == "NumAllocs") failure.allocation_count = value.bytes;
    if (name == "MaxAllocSize") failure.largest_allocation = value.bytes;
    return true;
  }

  // The failure that a line of this part belongs to.
  Failure& enter(Part part) {
    const bool comes_once = part == Part::kHeader || part == Part::kTitle;
    if (part < part_ || (part == part_ && comes_once)) deliver();
    if (!failure_) {
      failure_.emplace();
      failure_->process = output_.process();
      failure_->from_text = true;
      failure_->line = line_;
    }
    part_ = part;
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
      deliver_failure(std::move(*failure_), output_.sink());
      delivered_any_ = true;
    }
    if (waiting_.empty()) {
      for (FailedTensor& error : held_errors_) output_.sink().on_notice(std::move(error));
      held_errors_.clear();
    }
    failure_.reset();
    part_ = Part::kHeader;
    region_begins_ = false;
  }

  FormOutput& output_;
  int64_t line_ = 0;
  std::optional<Failure> failure_;
  Part part_ = Part::kHeader;
  bool region_begins_ = false;
  bool delivered_any_ = false;
  bool after_stats_heading_ = false;
  std::vector<Failure> waiting_;  // Headers whose dump is still to come.
  std::vector<FailedTensor> held_errors_;
  // Of the last failure, to know the line that repeats it when retries are off.
  std::string last_allocator_;
  std::optional<Figure> last_request_;
};

}  // namespace

const TextForm kBfcDumpForm{kDumpLandmarks, make_form_parser<BfcDumpParser>};

}  // namespace mlog

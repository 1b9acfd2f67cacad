#include "formats/failure/bfc_dump.h"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/pattern.h"
#include "base/text.h"
#include "formats/failure/size_checks.h"
#include "formats/failure/text_form.h"
#include "tf/bfc.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

// Only a debug build prints these.
void add_debug_fields(std::string_view rest_of_line, Chunk& chunk) {
  static const Pattern op_and_step(R"(by op (.*) action_count (\d+) step (-?\d+))");
  static const Pattern freed_at(R"(freed_at_count (\d+))");
  if (const auto fields = op_and_step.groups<3>(rest_of_line)) {
    const auto [op, actions, step] = *fields;
    chunk.op_name = op;
    chunk.action_count = parse_integer<uint64_t>(actions).value_or(0);
    // Some versions print a negative id unsigned.
    const uint64_t unsigned_id = parse_integer<uint64_t>(step).value_or(0);
    chunk.step_id = parse_integer<int64_t>(step).value_or(static_cast<int64_t>(unsigned_id));
  }
  if (const auto count = freed_at.groups<1>(rest_of_line)) {
    chunk.freed_at_count = parse_integer<uint64_t>((*count)[0]).value_or(0);
  }
}

// The op's name may be empty, so a word on the next line is it only if it stands alone and has a scope, or if the
// allocator's hint follows it.
const Pattern& dump_header_pattern() {
  static const Pattern header = message_pattern(
      R"((?:Allocator \((\S+)\) r|[Rr])an out of memory trying to allocate ([\d.]+[A-Za-z]*B)(?: \(rounded to (\d+)\))?)"
      R"((?: from the \w+ end)?(?:\s*requested by op(?:\x20?(\S+))"
      R"(|\x20*\n((?:[A-Za-z][^\s*]*)?[/_][A-Za-z][^\s*]*)\x20*(?:\n|$)|\x20*\n(\w+) If the cause)?)?)"
      R"((?:( with freed_by_count)|(\. Current allocation summary follows))?)");
  return header;
}

std::optional<Chunk> parse_chunk_line(std::string_view line) {
  static const Pattern chunk_line(
      R"((InUse|Chunk|Free)\s+at\s+(?:0x)?([0-9a-fA-F]+)\s+(?:next\s+\d+\s+)?of\s+size\s+(\d+)(.*))");
  const auto fields = chunk_line.groups<4>(line);
  if (!fields) return std::nullopt;
  const auto [state, address, size, rest] = *fields;
  Chunk chunk{.address = parse_integer<uint64_t>(address, 16).value_or(0),
              .size = printed_number(size),
              .bin = kNoBin,
              .in_use = state != "Free"};
  if (!chunk.in_use && !contains(rest, "central_gap")) chunk.bin = bin_of(chunk.size);
  add_debug_fields(rest, chunk);
  return chunk;
}

// Of two statements of one figure.
void keep_more_precise(std::optional<Figure>& figure, std::optional<Figure> stated) {
  if (stated && (!figure || stated->tolerance <= figure->tolerance)) figure = stated;
}

// Up to TensorFlow 0.7 the bins go on past what is now the last.
void add_bin(const Bin& bin, std::vector<Bin>& bins) {
  if (bins.empty() || bins.back().number != bin.number) return bins.push_back(bin);
  for (const auto figure : {&Bin::bytes_in_use, &Bin::bytes, &Bin::chunks_in_use, &Bin::chunks}) {
    int64_t& sum = bins.back().*figure;
    sum = is_valid_size(sum) && is_valid_size(bin.*figure) ? sum + bin.*figure : -1;
  }
}

// More than the GPUs of one machine, which may all fail together.
constexpr size_t kMostWaiting = 16;

// Gathers the lines that the BFC allocator prints when a request fails into failures.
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
    if (contains(line, "Next region of size")) {
      enter(Part::kChunks);
      region_begins_ = has_room_for_row();
      return true;
    }
    std::optional<Chunk> chunk = parse_chunk_line(line);
    if (!chunk) return false;
    Failure& failure = enter(Part::kChunks);
    if (!has_room_for_row(chunk->op_name)) return true;
    if (region_begins_) failure.region_starts.push_back(chunk->address);
    region_begins_ = false;
    failure.chunks.push_back(std::move(*chunk));
    return true;
  }

  bool take_header(PastedLines& line) {
    const std::optional<std::string_view> text = line.take_match(dump_header_pattern());
    const std::optional<DumpHeader> header = text ? parse_dump_header(*text) : std::nullopt;
    if (!header) return false;
    // Where retries are off, this line follows the dump, or stands in its place.
    if (header->retries_are_off) {
      RaisedError& error = errors().begin(ErrorKind::kAllocator, line);
      error.allocator = header->allocator;
      error.request = header->request;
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
    if (is_oldest_layout && !header->summary_follows) deliver();
    return true;
  }

  bool take_summary(std::string_view line) {
    static const Pattern title(R"(BFCAllocator dump for (\S+))");
    static const Pattern size_class(R"((\d+) Chunks of size (\d+) totalling)");
    static const Pattern total(R"(Sum Total of in-use chunks: (\S+))");
    if (const auto allocator = title.groups<1>(line)) {
      begin_dump_of((*allocator)[0]);
    } else if (take_bin(line)) {
      return true;
    } else if (const auto group = size_class.groups<2>(line)) {
      const auto [count, size] = *group;
      std::vector<SizeClass>& classes = enter(Part::kSizeClasses).size_classes;
      if (has_room_for_row()) classes.push_back({printed_number(size), printed_number(count)});
    } else if (const auto sum = total.groups<1>(line)) {
      keep_more_precise(enter(Part::kPool).in_use, printed_size((*sum)[0]));
    } else {
      return take_pool(line);
    }
    return true;
  }

  bool take_pool(std::string_view line) {
    static const Pattern summary(R"((?:usable by \w+ end ([^\s,]+),.*)?pool size ([^\s,]+), pool limit ([\d.]+\w+))");
    static const Pattern totals(R"(()(?:in pool|total_region_allocated_bytes_): (\S+) memory_limit_: (\S+)\s)");
    auto sizes = summary.groups<3>(line);
    if (!sizes) sizes = totals.groups<3>(line);
    if (!sizes) return false;
    const auto [largest_usable, pool, limit] = *sizes;
    Failure& failure = enter(Part::kPool);
    failure.pool = printed_size(pool);
    failure.limit = printed_size(limit);
    failure.largest_usable = printed_size(largest_usable);
    return true;
  }

  bool take_bin(std::string_view line) {
    static const Pattern bin_line(
        R"(Bin\s\((\d+)\):\s*Total Chunks: (\d+), Chunks in use: (\d+)\.?\s+(\S+) allocated for)"
        R"(.*\s(\S+) in use in bin\.\s+(\S+) client-requested in use)");
    const auto fields = bin_line.groups<6>(line);
    if (!fields) return false;
    const auto [size, chunks, chunks_in_use, bytes, bytes_in_use, requested] = *fields;
    const Bin bin{.number = bin_of(printed_number(size)),
                  .bytes_in_use = printed_size(bytes_in_use).value_or(Figure{}).bytes,
                  .bytes = printed_size(bytes).value_or(Figure{}).bytes,
                  .chunks_in_use = printed_number(chunks_in_use),
                  .chunks = printed_number(chunks)};
    if (printed_number(size) <= std::exchange(last_bin_size_, printed_number(size)) && has_bins()) deliver();
    Failure& failure = enter(Part::kBins);
    add_bin(bin, failure.bins);
    const Figure sum = failure.requested_in_use.value_or(Figure{});
    const Figure part = printed_size(requested).value_or(Figure{});
    if (is_valid_size(sum.bytes) && is_valid_size(sum.tolerance) && is_valid_size(part.bytes)) {
      failure.requested_in_use = Figure{sum.bytes + part.bytes, sum.tolerance + part.tolerance};
    }
    return true;
  }

  bool take_statistic(PastedLines& line) {
    const bool after_heading = std::exchange(after_stats_heading_, trim(line.rest()).ends_with("Stats:"));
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
      failure_->clues = errors().job().clues_at(line_->number());
    }
    part_ = part;
    last_line_ = line_->number();
    return *failure_;
  }

  // A chunk with a long name counts as several.
  bool has_room_for_row(std::string_view name = {}) {
    if (!allowance().take_dump_rows(weight_of(name), *line_)) return false;
    rows_ += weight_of(name);
    return true;
  }

  bool has_bins() const { return failure_ && !failure_->bins.empty(); }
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
    allowance().return_dump_rows(std::exchange(rows_, 0));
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
  Bytes last_bin_size_ = 0;
  int64_t rows_ = 0;  // That it has taken of the allowance.
};

}  // namespace

std::optional<DumpHeader> parse_dump_header(std::string_view line) {
  const auto fields = dump_header_pattern().groups<8>(line);
  if (!fields) return std::nullopt;
  auto [allocator, size, chunk_size, op, scoped_op_below, op_below, freed_by_count, summary_follows] = *fields;
  // The size that the allocator rounded to is printed to the byte.
  if (!chunk_size.empty()) size = chunk_size;
  // In a paste that has lost its line breaks, the hint or the next line's prefix follows an empty name.
  static const Pattern no_name(R"(^(If|[IWE]\d{4}|\d{4}-\d\d-\d\d)$)");
  if (op.empty() || no_name.found_in(op)) op = scoped_op_below.empty() ? op_below : scoped_op_below;
  return DumpHeader{.allocator = allocator,
                    .request = printed_size(size),
                    .op_name = op,
                    .summary_follows = !summary_follows.empty(),
                    .retries_are_off = !freed_by_count.empty()};
}

std::optional<std::string_view> parse_usage_bar(std::string_view line) {
  static const Pattern bar(R"((?:^|[\s\]>:|])([*_x]{100})(?:\s|$)|<allocator contains no memory>)");
  const auto cells = bar.groups<1>(line);
  if (!cells) return std::nullopt;
  return (*cells)[0];
}

std::optional<StatisticLine> take_statistic_line(PastedLines& line) {
  static const Pattern statistic(R"(\b(Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize):[\x20\t]+([\d.]+[A-Za-z]*))");
  const auto fields = line.take<2>(statistic);
  if (!fields) return std::nullopt;
  const auto [name, text] = *fields;
  const std::optional<Figure> value = printed_size(text);
  if (!value) return std::nullopt;
  return StatisticLine{name, *value};
}

void note_statistic(const StatisticLine& statistic, Failure& failure) {
  const auto [name, value] = statistic;
  if (name == "Limit") keep_more_precise(failure.limit, value);
  if (name == "InUse") keep_more_precise(failure.in_use, value);
  if (name == "MaxInUse") keep_more_precise(failure.peak, value);
  if (name == "NumAllocs") failure.allocation_count = value.bytes;
  if (name == "MaxAllocSize") failure.largest_allocation = value.bytes;
}

const TextForm kBfcDumpForm{.landmarks =
                                R"(Allocator \(|[Rr]an out of memory|BFCAllocator\sdump|Bin\s\(|Next\sregion)"
                                R"(|(InUse|Chunk|Free)\s+at\s|Chunks\sof\ssize)"
                                R"(|Sum\sTotal|memory_limit_|pool\slimit\s|(Stats|Limit|InUse|NumAllocs|MaxAllocSize):)"
                                R"(|[*_x]{100}|contains\sno\smemory)",
                            .make_parser = make_form_parser<BfcDumpParser>,
                            .drafts_errors = false};

}  // namespace mlog

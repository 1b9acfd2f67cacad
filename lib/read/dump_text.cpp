#include "read/dump_text.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "read/messages.h"

namespace mlog {
namespace {

// Keeps a dump within one record of a stream.
constexpr size_t kMaxChunks = 1'500'000;
constexpr size_t kMostWaiting = 16;

// -1 makes an overflowing number count as an invalid size.
int64_t to_number(std::string_view digits) { return parse_integer<int64_t>(digits).value_or(-1); }

// "4194304" and "512B" are exact; "4.00MiB" is good to half of its last digit.
std::optional<Figure> to_figure(std::string_view text) {
  static const Pattern size(R"(^(\d+)(?:\.(\d{1,3}))?(?:([KMGTPE])iB|B)?$)");
  const auto parts = size.groups<3>(text);
  if (!parts) return std::nullopt;
  const auto [whole, fraction, prefix] = *parts;
  if (prefix.empty()) return Figure{to_number(whole)};
  const double last_digit = std::pow(1024.0, static_cast<double>(std::string_view("KMGTPE").find(prefix) + 1)) /
                            std::pow(10.0, static_cast<double>(fraction.size()));
  const double bytes = static_cast<double>(to_number(std::string(whole).append(fraction))) * last_digit;
  if (bytes < 0 || bytes > static_cast<double>(kMaxBytes)) return Figure{-1};
  return Figure{std::llround(bytes), std::llround(last_digit / 2) + 1};
}

Figure to_figure_or_zero(std::string_view text) { return to_figure(text).value_or(Figure{}); }

// Keeps the more precise of two statements of one figure.
void refine(std::optional<Figure>& figure, std::optional<Figure> stated) {
  if (stated && (!figure || stated->tolerance <= figure->tolerance)) figure = stated;
}

Dtype dtype_from_error_text(std::string_view name) {
  std::string upper(name);
  for (char& c : upper) c = c >= 'a' && c <= 'z' ? static_cast<char>(c - 'a' + 'A') : c;
  return dtype_from_log_name(upper);
}

}  // namespace

bool may_belong_to_dump(std::string_view line) {
  static const Pattern landmark(
      R"(ut of memory|OOM when|BFCAllocator dump|Bin\s\(|Next region|(InUse|Chunk|Free)\s+at\s|Chunks of size)"
      R"(|Sum Total|memory_limit_|(Stats|Limit|InUse|NumAllocs|MaxAllocSize):|[*_x]{100}|contains no memory)");
  return landmark.found_in(line);
}

void DumpParser::add_line(std::string_view line, int64_t number) {
  static const Pattern picture(R"(\]\s+([*_x]{100}|<allocator contains no memory>))");
  line_ = number;
  if (read_chunk(line) || read_header(line) || read_summary(line) || read_statistic(line) || read_failed_tensor(line)) {
    return;
  }
  if (failure_ && picture.found_in(line)) part_ = Part::kPicture;
}

Failure& DumpParser::enter(Part part) {
  if (part < part_ || (part == part_ && part <= Part::kTitle)) deliver();
  if (!failure_) {
    failure_.emplace();
    failure_->process = process_;
    failure_->from_text = true;
    failure_->line = line_;
  }
  part_ = part;
  return *failure_;
}

// Two GPUs that fail together may print both headers before either dump.
void DumpParser::set_aside_header_unless(std::string_view allocator) {
  if (!failure_ || part_ != Part::kHeader || failure_->allocator == allocator || waiting_.size() == kMostWaiting)
    return;
  waiting_.push_back(std::move(*failure_));
  failure_.reset();
}

void DumpParser::begin_dump_of(std::string_view allocator) {
  set_aside_header_unless(allocator);
  const auto header = std::ranges::find(waiting_, allocator, &Failure::allocator);
  if (header != waiting_.end() && !(failure_ && part_ == Part::kHeader)) {
    deliver();
    failure_ = std::move(*header);
    waiting_.erase(header);
  }
  enter(Part::kTitle).allocator = allocator;
}

bool DumpParser::read_chunk(std::string_view line) {
  static const Pattern chunk_line(
      R"((InUse|Chunk|Free)\s+at\s+(?:0x)?([0-9a-fA-F]+)\s+(?:next\s+\d+\s+)?of\s+size\s+(\d+)(.*))");
  static const Pattern debug_fields(R"(by op (.*) action_count (\d+) step (-?\d+))");
  static const Pattern freed_at(R"(freed_at_count (\d+))");
  if (contains(line, "Next region of size")) {
    enter(Part::kChunks);
    region_begins_ = true;
    return true;
  }
  const auto fields = chunk_line.groups<4>(line);
  if (!fields) return false;
  const auto [state, address, size, rest] = *fields;
  Chunk chunk{.address = parse_integer<uint64_t>(address, 16).value_or(0), .size = to_number(size)};
  chunk.in_use = state != "Free";
  chunk.bin = chunk.in_use ? -1 : bin_of(chunk.size);
  if (const auto debug = debug_fields.groups<3>(rest)) {
    const auto [op, actions, step] = *debug;
    chunk.op_name = op;
    chunk.action_count = parse_integer<uint64_t>(actions).value_or(0);
    chunk.step_id =
        parse_integer<int64_t>(step).value_or(static_cast<int64_t>(parse_integer<uint64_t>(step).value_or(0)));
  }
  if (const auto count = freed_at.groups<1>(rest))
    chunk.freed_at_count = parse_integer<uint64_t>((*count)[0]).value_or(0);
  Failure& failure = enter(Part::kChunks);
  if (failure.chunks.size() == kMaxChunks) return true;
  if (std::exchange(region_begins_, false)) failure.region_starts.push_back(chunk.address);
  failure.chunks.push_back(std::move(chunk));
  return true;
}

bool DumpParser::read_header(std::string_view line) {
  static const Pattern header(R"((?:Allocator \((\S+)\) r|R)an out of memory trying to allocate ([\d.]+[A-Za-z]*B))"
                              R"((?:\s+\(rounded to (\d+)\))?(?:\s*requested by op ?(\S*))?)");
  const auto fields = header.groups<4>(line);
  if (!fields) return false;
  const auto [allocator, size, rounded, op] = *fields;
  const std::optional<Figure> request = to_figure(rounded.empty() ? size : rounded);
  if (contains(line, "The caller indicates") || contains(line, "not a failure")) {
    sink_.on_notice(HarmlessWarning{std::string(allocator)});
    return true;
  }
  if (contains(line, "freed_by_count") && allocator == last_allocator_ && request && last_request_ &&
      std::abs(request->bytes - last_request_->bytes) <= request->tolerance + kChunkAlignment) {
    last_request_.reset();
    return true;
  }
  // Up to 1.0 the header names no allocator, and closes the dump in place of opening it.
  const bool closes_dump = allocator.empty() && failure_ && !failure_->request;
  if (!allocator.empty()) set_aside_header_unless(allocator);
  Failure& failure = closes_dump ? *failure_ : enter(Part::kHeader);
  failure.allocator = last_allocator_ = allocator;
  failure.request = last_request_ = request;
  failure.op_name = op;
  if (allocator.empty() && !contains(line, "summary follows")) deliver();
  return true;
}

bool DumpParser::read_summary(std::string_view line) {
  static const Pattern title(R"(BFCAllocator dump for (\S+))");
  static const Pattern bin_line(
      R"(Bin\s\((\d+)\):\s*Total Chunks: (\d+), Chunks in use: (\d+)\.?\s+(\S+) allocated for)"
      R"(.*\s(\S+) in use in bin\.\s+(\S+) client-requested in use)");
  static const Pattern size_class(R"((\d+) Chunks of size (\d+) totalling)");
  static const Pattern total(R"(Sum Total of in-use chunks: (\S+))");
  static const Pattern pool(R"((?:in pool|total_region_allocated_bytes_): (\S+) memory_limit_: (\S+)\s)");
  if (const auto name = title.groups<1>(line)) {
    begin_dump_of((*name)[0]);
  } else if (const auto bin = bin_line.groups<6>(line)) {
    const auto [size, chunks, chunks_in_use, bytes, bytes_in_use, requested] = *bin;
    const int32_t number = bin_of(to_number(size));
    if (failure_ && !failure_->bins.empty() && number <= failure_->bins.back().number) deliver();
    Failure& failure = enter(Part::kBins);
    failure.bins.push_back({number, to_figure_or_zero(bytes_in_use).bytes, to_figure_or_zero(bytes).bytes,
                            to_number(chunks_in_use), to_number(chunks)});
    const Figure sum = failure.requested_in_use.value_or(Figure{});
    const Figure part = to_figure_or_zero(requested);
    if (is_valid_size(sum.bytes) && is_valid_size(sum.tolerance) && is_valid_size(part.bytes)) {
      failure.requested_in_use = Figure{sum.bytes + part.bytes, sum.tolerance + part.tolerance};
    }
  } else if (const auto group = size_class.groups<2>(line)) {
    std::vector<SizeClass>& classes = enter(Part::kSizeClasses).size_classes;
    if (classes.size() < kMaxChunks) classes.push_back({to_number((*group)[1]), to_number((*group)[0])});
  } else if (const auto sum = total.groups<1>(line)) {
    refine(enter(Part::kPool).in_use, to_figure((*sum)[0]));
  } else if (const auto sizes = pool.groups<2>(line)) {
    Failure& failure = enter(Part::kPool);
    failure.pool = to_figure((*sizes)[0]);
    failure.limit = to_figure((*sizes)[1]);
  } else {
    return false;
  }
  return true;
}

bool DumpParser::read_statistic(std::string_view line) {
  static const Pattern statistic(R"((?:^|\W)(Limit|InUse|MaxInUse|NumAllocs|MaxAllocSize):\s+([\d.]+[A-Za-z]*))");
  const auto fields = statistic.groups<2>(line);
  // A program may print such words itself, so only "Stats:" and then "Limit:" begins a dump.
  const bool after_heading = std::exchange(after_stats_heading_, trim(line).ends_with("Stats:"));
  if (!fields || ((!failure_ || part_ == Part::kPicture) && !(after_heading && (*fields)[0] == "Limit"))) return false;
  const auto [name, text] = *fields;
  const std::optional<Figure> value = to_figure(text);
  if (!value) return false;
  Failure& failure = enter(Part::kStats);
  if (name == "Limit") refine(failure.limit, value);
  if (name == "InUse") refine(failure.in_use, value);
  if (name == "MaxInUse") refine(failure.peak, value);
  if (name == "NumAllocs") failure.allocation_count = value->bytes;
  if (name == "MaxAllocSize") failure.largest_allocation = value->bytes;
  return true;
}

bool DumpParser::read_failed_tensor(std::string_view line) {
  static const Pattern kernel_error(R"(OOM when allocating tensor (?:with|of) shape\s?\[([\d,]*)\])"
                                    R"((?: and type (\w+))?(?: on \S+ by allocator (\w+))?)");
  static const Pattern xla_error(R"(Out of memory while trying to allocate (\d+) bytes)");
  FailedTensor tensor;
  tensor.process = process_;
  tensor.line = line_;
  if (const auto fields = kernel_error.groups<3>(line)) {
    auto [dimensions, dtype, allocator] = *fields;
    tensor.shape.emplace();
    while (!dimensions.empty()) tensor.shape->push_back(to_number(take_until(dimensions, ',')));
    tensor.dtype = dtype_from_error_text(dtype);
    tensor.allocator = allocator;
  } else if (const auto size = xla_error.groups<1>(line); size && is_valid_size(to_number((*size)[0]))) {
    tensor.bytes = to_number((*size)[0]);
  } else {
    return false;
  }
  // The error must follow its failure. It may come in the middle of a dump: its own, or a later one.
  const bool other_allocator =
      failure_ && !tensor.allocator.empty() && !failure_->allocator.empty() && tensor.allocator != failure_->allocator;
  const bool header_waits = std::ranges::count(waiting_, tensor.allocator, &Failure::allocator) > 0;
  const bool in_own_dump =
      failure_ && !other_allocator && part_ < Part::kStats && (part_ == Part::kHeader || !delivered_any_);
  if ((in_own_dump || header_waits) && held_errors_.size() < kMostWaiting) {
    held_errors_.push_back(std::move(tensor));
    return true;
  }
  if (!other_allocator && part_ >= Part::kStats) deliver();
  sink_.on_notice(std::move(tensor));
  return true;
}

void DumpParser::deliver_if_complete() {
  if (failure_ && failure_->request && part_ == Part::kPicture) deliver();
}

void DumpParser::deliver() {
  if (failure_) {
    deliver_failure(std::move(*failure_), sink_);
    delivered_any_ = true;
  }
  if (waiting_.empty()) {
    for (FailedTensor& tensor : held_errors_) sink_.on_notice(std::move(tensor));
    held_errors_.clear();
  }
  failure_.reset();
  part_ = Part::kHeader;
  region_begins_ = false;
}

void DumpParser::finish() {
  for (Failure& header : waiting_) deliver_failure(std::move(header), sink_);
  waiting_.clear();
  deliver();
}

}  // namespace mlog

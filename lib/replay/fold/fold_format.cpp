#include "replay/fold/fold_format.h"

#include <algorithm>
#include <bit>
#include <deque>
#include <memory>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "formats/limits.h"
#include "memlog.pb.h"
#include "replay/fold/columns.h"

namespace mlog {
namespace {

namespace pb = ::memlog;

// So that neither side holds a long column whole.
constexpr size_t kValuesInPiece = 65'536;
// A step has a few spans, whose figures take turns.
constexpr size_t kLongestLag = 6;
// As text, it must still be far from the longest line that is read.
constexpr size_t kBytesInPart = kMiB;
// It is the first column, and has the sum of all lengths. So damage to one of those shows before its list is made.
constexpr ColumnVisitor::Name kItemsColumn = "items";
// No name has it, so it joins the parts of one.
constexpr char kBetweenParts = '\0';
// The agent sends a few.
constexpr size_t kMostCallers = 1024;

int64_t wrapping_sum(int64_t a, uint64_t b) { return static_cast<int64_t>(static_cast<uint64_t>(a) + b); }

size_t stored_size(std::span<const int64_t> packed) {
  size_t bytes = 0;
  for (const int64_t number : packed) bytes += 1 + std::bit_width(static_cast<uint64_t>(number ^ (number >> 63))) / 7;
  return bytes;
}

size_t best_lag(std::span<const int64_t> values) {
  constexpr size_t kValuesTried = 1024;
  const std::span<const int64_t> tried = values.last(std::min(values.size(), kValuesTried));
  std::pair best{SIZE_MAX, size_t{0}};
  for (size_t lag = 0; lag <= kLongestLag; ++lag) best = std::min(best, {stored_size(pack_column(tried, lag)), lag});
  return best.second;
}

// Finds a column by the address of its name, since each value asks for one.
template <typename Column>
class ColumnsByName {
 public:
  Column& operator[](ColumnVisitor::Name name) {
    Column*& known = by_address_[reinterpret_cast<uintptr_t>(name)];
    if (known == nullptr) known = &all[name];
    return *known;
  }

  std::map<std::string, Column> all;

 private:
  IntegerMap<uintptr_t, Column*> by_address_;
};

class ColumnWriter final : public ColumnVisitor {
 public:
  ColumnWriter(const Names& names, StringTable& texts) : names_(names), texts_(texts) {}

  void number(Name column, int64_t& value) override {
    std::vector<int64_t>& values = columns_[column];
    if (values.size() == kValuesInPiece) store(column, values);
    values.push_back(value);
  }
  void length(Name column, int64_t& value) override {
    items_ += value;
    number(column, value);
  }
  void text(Name column, std::string& value) override { add_text(column, value); }
  void name(Name column, KernelId& value) override { add_text(column, names_[value]); }
  void name(Name column, AllocatorId& value) override { add_text(column, names_[value]); }
  void name(Name column, PlaceId& value) override {
    add_text(column, value.empty() ? "" : names_[value].source + kBetweenParts + names_[value].layer);
  }
  void name(Name column, CallersId& value) override { add_text(column, joined(names_[value], {&kBetweenParts, 1})); }
  void name(Name column, ShapeId& value) override {
    const std::optional<std::vector<int64_t>> shape = names_[value];
    std::string text = shape ? "[" : "";
    for (const int64_t size : shape.value_or(std::vector<int64_t>())) text += std::to_string(size) + ",";
    add_text(column, text);
  }

  std::vector<AgentFact> finish(std::span<const PlacedFact> facts) {
    if (items_ > kMostItemsInFold) return {};
    number(kItemsColumn, items_);
    for (auto& [column, values] : columns_.all) {
      while (!values.empty() && values.back() == 0) values.pop_back();
      if (!values.empty()) store(column, values);
    }
    for (const PlacedFact& each : facts) *room_for(each.fact.message->ByteSizeLong()).add_fact() = *each.fact.message;
    return std::move(parts_);
  }

 private:
  pb::Fold& room_for(size_t bytes) {
    if (part_ == nullptr || bytes_in_part_ + bytes > kBytesInPart) {
      if (part_ != nullptr) part_->set_continues(true);
      auto record = std::make_shared<pb::Record>();
      part_ = record->mutable_fold();
      parts_.push_back({std::move(record)});
      bytes_in_part_ = 0;
    }
    bytes_in_part_ += bytes;
    return *part_;
  }

  void store(const std::string& name, std::vector<int64_t>& values) {
    const size_t lag = best_lag(values);
    const std::vector<int64_t> packed = pack_column(values, lag);
    pb::Fold::Column& column = *room_for(stored_size(packed)).add_column();
    column.set_name(name);
    column.set_lag(static_cast<uint32_t>(lag));
    column.mutable_difference()->Add(packed.begin(), packed.end());
    values.clear();
  }

  void add_text(Name column, const std::string& text) {
    const uint32_t known = texts_.size();
    int64_t position = texts_.intern(text);
    if (position == known) room_for(text.size()).add_text(text);
    number(column, position);
  }

  const Names& names_;
  StringTable& texts_;
  ColumnsByName<std::vector<int64_t>> columns_;
  int64_t items_ = 0;
  std::vector<AgentFact> parts_;
  pb::Fold* part_ = nullptr;
  size_t bytes_in_part_ = 0;
};

class ColumnReader final : public ColumnVisitor {
 public:
  ColumnReader(std::span<const AgentFact> parts, std::span<const std::string> texts, std::map<std::string, Bytes>& sums,
               Names& names)
      : texts_(texts), sums_(sums), names_(names) {
    for (const AgentFact& part : parts) {
      for (const pb::Fold::Column& piece : part.message->fold().column())
        columns_.all[piece.name()].pieces.push_back(&piece);
    }
    items_left_ = take(columns_[kItemsColumn]);
    if (items_left_ < 0 || items_left_ > kMostItemsInFold) is_damaged_ = true;
  }

  bool is_sound() const { return !is_damaged_ && items_left_ == 0; }

  void number(Name column, int64_t& value) override { value = take(columns_[column]); }
  void amount(Name name, int64_t& value) override {
    // A question may add up several columns, and a log's other records too.
    constexpr Bytes kMostInColumn = kMaxBytes / 2;
    Column& column = columns_[name];
    if (column.sum == nullptr) column.sum = &sums_[name];
    value = within(take(column), kMostInColumn - *column.sum);
    *column.sum += value;
  }
  void length(Name column, int64_t& value) override {
    value = is_damaged_ ? 0 : within(take(columns_[column]), items_left_);
    items_left_ -= value;
  }
  void text(Name column, std::string& value) override { value = take_text(column); }
  void name(Name column, KernelId& value) override {
    value = take_name(column, kernels_, [&](std::string_view text) { return names_.kernel(text); });
  }
  void name(Name column, AllocatorId& value) override {
    value = take_name(column, allocators_, [&](std::string_view text) { return names_.allocator(text); });
  }
  void name(Name column, PlaceId& value) override {
    value = take_name(column, places_, [&](std::string_view layer) {
      const std::string_view source = take_until(layer, kBetweenParts);
      return names_.place({std::string(source), std::string(layer)});
    });
  }
  void name(Name column, CallersId& value) override {
    value = take_name(column, callers_, [&](std::string_view rest) {
      std::vector<std::string> lines;
      while (!rest.empty() && lines.size() < kMostCallers) lines.emplace_back(take_until(rest, kBetweenParts));
      return names_.callers(std::move(lines));
    });
  }
  void name(Name column, ShapeId& value) override {
    value = take_name(column, shapes_, [&](std::string_view rest) {
      if (rest.empty()) return ShapeId{};
      check_dimensions(std::ranges::count(rest, ','));
      std::vector<int64_t> shape;
      for (rest.remove_prefix(1); !rest.empty();)
        shape.push_back(parse_integer<int64_t>(take_until(rest, ',')).value_or(0));
      return names_.shape(shape);
    });
  }

 private:
  struct Column {
    std::deque<const pb::Fold::Column*> pieces;
    std::vector<int64_t> values;
    size_t taken = 0;
    Bytes* sum = nullptr;
  };

  int64_t take(Column& column) {
    while (column.taken == column.values.size()) {
      if (column.pieces.empty()) return 0;
      const pb::Fold::Column& piece = *column.pieces.front();
      column.pieces.pop_front();
      const std::span packed(piece.difference().data(), static_cast<size_t>(piece.difference_size()));
      std::optional<std::vector<int64_t>> values = unpack_column(packed, piece.lag(), kValuesInPiece);
      if (!values) is_damaged_ = true;
      column.values = std::move(values).value_or(std::vector<int64_t>());
      column.taken = 0;
    }
    return column.values[column.taken++];
  }

  int64_t within(int64_t value, int64_t most) {
    if (value >= 0 && value <= most) return value;
    is_damaged_ = true;
    return 0;
  }

  const std::string& take_text(Name column) {
    return texts_[static_cast<size_t>(within(take(columns_[column]), std::ssize(texts_) - 1))];
  }

  // Millions of items may refer to one long text, which is read only for the first.
  template <typename Id, typename Intern>
  Id take_name(Name column, IntegerMap<uintptr_t, Id>& known, Intern intern) {
    const std::string& text = take_text(column);
    const auto [entry, is_new] = known.try_emplace(reinterpret_cast<uintptr_t>(&text));
    if (is_new) entry.value() = intern(text);
    return entry->second;
  }

  IntegerMap<uintptr_t, KernelId> kernels_;
  IntegerMap<uintptr_t, AllocatorId> allocators_;
  IntegerMap<uintptr_t, PlaceId> places_;
  IntegerMap<uintptr_t, CallersId> callers_;
  IntegerMap<uintptr_t, ShapeId> shapes_;
  std::span<const std::string> texts_;
  std::map<std::string, Bytes>& sums_;
  Names& names_;
  ColumnsByName<Column> columns_;
  int64_t items_left_ = 0;
  bool is_damaged_ = false;
};

}  // namespace

std::vector<int64_t> pack_column(std::span<const int64_t> values, size_t lag) {
  const auto difference_at = [&](size_t i) {
    return lag == 0 || i < lag ? values[i] : wrapping_sum(values[i], -static_cast<uint64_t>(values[i - lag]));
  };
  std::vector<int64_t> packed;
  for (size_t first = 0, end = 0; first < values.size(); first = end) {
    const int64_t difference = difference_at(first);
    while (end < values.size() && difference_at(end) == difference) ++end;
    packed.push_back(difference);
    if (end - first > 1) packed.insert(packed.end(), {difference, static_cast<int64_t>(end - first - 2)});
  }
  return packed;
}

std::optional<std::vector<int64_t>> unpack_column(std::span<const int64_t> packed, size_t lag, size_t most) {
  std::vector<int64_t> values;
  for (size_t i = 0; i < packed.size();) {
    const bool is_run = i + 2 < packed.size() && packed[i + 1] == packed[i];
    const uint64_t more = is_run ? static_cast<uint64_t>(packed[i + 2]) : 0;
    if (more > most || values.size() + more + (is_run ? 2 : 1) > most) return std::nullopt;
    values.insert(values.end(), more + (is_run ? 2 : 1), packed[i]);
    i += is_run ? 3 : 1;
  }
  for (size_t i = lag; lag > 0 && i < values.size(); ++i)
    values[i] = wrapping_sum(values[i], static_cast<uint64_t>(values[i - lag]));
  return values;
}

std::vector<AgentFact> FoldWriter::write(Fold& fold) {
  ColumnWriter writer(names_, texts_);
  visit_columns(writer, fold);
  return writer.finish(fold.agent.facts);
}

bool FoldReader::add(AgentFact part) {
  const pb::Fold& fold = part.message->fold();
  texts_.insert(texts_.end(), fold.text().begin(), fold.text().end());
  parts_.push_back(std::move(part));
  return !fold.continues();
}

std::optional<Fold> FoldReader::take(Names& names) {
  const std::vector<AgentFact> parts = std::exchange(parts_, {});
  Fold fold;
  ColumnReader reader(parts, texts_, sums_, names);
  visit_columns(reader, fold);
  std::vector<AgentFact> facts;
  for (const AgentFact& part : parts) {
    for (const pb::Record& fact : part.message->fold().fact()) facts.push_back({{part.message, &fact}});
  }
  if (!reader.is_sound() || facts.size() != fold.agent.facts.size()) return std::nullopt;
  for (size_t i = 0; i < facts.size(); ++i) fold.agent.facts[i].fact = std::move(facts[i]);

  // No job comes near these, and with them no time or span can overflow.
  constexpr Time kLatestTime = Time{1} << 48;
  constexpr int64_t kMostSpans = int64_t{1} << 31;
  int64_t spans = fold.start_span;
  for (const Span& span : fold.steps.spans) spans += span.count;
  // A process may have only facts.
  const bool has_length = fold.steps.is_beside_its_records ? fold.end >= fold.start : fold.end > fold.start;
  if (fold.start < 0 || !has_length || fold.end > kLatestTime || spans > kMostSpans) return std::nullopt;
  return fold;
}

AgentFact left_out_record(const RecordCounts& counts, bool begins_run) {
  auto record = std::make_shared<pb::Record>();
  pb::LeftOut& left_out = *record->mutable_left_out();
  left_out.set_memory_records(counts.memory_records);
  left_out.set_trace_events(counts.trace_events);
  left_out.set_tensor_allocations(counts.tensor_allocations);
  left_out.set_traced_allocations(counts.traced_allocations);
  left_out.set_begins_run(begins_run);
  return {std::move(record)};
}

RecordCounts counts_in(const pb::LeftOut& left_out) {
  // No file has so many such records that their sum would overflow.
  const auto count = [](int64_t stored) { return std::clamp<int64_t>(stored, 0, int64_t{1} << 40); };
  return {count(left_out.memory_records()), count(left_out.trace_events()), count(left_out.tensor_allocations()),
          count(left_out.traced_allocations())};
}

}  // namespace mlog

// libprotobuf's TextFormat is far too slow for gigabytes, and rejects the "goo.gle/debug" marker.
#include "read/text_record.h"

#include <bit>
#include <cstring>
#include <limits>
#include <string>

#include "base/text.h"

namespace mlog {
namespace {

using enum RecordKind;

constexpr bool is_word(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The byte that a C escape stands for. `text` begins after the backslash, and is not empty.
char take_escape(std::string_view& text) {
  const bool hex = text[0] == 'x';
  const std::string_view digits = hex ? text.substr(1, 2) : text.substr(0, 3);
  unsigned code = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, hex ? 16 : 8);
  if (error == std::errc()) {
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    return static_cast<char>(code);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  const size_t control = std::string_view("abtnvfr").find(letter);
  return control == std::string_view::npos ? letter : static_cast<char>('\a' + control);
}

// Each method returns false on a fault. The cursor is then at the end only if the text ran out.
class Parser {
 public:
  Parser(std::string_view text, Record& record, Arena& arena)
      : at_(text.data()), end_(text.data() + text.size()), record_(record), arena_(arena) {}

  std::string_view rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }

  TextRecord parse() {
    skip_spaces();
    if (!take("MemoryLog")) {
      return std::string_view("MemoryLog").starts_with(rest()) ? TextRecord::kUnfinished : TextRecord::kNotARecord;
    }
    const bool known = type_name();
    if (known ? message() : unknown_type()) return known ? TextRecord::kParsed : TextRecord::kUnknownType;
    return at_ == end_ ? TextRecord::kUnfinished : TextRecord::kMalformed;
  }

 private:
  bool type_name() {
    const auto is = [&](RecordKind kind) {
      record_.kind = kind;
      return true;
    };
    return (take("TensorOutput ") && is(kTensorOutput)) || (take("TensorAllocation ") && is(kTensorAllocation)) ||
           (take("TensorDeallocation ") && is(kTensorDeallocation)) || (take("RawAllocation ") && is(kRawAllocation)) ||
           (take("RawDeallocation ") && is(kRawDeallocation)) || (take("Step ") && is(kStep));
  }

  bool unknown_type() { return !word().empty() && skip_message(); }

  bool message() {
    if (record_.kind == kTensorDeallocation) {
      return fields([&] {
        if (take("allocation_id:")) return integer(record_.allocation_id);
        if (take("allocator_name:")) return string(record_.allocator);
        return other_field();
      });
    }
    return fields([&] {
      if (take("step_id:")) return integer(record_.step_id);
      if (take("kernel_name:")) return string(record_.name);
      if (take("tensor ")) return tensor();
      if (take("index:")) return integer(record_.output_index);
      if (take("operation:") || take("handle:")) return string(record_.name);
      if (take("num_bytes:")) return integer(record_.requested_bytes);
      if (take("deferred:")) return boolean(record_.deferred);
      return buffer_field();
    });
  }

  bool tensor() {
    return fields([&] {
      if (take("dtype:")) return dtype();
      if (take("shape ")) return shape();
      if (take("allocation_description ")) return allocation();
      return other_field();
    });
  }

  bool shape() {
    arena_.begin_shape();
    bool unknown_rank = false;
    const bool parsed = fields([&] {
      if (take("dim ")) return dimension();
      if (take("unknown_rank:")) return boolean(unknown_rank);
      return other_field();
    });
    record_.shape = arena_.end_shape();
    record_.has_shape = !unknown_rank;
    return parsed;
  }

  bool dimension() {
    int64_t size = 0;
    const bool parsed = fields([&] { return take("size:") ? integer(size) : other_field(); });
    arena_.add_dimension(size);
    return parsed;
  }

  bool allocation() {
    return fields([&] {
      if (take("requested_bytes:")) return integer(record_.requested_bytes);
      if (take("allocated_bytes:")) return integer(record_.allocated_bytes);
      return buffer_field();
    });
  }

  bool buffer_field() {
    if (take("allocator_name:")) return string(record_.allocator);
    if (take("allocation_id:")) return integer(record_.allocation_id);
    if (take("ptr:")) return integer(record_.address);
    if (take("has_single_reference:")) return boolean(record_.single_reference);
    return other_field();
  }

  template <typename Field>
  bool fields(Field field) {
    skip_spaces();
    if (!take("{")) return false;
    for (skip_spaces(); !take("}"); skip_spaces()) {
      if (take("goo.gle/") || take("go/")) {
        skip_debug_marker();
      } else if (!field()) {
        return false;
      }
    }
    return true;
  }

  void skip_debug_marker() {
    while (at_ != end_ && *at_ >= 'a') ++at_;
  }

  // A field that a later TensorFlow may add.
  [[gnu::noinline]] bool other_field() {
    const std::string_view name = word();
    if (name.empty() || name[0] < 'a') return false;
    if (std::string_view("goo.gle").starts_with(std::string(name).append(rest().substr(0, 8)))) at_ = end_;
    const bool colon = take(":");
    skip_spaces();
    if (rest().starts_with('{')) return skip_message();
    std::string_view ignored;
    if (!colon || rest().starts_with('"')) return colon && string(ignored);
    const char* start = at_;
    while (at_ != end_ && (is_word(*at_) || contains("+-.", {at_, 1}))) ++at_;
    return at_ != start && ends_value();
  }

  [[gnu::noinline]] bool skip_message() {
    skip_spaces();
    if (!take("{")) return false;
    std::string_view ignored;
    for (int64_t depth = 1; depth > 0;) {
      if (at_ == end_) return false;
      if (*at_ == '"') {
        if (!string(ignored)) return false;
        continue;
      }
      depth += static_cast<int>(*at_ == '{') - static_cast<int>(*at_ == '}');
      ++at_;
    }
    return true;
  }

  bool dtype() {
    skip_spaces();
    if (take("DT_FLOAT ")) {
      record_.dtype = Dtype{1};
      return true;
    }
    if (take("DT_")) {
      record_.dtype = dtype_from_log_name(word());
      return ends_value();
    }
    if (std::string_view("DT_").starts_with(rest())) at_ = end_;
    int32_t number = 0;
    const bool parsed = integer(number);
    record_.dtype = Dtype{number};
    return parsed;
  }

  bool boolean(bool& value) {
    skip_spaces();
    value = take("true");
    return (value || word() == "false") && ends_value();
  }

  template <typename Integer>
  bool integer(Integer& value) {
    skip_spaces();
    const char* start = at_;
    const bool negative = std::is_signed_v<Integer> && take("-");
    const char* first_digit = at_;
    uint64_t magnitude = 0;
    while (take_eight_digits(magnitude)) {
    }
    for (; at_ != end_ && is_digit(*at_); ++at_) magnitude = magnitude * 10 + static_cast<uint64_t>(*at_ - '0');
    constexpr uint64_t kLargest = std::numeric_limits<Integer>::max();
    if (at_ - first_digit > std::numeric_limits<uint64_t>::digits10 || magnitude > kLargest) {
      return std::from_chars(start, at_, value).ec == std::errc() && ends_value();
    }
    value = static_cast<Integer>(negative ? 0 - magnitude : magnitude);
    return at_ != first_digit && ends_value();
  }

  // Step ids have 19 digits and addresses 15, so it pays to convert eight at once.
  bool take_eight_digits(uint64_t& number) {
    if (std::endian::native != std::endian::little || end_ - at_ < 8) return false;
    uint64_t digits = 0;
    std::memcpy(&digits, at_, 8);
    digits ^= 0x3030303030303030;
    if ((((digits + 0x7676767676767676) | digits) & 0x8080808080808080) != 0) return false;
    digits = (digits * 10 + (digits >> 8)) & 0x00FF00FF00FF00FF;
    digits = (digits * 100 + (digits >> 16)) & 0x0000FFFF0000FFFF;
    number = number * 100'000'000 + ((digits * 10'000 + (digits >> 32)) & 0xFFFFFFFF);
    at_ += 8;
    return true;
  }

  bool ends_value() const { return at_ != end_ && (*at_ == ' ' || *at_ == '}' || *at_ == '\t'); }

  bool string(std::string_view& value) {
    skip_spaces();
    if (!take("\"")) return false;
    const size_t length = rest().find('"');
    value = rest().substr(0, length);
    if (length == std::string_view::npos || value.find('\\') != std::string_view::npos) return escaped_string(value);
    at_ += length + 1;
    return true;
  }

  [[gnu::noinline]] bool escaped_string(std::string_view& value) {
    std::string unescaped;
    std::string_view text = rest();
    while (!text.empty() && text[0] != '"') {
      const char next = text[0];
      text.remove_prefix(1);
      unescaped += next == '\\' && !text.empty() ? take_escape(text) : next;
    }
    at_ = end_ - text.size();
    value = arena_.keep(unescaped);
    return take("\"");
  }

  std::string_view word() {
    const char* start = at_;
    while (at_ != end_ && is_word(*at_)) ++at_;
    return {start, static_cast<size_t>(at_ - start)};
  }

  void skip_spaces() {
    while (at_ != end_ && (*at_ == ' ' || *at_ == '\t')) ++at_;
  }

  [[gnu::always_inline]] bool take(std::string_view literal) {
    if (static_cast<size_t>(end_ - at_) < literal.size() || std::memcmp(at_, literal.data(), literal.size()) != 0) {
      return false;
    }
    at_ += literal.size();
    return true;
  }

  const char* at_;
  const char* end_;
  Record& record_;
  Arena& arena_;
};

}  // namespace

[[gnu::flatten]] TextRecord parse_text_record(std::string_view& text, Record& record, Arena& arena) {
  Parser parser(text, record, arena);
  const TextRecord result = parser.parse();
  if (result == TextRecord::kParsed) text = parser.rest();
  return result;
}

}  // namespace mlog

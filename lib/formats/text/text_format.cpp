// A memory record in protobuf's text format, with its fields in any order. libprotobuf's own parser is far slower,
// rejects the debug marker, and cannot tell a record that was cut short from one that is damaged.

#include <charconv>
#include <string>

#include "base/text.h"
#include "formats/text/record_lines.h"
#include "formats/text/text_cursor.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

constexpr bool is_word(char c) { return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The byte that a C escape stands for. `text` begins after the backslash, and is not empty.
char take_escape(std::string_view& text) {
  std::string_view digits = text.substr(0, 3);
  int base = 8;
  if (text[0] == 'x') {
    digits = text.substr(1, 2);
    base = 16;
  }
  unsigned code = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), code, base);
  if (error == std::errc()) {
    text.remove_prefix(static_cast<size_t>(end - text.data()));
    return static_cast<char>(code);
  }
  const char letter = text[0];
  text.remove_prefix(1);
  const size_t control = std::string_view("abtnvfr").find(letter);
  if (control == kNotFound) return letter;
  return static_cast<char>('\a' + control);
}

// Each method returns false on a fault. The cursor is then at the end only if the text ran out.
class TextRecordParser {
 public:
  TextRecordParser(std::string_view text, Record& record, Arena& arena) : text_(text), record_(record), arena_(arena) {}

  std::string_view rest() const { return text_.rest(); }

  TextRecord parse() {
    text_.skip_spaces();
    if (!text_.take("MemoryLog")) {
      if (std::string_view("MemoryLog").starts_with(rest())) return TextRecord::kUnfinished;
      return TextRecord::kNotARecord;
    }
    if (named_message()) return TextRecord::kParsed;
    if (text_.at_end()) return TextRecord::kUnfinished;
    return TextRecord::kMalformed;
  }

 private:
  bool named_message() {
    if (take_type("TensorOutput ", RecordKind::kTensorOutput) ||
        take_type("TensorAllocation ", RecordKind::kTensorAllocation)) {
      return tensor_message();
    }
    if (take_type("TensorDeallocation ", RecordKind::kTensorDeallocation) ||
        take_type("RawAllocation ", RecordKind::kRawAllocation) ||
        take_type("RawDeallocation ", RecordKind::kRawDeallocation) || take_type("Step ", RecordKind::kStep)) {
      return flat_message();
    }
    text_.take_while(is_word);
    return false;
  }

  bool take_type(std::string_view name, RecordKind kind) {
    if (!text_.take(name)) return false;
    record_.kind = kind;
    return true;
  }

  bool tensor_message() {
    return message([&] {
      skip_debug_marker(text_);
      if (!field("step_id:", record_.step_id) || !field("kernel_name:", record_.name)) return false;
      if (!field("index:", record_.output_index)) return false;
      if (text_.take("tensor ")) return tensor();
      return true;
    });
  }

  bool flat_message() {
    return message([&] {
      skip_debug_marker(text_);
      return field("allocation_id:", record_.allocation_id) && field("allocator_name:", record_.allocator) &&
             field("step_id:", record_.step_id) && field("operation:", record_.name) &&
             field("handle:", record_.name) && field("num_bytes:", record_.requested_bytes) &&
             field("ptr:", record_.address) && field("deferred:", record_.deferred);
    });
  }

  bool tensor() {
    return message([&] {
      if (!field("dtype:", record_.dtype)) return false;
      if (text_.take("shape ") && !shape()) return false;
      if (text_.take("allocation_description ")) return allocation();
      return true;
    });
  }

  bool shape() {
    arena_.begin_shape();
    bool unknown_rank = false;
    const bool parsed = message([&] {
      if (text_.take("dim ")) return dimension();
      return field("unknown_rank:", unknown_rank);
    });
    record_.shape = arena_.end_shape();
    record_.has_shape = !unknown_rank;
    return parsed;
  }

  bool dimension() {
    int64_t size = 0;
    const bool parsed = message([&] { return field("size:", size); });
    arena_.add_dimension(size);
    return parsed;
  }

  bool allocation() {
    return message([&] {
      return field("requested_bytes:", record_.requested_bytes) && field("allocated_bytes:", record_.allocated_bytes) &&
             field("allocator_name:", record_.allocator) && field("allocation_id:", record_.allocation_id) &&
             field("has_single_reference:", record_.single_reference) && field("ptr:", record_.address);
    });
  }

  // Reads the field if it comes next. Its absence is no fault.
  template <typename Target>
  bool field(std::string_view name, Target& target) {
    if (!text_.take(name)) return true;
    text_.skip_spaces();
    return value(target);
  }

  template <typename KnownFields>
  bool message(KnownFields known_fields) {
    text_.skip_spaces();
    if (!text_.take("{")) return false;
    for (text_.skip_spaces(); !text_.take("}"); text_.skip_spaces()) {
      const char* start = text_.position();
      if (!known_fields()) return false;
      const bool is_unknown_field = text_.position() == start;
      if (is_unknown_field && !skip_field()) return false;
    }
    text_.skip_spaces();
    return true;
  }

  bool value(Dtype& dtype) {
    const bool named = text_.take("DT_");
    const std::string_view word = text_.take_while([](char c) { return is_word(c) || c == '-'; });
    if (named) {
      dtype = dtype_from_log_name(word);
    } else {
      dtype = {parse_integer<int32_t>(word).value_or(0)};
    }
    return !word.empty() && end_of_value();
  }

  bool value(bool& flag) {
    flag = text_.take("true");
    return (flag || text_.take_while(is_word) == "false") && end_of_value();
  }

  template <typename Integer>
  bool value(Integer& number) {
    return text_.take_integer(number) && end_of_value();
  }

  bool value(std::string_view& text) {
    if (!text_.take("\"")) return false;
    text = text_.take_up_to<'"', '\\'>();
    if (text_.next_is('\\')) {
      std::string unescaped(text);
      std::string_view rest = text_.rest();
      while (!rest.empty() && rest[0] != '"') {
        const char next = rest[0];
        rest.remove_prefix(1);
        unescaped += next == '\\' && !rest.empty() ? take_escape(rest) : next;
      }
      text = arena_.keep(unescaped);
      text_ = TextCursor(rest);
    }
    if (!text_.take("\"")) return false;
    text_.take(" ");
    return true;
  }

  bool end_of_value() { return text_.take(" ") || text_.next_is('}'); }

  // A field that a later TensorFlow may add.
  bool skip_field() {
    if (text_.take("\t")) return true;
    const std::string_view name = text_.take_while([](char c) { return is_word(c) || c == '.'; });
    if (name.empty() || name[0] < 'a') return false;
    text_.skip_spaces();
    return (text_.take(":") || text_.next_is('{')) && skip_value();
  }

  // A string, a message in braces, or a bare word or number.
  bool skip_value() {
    int64_t depth = 0;
    do {
      text_.skip_spaces();
      if (text_.next_is('"')) {
        if (std::string_view ignored; !value(ignored)) return false;
      } else if (text_.take("{")) {
        ++depth;
      } else if (depth > 0 && text_.take("}")) {
        --depth;
      } else if (text_.take_while([](char c) { return !is_one_of(c, " {}\""); }).empty()) {
        return false;
      }
    } while (depth > 0);
    return true;
  }

  TextCursor text_;
  Record& record_;
  Arena& arena_;
};

}  // namespace

// Kept out of the flattened scanner, which seldom needs it.
[[gnu::noinline]] TextRecord parse_text_record(std::string_view& text, Record& record, Arena& arena) {
  TextRecordParser parser(text, record, arena);
  const TextRecord result = parser.parse();
  if (result == TextRecord::kParsed) text = parser.rest();
  return result;
}

}  // namespace mlog

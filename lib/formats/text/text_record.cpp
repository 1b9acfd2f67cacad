// libprotobuf's TextFormat is far too slow for gigabytes, and rejects the "goo.gle/debug" marker.
#include "formats/text/text_record.h"

#include <string>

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

// The rare cases are out of line and take the cursor by value, so that the parser's own stays in registers.
struct Scanned {
  TextCursor cursor;
  bool sound;
};

// After the opening quote.
[[gnu::noinline]] Scanned unescape_string(TextCursor cursor, std::string& unescaped) {
  std::string_view text = cursor.rest();
  while (!text.empty() && text[0] != '"') {
    char next = text[0];
    text.remove_prefix(1);
    if (next == '\\' && !text.empty()) next = take_escape(text);
    unescaped += next;
  }
  cursor = TextCursor(text);
  const bool closed = cursor.take("\"");
  return {cursor, closed};
}

// A string, a message in braces, or a bare word or number.
[[gnu::noinline]] Scanned skip_value(TextCursor cursor) {
  int64_t depth = 0;
  do {
    cursor.skip_spaces();
    if (cursor.take("\"")) {
      std::string ignored;
      const Scanned string = unescape_string(cursor, ignored);
      if (!string.sound) return string;
      cursor = string.cursor;
    } else if (cursor.take("{")) {
      ++depth;
    } else if (depth > 0 && cursor.take("}")) {
      --depth;
    } else if (cursor.take_while([](char c) { return !is_one_of(c, " {}\""); }).empty()) {
      return {cursor, false};
    }
  } while (depth > 0);
  return {cursor, true};
}

// A field that a later TensorFlow may add.
[[gnu::noinline]] Scanned skip_field(TextCursor cursor) {
  if (cursor.take("\t")) return {cursor, true};
  const std::string_view name = cursor.take_while([](char c) { return is_word(c) || c == '.'; });
  if (name.empty() || name[0] < 'a') return {cursor, false};
  cursor.skip_spaces();
  if (cursor.take(":") || cursor.next_is('{')) return skip_value(cursor);
  return {cursor, false};
}

[[gnu::noinline]] Scanned keep_escaped_string(TextCursor cursor, std::string_view& value, Arena& arena) {
  std::string unescaped;
  const Scanned scanned = unescape_string(cursor, unescaped);
  value = arena.keep(unescaped);
  return scanned;
}

// Each method returns false on a fault. The cursor is then at the end only if the text ran out.
// Fields may come in any order, but those in TensorFlow's order are read in one straight run.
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

  template <typename Literal>
  bool take_type(const Literal& name, RecordKind kind) {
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
      if (!field("allocation_id:", record_.allocation_id) || !field("allocator_name:", record_.allocator)) return false;
      // A tensor's free ends here, and is by far the most frequent of these.
      if (text_.next_is('}')) return true;
      return field("step_id:", record_.step_id) && field("operation:", record_.name) &&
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
  template <typename Literal, typename Target>
  bool field(const Literal& name, Target& target) {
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
      if (is_unknown_field && !adopt(skip_field(text_))) return false;
    }
    text_.skip_spaces();
    return true;
  }

  bool value(Dtype& dtype) {
    dtype = kFloat32;
    if (text_.take("DT_FLOAT ")) return true;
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
    const TextCursor start = text_;
    text = text_.take_up_to<'"', '\\'>();
    return text_.take("\" ") || adopt(keep_escaped_string(start, text, arena_));
  }

  bool end_of_value() { return text_.take(" ") || text_.next_is('}'); }

  bool adopt(const Scanned& scanned) {
    text_ = scanned.cursor;
    return scanned.sound;
  }

  TextCursor text_;
  Record& record_;
  Arena& arena_;
};

}  // namespace

void skip_debug_marker(TextCursor& text) {
  if (!text.take("goo.gle/") && !text.take("go/")) return;
  text.take("debug");
  text.take_while([](char c) { return c >= 'a' && c <= 'z'; });
  text.skip_spaces();
}

[[gnu::noinline, gnu::flatten]] TextRecord parse_text_record(std::string_view& text, Record& record, Arena& arena) {
  TextRecordParser parser(text, record, arena);
  const TextRecord result = parser.parse();
  if (result == TextRecord::kParsed) text = parser.rest();
  return result;
}

}  // namespace mlog

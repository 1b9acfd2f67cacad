// libprotobuf's TextFormat is far too slow for gigabytes, and rejects the "goo.gle/debug" marker.
#include "read/text_record.h"

#include <string>

#include "read/text_cursor.h"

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

// The rare cases are out of line and take the cursor by value, so that the parser's own stays in registers.
struct Scanned {
  TextCursor cursor;
  bool sound;
};

// After the opening quote.
[[gnu::noinline]] Scanned unescape_string(TextCursor cursor, std::string& unescaped) {
  std::string_view text = cursor.rest();
  while (!text.empty() && text[0] != '"') {
    const char next = text[0];
    text.remove_prefix(1);
    unescaped += next == '\\' && !text.empty() ? take_escape(text) : next;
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
    } else if (cursor.take_while([](char c) { return !contains(" {}\"", {&c, 1}); }).empty()) {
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
  return cursor.take(":") || cursor.peek() == '{' ? skip_value(cursor) : Scanned{cursor, false};
}

[[gnu::noinline]] Scanned keep_escaped_string(TextCursor cursor, std::string_view& value, Arena& arena) {
  std::string unescaped;
  const Scanned scanned = unescape_string(cursor, unescaped);
  value = arena.keep(unescaped);
  return scanned;
}

// Each method returns false on a fault. The cursor is then at the end only if the text ran out.
// Fields may come in any order, but those in TensorFlow's order are read in one straight run.
class Parser {
 public:
  Parser(std::string_view text, Record& record, Arena& arena) : text_(text), record_(record), arena_(arena) {}

  std::string_view rest() const { return text_.rest(); }

  TextRecord parse() {
    text_.skip_spaces();
    if (!text_.take("MemoryLog")) {
      return std::string_view("MemoryLog").starts_with(rest()) ? TextRecord::kUnfinished : TextRecord::kNotARecord;
    }
    if (!type_name()) {
      text_.take_while(is_word);

    } else if (record_.kind == kTensorAllocation || record_.kind == kTensorOutput ? tensor_message() : flat_message()) {
      return TextRecord::kParsed;
    }
    return text_.at_end() ? TextRecord::kUnfinished : TextRecord::kMalformed;
  }

 private:
  bool type_name() {
    const auto is = [&](RecordKind kind) {
      record_.kind = kind;
      return true;
    };
    return (text_.take("TensorOutput ") && is(kTensorOutput)) ||
           (text_.take("TensorAllocation ") && is(kTensorAllocation)) ||
           (text_.take("TensorDeallocation ") && is(kTensorDeallocation)) ||
           (text_.take("RawAllocation ") && is(kRawAllocation)) ||
           (text_.take("RawDeallocation ") && is(kRawDeallocation)) || (text_.take("Step ") && is(kStep));
  }

  bool tensor_message() {
    return message([&] {
      skip_debug_marker();
      return (!text_.take("step_id:") || integer(record_.step_id)) &&
             (!text_.take("kernel_name:") || string(record_.name)) &&
             (!text_.take("index:") || integer(record_.output_index)) && (!text_.take("tensor ") || tensor());
    });
  }

  bool flat_message() {
    return message([&] {
      skip_debug_marker();
      return (!text_.take("allocation_id:") || integer(record_.allocation_id)) &&
             (!text_.take("allocator_name:") || string(record_.allocator)) &&
             (text_.peek() == '}' || ((!text_.take("step_id:") || integer(record_.step_id)) &&
                                      (!(text_.take("operation:") || text_.take("handle:")) || string(record_.name)) &&
                                      (!text_.take("num_bytes:") || integer(record_.requested_bytes)) &&
                                      (!text_.take("ptr:") || integer(record_.address)) &&
                                      (!text_.take("deferred:") || boolean(record_.deferred))));
    });
  }

  bool tensor() {
    return message([&] {
      return (!text_.take("dtype:") || dtype()) && (!text_.take("shape ") || shape()) &&
             (!text_.take("allocation_description ") || allocation());
    });
  }

  bool shape() {
    arena_.begin_shape();
    bool unknown_rank = false;
    const bool parsed = message(
        [&] { return text_.take("dim ") ? dimension() : !text_.take("unknown_rank:") || boolean(unknown_rank); });
    record_.shape = arena_.end_shape();
    record_.has_shape = !unknown_rank;
    return parsed;
  }

  bool dimension() {
    int64_t size = 0;
    const bool parsed = message([&] { return !text_.take("size:") || integer(size); });
    arena_.add_dimension(size);
    return parsed;
  }

  bool allocation() {
    return message([&] {
      return (!text_.take("requested_bytes:") || integer(record_.requested_bytes)) &&
             (!text_.take("allocated_bytes:") || integer(record_.allocated_bytes)) &&
             (!text_.take("allocator_name:") || string(record_.allocator)) &&
             (!text_.take("allocation_id:") || integer(record_.allocation_id)) &&
             (!text_.take("has_single_reference:") || boolean(record_.single_reference)) &&
             (!text_.take("ptr:") || integer(record_.address));
    });
  }

  template <typename KnownFields>
  bool message(KnownFields known_fields) {
    text_.skip_spaces();
    if (!text_.take("{")) return false;
    for (text_.skip_spaces(); !text_.take("}"); text_.skip_spaces()) {
      const char* start = text_.position();
      if (!known_fields() || (text_.position() == start && !adopt(skip_field(text_)))) return false;
    }
    text_.skip_spaces();
    return true;
  }

  // Newer protobuf puts "goo.gle/debugonly" or the like here, to break parsers.
  void skip_debug_marker() {
    if (!text_.take("goo.gle/") && !text_.take("go/")) return;
    text_.take("debug");
    text_.take_while([](char c) { return c >= 'a' && c <= 'z'; });
    text_.skip_spaces();
  }

  bool dtype() {
    constexpr Dtype kFloat{1};
    text_.skip_spaces();
    record_.dtype = kFloat;
    if (text_.take("DT_FLOAT ")) return true;
    const bool named = text_.take("DT_");
    const std::string_view word = text_.take_while([](char c) { return is_word(c) || c == '-'; });
    record_.dtype = named ? dtype_from_log_name(word) : Dtype{parse_integer<int32_t>(word).value_or(0)};
    return !word.empty() && end_of_value();
  }

  bool boolean(bool& value) {
    text_.skip_spaces();
    value = text_.take("true");
    return (value || text_.take_while(is_word) == "false") && end_of_value();
  }

  template <typename Integer>
  bool integer(Integer& value) {
    text_.skip_spaces();
    return text_.take_integer(value) && end_of_value();
  }

  bool end_of_value() { return text_.take(" ") || text_.peek() == '}'; }

  bool string(std::string_view& value) {
    text_.skip_spaces();
    if (!text_.take("\"")) return false;
    const TextCursor start = text_;
    value = text_.take_plain_text();
    return text_.take("\" ") || adopt(keep_escaped_string(start, value, arena_));
  }

  bool adopt(const Scanned& scanned) {
    text_ = scanned.cursor;
    return scanned.sound;
  }

  TextCursor text_;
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

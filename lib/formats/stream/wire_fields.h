// The fields of one protobuf message, on top of protozero. The reader and the writer have the same methods, so one list
// of a message's fields serves for both.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace mlog {

constexpr uint32_t varint_tag(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr uint32_t nested_tag(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

// protozero's own reader jumps on each tag, which the processor cannot predict, and decoding takes 28% longer with it.
// This one tries the known tags in order, as any protobuf library writes them.
// Malformed bytes throw protozero::exception.
class FieldReader {
 public:
  explicit FieldReader(std::string_view bytes) : FieldReader(bytes, bytes.data() + bytes.size()) {}
  // `bytes` are a part of something that may be read up to `readable_end`.
  FieldReader(std::string_view bytes, const char* readable_end)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()), readable_end_(readable_end) {}

  // Takes the next field's tag, if that is of a message with a number from `first` to `last`. Returns the number, or 0.
  uint32_t take_nested_tag(uint32_t first, uint32_t last) {
    const char* start = at_;
    const uint64_t tag = take_varint();
    if (tag >= nested_tag(first) && tag <= nested_tag(last) && tag % 8 == nested_tag(0))
      return static_cast<uint32_t>(tag / 8);
    at_ = start;
    return 0;
  }
  std::string_view rest() const { return {at_, static_cast<size_t>(end_ - at_)}; }
  // The fields of the message whose tag was just taken.
  FieldReader take_message() { return {take_bytes(), readable_end_}; }

  // Calls `known_fields` until the message ends, and skips what it does not take.
  template <typename KnownFields>
  void read(KnownFields known_fields) {
    while (at_ != end_) {
      const char* start = at_;
      known_fields(*this);
      if (at_ == start) at_ = after_field(rest());
    }
  }

  // Each takes the field if it comes next, and returns whether it did.
  template <typename Integer>
  bool integer(uint32_t field, Integer& value) {
    if (!take(varint_tag(field))) return false;
    value = static_cast<Integer>(take_varint());
    return true;
  }

  bool text(uint32_t field, std::string_view& value) {
    if (!take(nested_tag(field))) return false;
    value = take_bytes();
    return true;
  }

  void optional_integer(uint32_t field, int64_t& value, bool& is_present) {
    if (integer(field, value)) is_present = true;
  }

  template <typename KnownFields>
  bool message(uint32_t field, bool /*is_present*/, KnownFields known_fields) {
    if (!take(nested_tag(field))) return false;
    take_message().read(known_fields);
    return true;
  }

 private:
  std::string_view take_bytes() {
    const uint64_t size = take_varint();
    if (size > static_cast<uint64_t>(end_ - at_)) throw protozero::end_of_buffer_exception();
    return {std::exchange(at_, at_ + size), size};
  }

  // For fields 1 to 15, whose tag is one byte.
  bool take(uint32_t tag) {
    if (at_ == end_ || static_cast<uint8_t>(*at_) != tag) return false;
    ++at_;
    return true;
  }

  // Addresses, times and step ids take seven to ten bytes. Eight are put together at once, without a branch for each.
  // With protozero's varints, or a byte at a time, decoding takes a tenth longer.
  uint64_t take_varint() {
    uint64_t word = 0;
    if (std::endian::native != std::endian::little || readable_end_ - at_ < std::ptrdiff_t{sizeof word}) {
      return take_varint_from_bit(0);
    }
    std::memcpy(&word, at_, sizeof word);
    if ((word & 0x80) == 0) return skip(1, word & 0x7F);
    if ((word & 0x8000) == 0) return skip(2, (word & 0x7F) | (word & 0x7F00) >> 1);
    if ((word & 0x800000) == 0) return skip(3, (word & 0x7F) | (word & 0x7F00) >> 1 | (word & 0x7F0000) >> 2);
    const uint64_t last_bytes = ~word & 0x8080808080808080;
    if (last_bytes != 0)
      return skip(std::countr_zero(last_bytes) / 8 + 1, join_bytes(word & (last_bytes ^ (last_bytes - 1))));
    skip(sizeof word, 0);
    return join_bytes(word) | take_varint_from_bit(56);
  }

  // protozero's is unrolled, and with a copy of it at each field the decoder takes three times as long to compile.
  uint64_t take_varint_from_bit(int bit) {
    for (uint64_t value = 0; bit < 64 && at_ != end_; bit += 7) {
      const uint64_t byte = static_cast<uint8_t>(*at_++);
      value |= (byte & 0x7F) << bit;
      if (byte < 0x80) return value;
    }
    throw protozero::exception();
  }

  uint64_t skip(std::ptrdiff_t bytes, uint64_t value) {
    at_ += bytes;
    if (at_ > end_) throw protozero::end_of_buffer_exception();
    return value;
  }

  // The low seven bits of each.
  static uint64_t join_bytes(uint64_t word) {
    word = (word & 0x007F007F007F007F) | (word & 0x7F007F007F007F00) >> 1;
    word = (word & 0x00003FFF00003FFF) | (word & 0x3FFF00003FFF0000) >> 2;
    return (word & 0x000000000FFFFFFF) | (word & 0x0FFFFFFF00000000) >> 4;
  }

  // Kept out of the flattened decoder, which it would make far larger.
  [[gnu::noinline]] static const char* after_field(std::string_view bytes) {
    protozero::pbf_reader reader(bytes);
    reader.next();
    reader.skip();
    return bytes.data() + bytes.size() - reader.length();
  }

  const char* at_;
  const char* end_;
  const char* readable_end_;
};

// Writes the bytes that protobuf's own libraries would: a field of 0 or of no text is left out.
class FieldWriter {
 public:
  explicit FieldWriter(std::string& bytes) : bytes_(bytes), writer_(bytes) {}

  template <typename Integer>
  void integer(uint32_t field, Integer value) {
    if (value != Integer{}) writer_.add_uint64(field, static_cast<uint64_t>(value));
  }

  void optional_integer(uint32_t field, int64_t value, bool is_present) {
    if (is_present) writer_.add_int64(field, value);
  }

  // Stock parsers refuse a whole message for one byte that is not UTF-8.
  void text(uint32_t field, std::string_view value) {
    if (!value.empty()) writer_.add_string(field, valid_utf8(value));
  }

  template <typename Fields>
  void message(uint32_t field, bool is_present, Fields fields) {
    if (!is_present) return;
    const size_t start = bytes_.size();
    {
      FieldWriter nested(*this, field);
      fields(nested);
    }
    // protozero takes back a message that stays empty, but a scalar's shape is one.
    if (bytes_.size() == start) writer_.add_message(field, "", 0);
  }

 private:
  FieldWriter(FieldWriter& parent, uint32_t field) : bytes_(parent.bytes_), writer_(parent.writer_, field) {}

  std::string& bytes_;
  protozero::pbf_writer writer_;
};

}  // namespace mlog

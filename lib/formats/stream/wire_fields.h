#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <protozero/pbf_reader.hpp>
#include <string_view>
#include <utility>

namespace mlog {

constexpr uint32_t varint_tag(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr uint32_t nested_tag(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

// One message's fields, on protozero's varints. A general reader jumps on each tag, which the processor
// cannot predict; this one tries the known tags in order, as any protobuf library writes them.
// Malformed bytes throw protozero::exception.
class WireFields {
 public:
  explicit WireFields(std::string_view bytes) : WireFields(bytes, bytes.data() + bytes.size()) {}
  // `bytes` are a part of something that may be read up to `readable_end`.
  WireFields(std::string_view bytes, const char* readable_end)
      : at_(bytes.data()), end_(bytes.data() + bytes.size()), readable_end_(readable_end) {}

  // The fields of a message that is inside this one.
  WireFields nested(std::string_view body) const { return {body, readable_end_}; }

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
  std::string_view take_bytes() {
    const uint64_t size = take_varint();
    if (size > static_cast<uint64_t>(end_ - at_)) throw protozero::end_of_buffer_exception();
    return {std::exchange(at_, at_ + size), size};
  }

  // Calls `known_fields` until the message ends, and skips what it does not take.
  template <typename KnownFields>
  void read(KnownFields known_fields) {
    while (at_ != end_) {
      const char* start = at_;
      known_fields();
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

  bool bytes(uint32_t field, std::string_view& value) {
    if (!take(nested_tag(field))) return false;
    value = take_bytes();
    return true;
  }

 private:
  // For fields 1 to 15, whose tag is one byte.
  bool take(uint32_t tag) {
    if (at_ == end_ || static_cast<uint8_t>(*at_) != tag) return false;
    ++at_;
    return true;
  }

  // Addresses, times and step ids take seven to ten bytes. Eight are put together at once, without a branch for each.
  uint64_t take_varint() {
    uint64_t word = 0;
    if (std::endian::native != std::endian::little || readable_end_ - at_ < std::ptrdiff_t{sizeof word}) {
      return protozero::decode_varint(&at_, end_);
    }
    std::memcpy(&word, at_, sizeof word);
    if ((word & 0x80) == 0) return skip(1, word & 0x7F);
    if ((word & 0x8000) == 0) return skip(2, (word & 0x7F) | (word & 0x7F00) >> 1);
    if ((word & 0x800000) == 0) return skip(3, (word & 0x7F) | (word & 0x7F00) >> 1 | (word & 0x7F0000) >> 2);
    const uint64_t last_bytes = ~word & 0x8080808080808080;
    if (last_bytes != 0)
      return skip(std::countr_zero(last_bytes) / 8 + 1, join_bytes(word & (last_bytes ^ (last_bytes - 1))));
    skip(sizeof word, 0);
    const char* ninth = at_;
    const uint64_t top = protozero::decode_varint(&at_, end_);
    if (at_ - ninth > 2) throw protozero::varint_too_long_exception();
    return join_bytes(word) | top << 56;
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

}  // namespace mlog

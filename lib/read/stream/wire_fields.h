#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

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
  explicit WireFields(std::string_view bytes) : at_(bytes.data()), end_(bytes.data() + bytes.size()) {}

  // Calls `known_fields` until the message ends, and skips what it does not take.
  template <typename KnownFields>
  void read(KnownFields known_fields) {
    while (at_ != end_) {
      const char* start = at_;
      known_fields();
      if (at_ == start) at_ = after_field({at_, static_cast<size_t>(end_ - at_)});
    }
  }

  // Each takes the field if it comes next, and returns whether it did.
  template <typename Integer>
  bool integer(uint32_t field, Integer& value) {
    if (!take(varint_tag(field))) return false;
    value = static_cast<Integer>(protozero::decode_varint(&at_, end_));
    return true;
  }

  bool bytes(uint32_t field, std::string_view& value) {
    if (!take(nested_tag(field))) return false;
    const uint64_t size = protozero::decode_varint(&at_, end_);
    if (size > static_cast<uint64_t>(end_ - at_)) throw protozero::end_of_buffer_exception();
    value = {at_, size};
    at_ += size;
    return true;
  }

 private:
  // For fields 1 to 15, whose tag is one byte.
  bool take(uint32_t tag) {
    if (at_ == end_ || static_cast<uint8_t>(*at_) != tag) return false;
    ++at_;
    return true;
  }

  [[gnu::noinline]] static const char* after_field(std::string_view bytes) {
    protozero::pbf_reader reader(bytes);
    reader.next();
    reader.skip();
    return bytes.data() + bytes.size() - reader.length();
  }

  const char* at_;
  const char* end_;
};

}  // namespace mlog

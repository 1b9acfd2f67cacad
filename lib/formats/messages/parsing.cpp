#include "formats/messages/parsing.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <protozero/pbf_reader.hpp>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/limits.h"

namespace mlog {
namespace {

namespace protobuf = google::protobuf;

// As libprotobuf has it for binary messages. For the text format it has no limit, and would overflow the stack.
constexpr int kDeepestMessage = 100;

class IgnoreErrors final : public protobuf::io::ErrorCollector {
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordError(int /*line*/, int /*column*/, absl::string_view /*message*/) override {}
#else
  void AddError(int /*line*/, int /*column*/, const std::string& /*message*/) override {}
#endif
};

// What a field takes beside its message's own bytes. An unknown one is kept too.
int64_t parts_of_value(const protobuf::FieldDescriptor* field, protozero::pbf_reader& reader) {
  // So many numbers of a packed list take the memory of a small message.
  constexpr int64_t kNumbersInPart = 16;
  if (reader.wire_type() == protozero::pbf_wire_type::length_delimited) {
    const int64_t size = std::ssize(reader.get_view());
    return field != nullptr && field->is_packable() ? 1 + size / kNumbersInPart : 1;
  }
  const bool is_number = field != nullptr && field->cpp_type() != protobuf::FieldDescriptor::CPPTYPE_MESSAGE &&
                         field->cpp_type() != protobuf::FieldDescriptor::CPPTYPE_STRING;
  reader.skip();
  return is_number && !field->is_repeated() ? 0 : 1;
}

// It stops once they are too many. Throws protozero::exception.
int64_t count_parts(std::string_view bytes, const protobuf::Descriptor& type) {
  std::vector<std::pair<protozero::pbf_reader, const protobuf::Descriptor*>> open{
      {protozero::pbf_reader(bytes), &type}};
  int64_t parts = 0;
  while (!open.empty() && parts <= kMostParts) {
    auto& [reader, message] = open.back();
    if (!reader.next()) {
      open.pop_back();
      continue;
    }
    const protobuf::FieldDescriptor* field = message->FindFieldByNumber(static_cast<int>(reader.tag()));
    if (field == nullptr || field->message_type() == nullptr ||
        reader.wire_type() != protozero::pbf_wire_type::length_delimited) {
      parts += parts_of_value(field, reader);
      continue;
    }
    if (open.size() > kDeepestMessage) throw protozero::exception();
    ++parts;
    open.emplace_back(reader.get_message(), field->message_type());
  }
  return parts;
}

// In both kinds of text, a part begins with a bracket or follows a comma.
void check_parts_of_text(std::string_view text) {
  if (std::ssize(text) > kMostParts && count_any_of(text, "{<,") > kMostParts)
    refuse_as_too_large("a record", kMostParts, "part");
}

}  // namespace

bool parse_within_limit(std::string_view bytes, std::string_view what, protobuf::Message& message) {
  try {
    if (std::ssize(bytes) > kMostParts && count_parts(bytes, *message.GetDescriptor()) > kMostParts)
      refuse_as_too_large(what, kMostParts, "part");
  } catch (const protozero::exception&) {
    return false;
  }
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

bool parse_record_text(std::string_view text, protobuf::Message& record) {
  check_parts_of_text(text);
  IgnoreErrors quiet;
  protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&quiet);
  parser.SetRecursionLimit(kDeepestMessage);
  return parser.ParseFromString(std::string(text), &record);
}

bool parse_record_json(std::string_view json, protobuf::Message& record) {
  check_parts_of_text(json);
  return protobuf::util::JsonStringToMessage(std::string(json), &record).ok();
}

}  // namespace mlog

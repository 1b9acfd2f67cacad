// The compiler checks that writers know every kind. These hold the readers to the schema, which it cannot.
#include <google/protobuf/util/json_util.h>
#include <google/protobuf/util/message_differencer.h>
#include <gtest/gtest.h>

#include "formats/messages/messages.h"
#include "formats/stream/wire_format.h"
#include "memlog.pb.h"
#include "support/collector.h"

namespace mlog {
namespace {

// Reads the message and writes it again. The result is empty if the reader does not take it.
::memlog::Record read_and_write(const ::memlog::Record& message) {
  const std::string bytes = message.SerializeAsString();
  std::string written;
  Arena arena;
  Record record;
  Collector found;
  const Decoded decoded = decode_envelope(bytes, record, arena);
  if (decoded == Decoded::kRecord) encode_envelope(record, written);
  if (decoded == Decoded::kNotice && deliver_notice(bytes, found)) written = serialize_notice(found.notices.at(0));
  ::memlog::Record result;
  EXPECT_TRUE(result.ParseFromString(written));
  return result;
}

// Gives a value to each field that holds a single number, flag or string.
void set_plain_fields(google::protobuf::Message& message) {
  using Field = google::protobuf::FieldDescriptor;
  const auto& set = *message.GetReflection();
  for (int i = 0; i < message.GetDescriptor()->field_count(); ++i) {
    const Field* field = message.GetDescriptor()->field(i);
    if (field->is_repeated()) continue;
    if (field->cpp_type() == Field::CPPTYPE_STRING) set.SetString(&message, field, "x");
    if (field->cpp_type() == Field::CPPTYPE_INT32) set.SetInt32(&message, field, 7);
    if (field->cpp_type() == Field::CPPTYPE_UINT32) set.SetUInt32(&message, field, 7);
    if (field->cpp_type() == Field::CPPTYPE_INT64) set.SetInt64(&message, field, 7);
    if (field->cpp_type() == Field::CPPTYPE_UINT64) set.SetUInt64(&message, field, 7);
    if (field->cpp_type() == Field::CPPTYPE_BOOL) set.SetBool(&message, field, true);
    if (field->cpp_type() == Field::CPPTYPE_ENUM) set.SetEnumValue(&message, field, 1);
  }
}

TEST(RoundTrip, EveryKindInTheSchemaWithItsPlainFields) {
  const auto& kinds = *::memlog::Record::descriptor()->FindOneofByName("kind");
  for (int i = 0; i < kinds.field_count(); ++i) {
    if (kinds.field(i)->number() == ::memlog::Record::kOverviewFieldNumber) continue;  // It is of one file alone.
    ::memlog::Record message;
    set_plain_fields(*::memlog::Record::GetReflection()->MutableMessage(&message, kinds.field(i)));
    google::protobuf::util::MessageDifferencer fields_that_were_set;
    fields_that_were_set.set_scope(google::protobuf::util::MessageDifferencer::PARTIAL);
    EXPECT_TRUE(fields_that_were_set.Compare(message, read_and_write(message))) << message.DebugString();
  }
}

TEST(RoundTrip, APlanThatWouldBePastTheLimitKeepsOnlyItsSize) {
  XlaPlan plan{"m", 4096};
  plan.values.resize(200'000, {"op", "user", "add", {}, std::vector<int64_t>{1, 2, 3, 4}, 8, 1, 2, 0, "a.py:1", "l"});
  Collector found;
  ASSERT_TRUE(deliver_notice(serialize_notice(plan), found));
  EXPECT_EQ(std::get<XlaPlan>(found.notices.at(0)).bytes, 4096);
  EXPECT_TRUE(std::get<XlaPlan>(found.notices.at(0)).values.empty());
}

TEST(RoundTrip, AnUnknownRecordKeepsItsBytes) {
  // A line of the trace whose action is first a known one, and then not, and whose name is not UTF-8.
  const std::string bytes = "\xd2\x02\x07\x08\x03\x12\x01\xff\x08\x68";
  EXPECT_EQ(serialize_notice(UnknownRecord{bytes}), bytes);
}

TEST(RoundTrip, JsonIsRecognisedWhicheverFieldComesFirst) {
  const auto& kinds = *::memlog::Record::descriptor()->FindOneofByName("kind");
  for (int i = 0; i < kinds.field_count(); ++i) {
    ::memlog::Record message;
    set_plain_fields(message);
    ::memlog::Record::GetReflection()->MutableMessage(&message, kinds.field(i));
    std::string json;
    ASSERT_TRUE(google::protobuf::util::MessageToJsonString(message, &json).ok());
    EXPECT_TRUE(is_json_record(json)) << json;
  }
  EXPECT_FALSE(is_json_record(R"({"thread": 7, "message": "a logger's line"})"));
}

TEST(RoundTrip, EveryActionOfTheTrace) {
  using Trace = ::memlog::AllocatorTrace;
  for (int number = Trace::ALLOCATE; number <= Trace::Action_MAX; ++number) {
    ::memlog::Record message;
    message.mutable_trace()->set_action(static_cast<Trace::Action>(number));
    EXPECT_EQ(read_and_write(message).trace().action(), number);
  }
}

TEST(RoundTrip, EveryKindOfDefect) {
  using Stored = ::memlog::Defect;
  for (int number = Stored::DAMAGED_RECORDS; number <= Stored::Kind_MAX; ++number) {
    ::memlog::Record message;
    message.mutable_defect()->set_kind(static_cast<Stored::Kind>(number));
    EXPECT_EQ(read_and_write(message).defect().kind(), number);
  }
}

}  // namespace
}  // namespace mlog

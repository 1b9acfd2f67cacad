// The compiler checks that writers know every kind. These hold the readers to the schema, which it cannot.
#include <gtest/gtest.h>

#include "memlog.pb.h"
#include "read/stream/messages.h"
#include "read/stream/wire_decoder.h"
#include "support/collector.h"
#include "write/to_message.h"

namespace mlog {
namespace {

// Reads the message and writes it again. The result is empty if the reader does not take it.
::memlog::Record read_and_write(const ::memlog::Record& message) {
  const std::string bytes = message.SerializeAsString();
  ::memlog::Record written;
  Arena arena;
  Record record;
  Collector found;
  const Decoded decoded = decode_envelope(bytes, record, arena);
  if (decoded == Decoded::kRecord) fill_message(record, written);
  if (decoded == Decoded::kNotice && deliver_notice(bytes, found)) fill_message(found.notices.at(0), written);
  return written;
}

TEST(RoundTrip, EveryKindInTheSchema) {
  const auto& kinds = *::memlog::Record::descriptor()->FindOneofByName("kind");
  for (int i = 0; i < kinds.field_count(); ++i) {
    ::memlog::Record message;
    ::memlog::Record::GetReflection()->MutableMessage(&message, kinds.field(i));
    if (message.has_trace()) message.mutable_trace()->set_action(::memlog::AllocatorTrace::ALLOCATE);
    EXPECT_EQ(read_and_write(message).kind_case(), message.kind_case()) << kinds.field(i)->name();
  }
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

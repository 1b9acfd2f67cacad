// Holds the fast decoders, and the encoder, to libprotobuf, on random messages.
#include <fmt/format.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <random>

#include "formats/messages/messages.h"
#include "formats/stream/wire_format.h"
#include "formats/text/record_lines.h"
#include "formats/text/text_reader.h"
#include "memlog.pb.h"

namespace mlog {
namespace {

namespace pb = ::memlog;
using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

class RandomMessages {
 public:
  // One of TensorFlow's six, with each field set or not at random.
  pb::Record next() {
    pb::Record record;
    const FieldDescriptor* kind = pb::Record::descriptor()->FindFieldByNumber(7 + static_cast<int>(random_() % 6));
    fill(*pb::Record::GetReflection()->MutableMessage(&record, kind));
    return record;
  }

  uint64_t number() { return random_() >> (random_() % 64); }

 private:
  std::string text() {
    constexpr std::string_view kLetters = "abc/_-> \"\\'{}:\n\t\x01";
    std::string result = random_() % 8 == 0 ? "\u00E9" : "x";
    for (uint64_t i = random_() % 50; i > 0; --i)
      result += kLetters[random_() % (random_() % 4 == 0 ? kLetters.size() : 5)];
    return result;
  }

  void fill(Message& message) {  // NOLINT(misc-no-recursion)
    const auto& fields = *message.GetDescriptor();
    const auto& set = *message.GetReflection();
    for (int i = 0; i < fields.field_count(); ++i) {
      const FieldDescriptor* field = fields.field(i);
      // memlog keeps neither, and TensorFlow logs neither.
      if (field->name() == "unknown_rank" || field->name() == "name") continue;
      const bool required = field->name() == "tensor" || field->name() == "allocator_name";
      if (!required && random_() % 4 == 0) continue;
      const auto value = static_cast<int64_t>(random_() % 4 == 0 ? 0 - number() : number());
      if (field->is_repeated()) {
        for (uint64_t count = random_() % 5; count > 0; --count) fill(*set.AddMessage(&message, field));
        continue;
      }
      const auto type = field->cpp_type();
      if (type == FieldDescriptor::CPPTYPE_MESSAGE) fill(*set.MutableMessage(&message, field));
      if (type == FieldDescriptor::CPPTYPE_STRING) set.SetString(&message, field, text());
      if (type == FieldDescriptor::CPPTYPE_INT64) set.SetInt64(&message, field, value);
      if (type == FieldDescriptor::CPPTYPE_INT32) set.SetInt32(&message, field, static_cast<int32_t>(value));
      if (type == FieldDescriptor::CPPTYPE_UINT64) set.SetUInt64(&message, field, static_cast<uint64_t>(value));
      if (type == FieldDescriptor::CPPTYPE_BOOL) set.SetBool(&message, field, true);
      if (type == FieldDescriptor::CPPTYPE_ENUM)
        set.SetEnumValue(&message, field, 1 + static_cast<int>(random_() % 140));
    }
  }

  std::mt19937_64 random_{1};  // NOLINT(cert-msc51-cpp): a failure must be repeatable.
};

std::string serialized(const Record& record) {
  std::string bytes;
  encode_envelope(record, bytes);
  return bytes;
}

const Message& content_of(const pb::Record& record) {
  return pb::Record::GetReflection()->GetMessage(record,
                                                 pb::Record::descriptor()->FindFieldByNumber(record.kind_case()));
}

// What a line holds. `by_column`: it follows one that is laid out the same, and so is read by the shortcut.
std::string scanned(const std::string& line, bool by_column) {
  const ReadOptions options{.timestamps = true};
  TextBatch batch;
  LineScanner scanner(options, batch);
  if (by_column) scanner.scan(line);
  batch.clear();
  scanner.scan(line);
  std::string content;
  for (const Record& record : batch.records) content += serialized(record);
  return content;
}

void expect_same_by_the_shortcut(const std::string& line) {
  EXPECT_NE(scanned(line, false), "") << line;
  EXPECT_EQ(scanned(line, true), scanned(line, false)) << line;
}

TEST(ScanningByColumn, ReadsRandomRecordsAsTheGeneralParserDoes) {
  RandomMessages messages;
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  int compared = 0;
  for (int i = 0; i < 5000; ++i) {
    const pb::Record record = messages.next();
    std::string fields;
    ASSERT_TRUE(printer.PrintToString(content_of(record), &fields));
    const std::string line = "2026-01-02 03:04:05.000006: I   70001 log_memory.cc:34] __LOG_MEMORY__ " +
                             content_of(record).GetDescriptor()->name() + " { goo.gle/debugstr  " + fields + "}\n";
    if (scanned(line, false).empty()) continue;  // It has a negative size.
    expect_same_by_the_shortcut(line);
    ++compared;
  }
  EXPECT_GT(compared, 2500);
}

TEST(ScanningByColumn, ReadsTheTraceAndOwnRecordsAsTheGeneralParsersDo) {
  for (const std::string prefix : {"2026-01-02 03:04:05.000006: I      12 ", "2026-01-02 03:04:05.000006: I 123456789 ",
                                   "I0000 00:00:1767323045.000006    4321 ", "2026-01-02 03:04:05: I ", ""}) {
    for (const char* message :
         {"AllocateRaw GPU_0_bfc  64 0x7f0000000100", "AllocateRaw GPU_0_bfc  64 00007F0000000100",
          "DeallocateRaw GPU_0_bfc 64", "DeallocateRaw GPU_0_bfc 64 and more"}) {
      expect_same_by_the_shortcut(prefix + "tsl/bfc_allocator.cc:327] " + message + "\n");
    }
    for (const char* message : {"thread: 7 op_begin { site: 3 }", "op_end { } thread: 8"}) {
      expect_same_by_the_shortcut(prefix + "log_memory.cc:34] __MEMLOG_RECORD__ " + message + "\n");
    }
  }
}

TEST(ExactOwnRecord, IsWhatLibprotobufReads) {
  for (const char* message :
       {R"(thread: 7 trace { action: ALLOCATE allocator_name: "a" bytes: 64 address: 256 })",
        R"(trace { action: FREE allocator_name: "a" bytes: 64 })",
        R"(trace { action: PEAK allocator_name: "a" bytes: 100 })", "thread: 7 op_begin { site: 3 }",
        "thread: 7 op_end { }", R"(thread: 7 kernel_begin { step_id: -9 kernel_name: "a/b" inputs: "c, d:1" })"}) {
    Record record;
    ASSERT_TRUE(parse_exact_own_record(message, record)) << message;
    EXPECT_EQ(serialized(record), record_from_text_format(message)) << message;
  }
  Record record;
  EXPECT_FALSE(parse_exact_own_record(R"(trace { action: FREE allocator_name: "a\"b" bytes: 64 })", record));
}

TEST(ExactFact, IsWhatLibprotobufReadsForEveryField) {
  for (const char* kind : {"iteration", "host_memory"}) {
    pb::Record record;
    Message& fact =
        *pb::Record::GetReflection()->MutableMessage(&record, pb::Record::descriptor()->FindFieldByName(kind));
    const auto& set = *fact.GetReflection();
    EXPECT_EQ(parse_exact_fact(record_to_text_format(record.SerializeAsString())), record.SerializeAsString());
    for (int i = fact.GetDescriptor()->field_count(); i-- > 0;) {
      const FieldDescriptor* field = fact.GetDescriptor()->field(i);
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_BOOL) set.SetBool(&fact, field, true);
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_UINT32) set.SetUInt32(&fact, field, 300);
      if (field->cpp_type() == FieldDescriptor::CPPTYPE_INT64) set.SetInt64(&fact, field, (int64_t{1} << 40) + i);
      const std::string bytes = record.SerializeAsString();
      EXPECT_EQ(parse_exact_fact("thread: 7 " + record_to_text_format(bytes)), bytes) << field->name();
    }
  }
  EXPECT_FALSE(parse_exact_fact("iteration { first: true loop: 1 }"));
  EXPECT_FALSE(parse_exact_fact("iteration { loop: 1"));
}

TEST(ScanningByColumn, TakesNoTraceLineWithoutAnAllocator) {
  EXPECT_EQ(scanned("bfc_allocator.cc:1] AllocateRaw   256 0x7f00\n", true), "");
  EXPECT_EQ(scanned("bfc_allocator.cc:1] DeallocateRaw  256\n", true), "");
  EXPECT_EQ(scanned("bfc_allocator.cc:1] DeallocateRaw GPU\r_0_bfc 256\n", true), "");
}

TEST(ExactTrace, IsChatterOnlyWhereNoAddressCanHide) {
  const auto kind_of = [](std::string_view text) {
    Record record;
    return parse_exact_trace(text, record);
  };
  EXPECT_EQ(kind_of(":1] AllocateRaw GPU_0_bfc 256"), TraceLine::kChatter);
  EXPECT_EQ(kind_of(":1] AllocateRaw GPU_0_bfc 256 alignment=64"), TraceLine::kChatter);
  EXPECT_EQ(kind_of(":1] AllocateRaw GPU_0_bfc 256\u00A00x7f00"), TraceLine::kNone);
  EXPECT_EQ(kind_of(":1] AllocateRaw GPU_0_bfc 256 \u00A00x7f00"), TraceLine::kNone);
  EXPECT_EQ(kind_of(":1] DeallocateRaw GPU_0_bfc\u00A0256"), TraceLine::kNone);
}

TEST(LoggedThreads, GiveWhatEachLineAloneWould) {
  LoggedThreads threads;
  for (const auto& [prefix, id] :
       std::vector<std::pair<std::string_view, uint32_t>>{{"12:00:00: I    5706 a.cc:3] ", 5706},
                                                          {"12:00:01: I    5706 a.cc:3] ", 5706},
                                                          {"12:00:01: I    5706 b/", 5706},
                                                          {"12:00:01: I 4194304 a.cc:3] ", 4194304},
                                                          {"12:00:01: I tsl/allocator.cc:3] ", 0},
                                                          {"12:00:01: I      17 a.cc:3] ", 17},
                                                          {"I 9 a.cc:3] ", 9},
                                                          {"", 0}}) {
    EXPECT_EQ(threads.id_in(prefix), id) << prefix;
    EXPECT_EQ(logged_thread(prefix), id) << prefix;
  }
}

TEST(AbslLines, TheDatedPrefixHasATime) {
  LoggedClock clock;
  const int64_t first = clock.time_in("I0228 23:59:59.000001 7 ");
  EXPECT_EQ(clock.time_in("I0228 23:59:59.000003 7 ") - first, 2);
  EXPECT_EQ(clock.time_in("I0229 00:00:01.000001 7 ") - first, 2 * kMicrosPerSecond);
}

TEST(AbslLines, AStepThatTheLoggerCutIsNoDamage) {
  const ReadOptions options;
  const auto records_in = [&](size_t length) {
    TextBatch batch;
    LineScanner(options, batch)
        .scan("__LOG_MEMORY__ MemoryLogStep { step_id: 7 handle: \"" + std::string(length, 'a') + "\n");
    return batch.records.size() == 1 && batch.records[0].step_id == 7 && batch.asides.empty();
  };
  EXPECT_TRUE(records_in(14'900));
  EXPECT_FALSE(records_in(100));
}

TEST(ScanningByColumn, ADamagedThreadIdCostsOnlyItsOwnLine) {
  const ReadOptions options;
  TextBatch batch;
  LineScanner(options, batch)
      .scan(
          "I    12?4 bfc_allocator.cc:701] DeallocateRaw a 8\n"
          "I    1234 bfc_allocator.cc:701] DeallocateRaw a 8\n");
  ASSERT_EQ(batch.records.size(), 2);
  EXPECT_EQ(batch.records[1].thread, 1234);
}

TEST(ScanningByColumn, TellsThreadsAndTimesApart) {
  const ReadOptions options{.timestamps = true};
  TextBatch batch;
  std::string text;
  for (int i = 0; i < 300; ++i) {
    text += fmt::format("1970-01-01 00:00:{:02}.{:06}: I {:7} bfc_allocator.cc:701] DeallocateRaw a 8\n", 1 + i / 100,
                        i, 1 + i % 150 * 1001);
  }
  LineScanner(options, batch).scan(text);
  ASSERT_EQ(batch.records.size(), 300);
  for (size_t i = 0; i < 300; ++i) {
    EXPECT_EQ(batch.records[i].thread, 1 + i % 150 * 1001);
    EXPECT_EQ(batch.records[i].time_micros, (1 + i / 100) * 1'000'000 + i);
  }
}

TEST(WireDecoder, AgreesWithTheGeneratedCode) {
  RandomMessages messages;
  Arena arena;
  for (int i = 0; i < 5000; ++i) {
    pb::Record expected = messages.next();
    if (i % 2 == 0) expected.set_time_micros(static_cast<int64_t>(messages.number() | 1));
    const std::string bytes = expected.SerializeAsString();
    Record record;
    ASSERT_EQ(decode_envelope(bytes, record, arena), Decoded::kRecord);
    ASSERT_EQ(serialized(record), bytes) << expected.DebugString();
  }
}

TEST(WireEncoder, WritesItsOwnKindsAsTheGeneratedCodeDoes) {
  for (const char* text :
       {"thread: 7 time_micros: 9 op_end {}", "thread: 7 op_begin { site: 3 }", "step_boundary {}",
        "step_boundary { number: 0 }", R"(time_micros: -1 trace { action: PEAK allocator_name: "a" })",
        R"(kernel_begin { step_id: -2 kernel_name: "k" inputs: "a, b:1" })"}) {
    pb::Record expected;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &expected));
    const std::string bytes = expected.SerializeAsString();
    Arena arena;
    Record record;
    ASSERT_EQ(decode_envelope(bytes, record, arena), Decoded::kRecord);
    EXPECT_EQ(serialized(record), bytes) << text;
  }
}

TEST(WireEncoder, MendsANameThatIsNotUtf8) {
  pb::Record message;
  ASSERT_TRUE(message.ParseFromString(serialized({.kind = RecordKind::kStep, .name = "a\xFF"})));
  EXPECT_EQ(message.step().handle(), "a\uFFFD");
}

TEST(WireDecoder, AgreesOnDamagedMessagesThatBothAccept) {
  RandomMessages messages;
  Arena arena;
  int compared = 0;
  for (int i = 0; i < 5000; ++i) {
    std::string bytes = messages.next().SerializeAsString();
    bytes[messages.number() % bytes.size()] = static_cast<char>(messages.number() % 128);
    pb::Record expected;
    Record record;
    if (decode_envelope(bytes, record, arena) != Decoded::kRecord || !expected.ParseFromString(bytes)) continue;
    if (!expected.has_tensor_output() && !expected.has_raw_allocation()) continue;
    const auto& buffer = expected.tensor_output().tensor().allocation_description();
    ASSERT_EQ(record.allocation_id,
              expected.has_tensor_output() ? buffer.allocation_id() : expected.raw_allocation().allocation_id());
    ASSERT_EQ(record.requested_bytes,
              expected.has_tensor_output() ? buffer.requested_bytes() : expected.raw_allocation().num_bytes());
    ++compared;
  }
  EXPECT_GT(compared, 100);
}

TEST(WireDecoder, TakesFieldsInAnyOrderAndSkipsUnknownOnes) {
  // A free: its allocator, then field 9, then its id.
  const std::string_view bytes = "\x4a\x09\x12\x03gpu\x48\x01\x08\x2a";
  Arena arena;
  Record record;
  ASSERT_EQ(decode_envelope(bytes, record, arena), Decoded::kRecord);
  EXPECT_EQ(record.allocator, "gpu");
  EXPECT_EQ(record.allocation_id, 42);
}

TEST(WireDecoder, MergesAMessageThatIsSentInTwoParts) {
  RandomMessages messages;
  Arena arena;
  int compared = 0;
  for (int i = 0; i < 6000; ++i) {
    pb::Record merged = messages.next();
    const pb::Record second = messages.next();
    if (merged.kind_case() != second.kind_case()) continue;
    const std::string bytes = merged.SerializeAsString() + second.SerializeAsString();
    merged.MergeFrom(second);
    Record record;
    ASSERT_EQ(decode_envelope(bytes, record, arena), Decoded::kRecord);
    ASSERT_EQ(serialized(record), merged.SerializeAsString()) << merged.DebugString();
    ++compared;
  }
  EXPECT_GT(compared, 500);
}

TEST(WireDecoder, TellsBareMessagesApartByShape) {
  RandomMessages messages;
  Arena arena;
  for (int i = 0; i < 3000; ++i) {
    const pb::Record expected = messages.next();
    const std::string bytes = content_of(expected).SerializeAsString();
    Record record;
    const bool twins = expected.has_step() || expected.has_tensor_deallocation();
    ASSERT_EQ(decode_bare(bytes, record, arena), twins ? Decoded::kStepOrFree : Decoded::kRecord);
    ASSERT_TRUE(twins || serialized(record) == expected.SerializeAsString()) << expected.DebugString();
  }
}

TEST(TextRecord, AgreesWithTextFormatAndKnowsWhenItIsCut) {
  RandomMessages messages;
  google::protobuf::TextFormat::Printer printer;
  printer.SetSingleLineMode(true);
  Arena arena;
  for (int i = 0; i < 3000; ++i) {
    const pb::Record expected = messages.next();
    std::string fields;
    ASSERT_TRUE(printer.PrintToString(content_of(expected), &fields));
    const std::string line = std::string(content_of(expected).GetDescriptor()->name()) + " { " +
                             (i % 2 == 0 ? "goo.gle/debugstr   " : "") + fields + "}";
    std::string_view text = line;
    Record record;
    ASSERT_EQ(parse_text_record(text, record, arena), TextRecord::kParsed) << line;
    ASSERT_EQ(serialized(record), expected.SerializeAsString()) << line;
    for (size_t size = 0; i < 200 && size < line.size(); ++size) {
      text = std::string_view(line).substr(0, size);
      ASSERT_EQ(parse_text_record(text, record, arena), TextRecord::kUnfinished) << line.substr(0, size);
    }
  }
}

TEST(TextRecord, SkipsUnknownFieldsAndRefusesOverflow) {
  Arena arena;
  Record record;
  std::string_view text = R"(MemoryLogStep { later { a: "}" b: 1.5 } handle: "h" step_id:7} tail)";
  ASSERT_EQ(parse_text_record(text, record, arena), TextRecord::kParsed);
  EXPECT_EQ(record.step_id, 7);
  EXPECT_EQ(text, "tail");
  text = "MemoryLogStep { step_id: 9223372036854775808 }";
  EXPECT_EQ(parse_text_record(text, record, arena), TextRecord::kMalformed);
}

}  // namespace
}  // namespace mlog

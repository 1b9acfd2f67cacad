#include "formats/stream/record_writer.h"

#include <fmt/chrono.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/text_format.h>
#include <google/protobuf/util/json_util.h>

#include <array>

#include "base/error.h"
#include "base/text.h"
#include "formats/stream/messages.h"
#include "tf/logging.h"
#include "formats/stream/to_message.h"

namespace mlog {
namespace {

namespace pb = ::memlog;
namespace protobuf = google::protobuf;

protobuf::ArenaOptions starting_in(std::vector<char>& block) {
  protobuf::ArenaOptions options;
  options.initial_block = block.data();
  options.initial_block_size = block.size();
  return options;
}

class RecordWriter final : public RecordSink {
 public:
  RecordWriter(StreamFormat format, Output& output) : format_(format), output_(output) {
    printer_.SetSingleLineMode(true);
    json_options_.preserve_proto_field_names = true;
  }

  void on_records(std::span<const Record> records) override {
    for (const Record& record : records) write(record, family_of(record.kind) == RecordFamily::kMemory);
  }

  void on_notice(Notice notice) override {
    // Only the binary format can carry what has no name here.
    if (std::holds_alternative<UnknownRecord>(notice) && format_ != StreamFormat::kDelimited) {
      notice = Defect{DefectKind::kUnknownRecords, 1, "a record of an unknown kind dropped in conversion"};
    }
    write(notice, false);
  }

 private:
  template <typename Content>
  void write(const Content& content, bool is_tensorflows) {
    auto* message = static_cast<pb::Record*>(pb::Record::default_instance().New(&arena_));
    fill_message(content, *message);
    text_.clear();
    switch (format_) {
      case StreamFormat::kDelimited:
        write_delimited(*message);
        break;
      case StreamFormat::kText:
        write_text(*message, is_tensorflows);
        break;
      case StreamFormat::kJsonLines:
        write_json(*message);
        break;
    }
    arena_.Reset();
  }

  void write_delimited(const pb::Record& message) {
    static_cast<void>(message.AppendToString(&text_));
    std::array<uint8_t, 10> length{};
    const uint8_t* end = protobuf::io::CodedOutputStream::WriteVarint64ToArray(text_.size(), length.data());
    output_ << std::string_view(reinterpret_cast<const char*>(length.data()), static_cast<size_t>(end - length.data()))
            << text_;
  }

  // TensorFlow's own records come out as it writes them, so that other tools read them too.
  void write_text(pb::Record& message, bool is_tensorflows) {
    constexpr int64_t kYear10000 = 253'402'300'800;
    if (const int64_t time = message.time_micros(); time > 0 && time / kMicrosPerSecond < kYear10000) {
      output_ << fmt::format("{:%Y-%m-%d %H:%M:%S}.{:06}: ",
                             fmt::gmtime(static_cast<std::time_t>(time / kMicrosPerSecond)), time % kMicrosPerSecond);
      message.clear_time_micros();
    }
    output_ << "I ";
    if (is_tensorflows && message.thread() != 0) output_ << fmt::format("{:7} ", message.thread());
    output_ << "tensorflow/core/framework/log_memory.cc:34] ";
    if (!is_tensorflows) {
      static_cast<void>(printer_.PrintToString(message, &text_));
      output_ << kOwnRecordMarker << trim(text_) << "\n";
      return;
    }
    const protobuf::FieldDescriptor* field = pb::Record::descriptor()->FindFieldByNumber(message.kind_case());
    static_cast<void>(printer_.PrintToString(pb::Record::GetReflection()->GetMessage(message, field), &text_));
    output_ << kRecordMarker << field->message_type()->name() << " { " << text_ << "}\n";
  }

  void write_json(const pb::Record& message) {
    if (!protobuf::util::MessageToJsonString(message, &text_, json_options_).ok()) {
      throw Error("a record cannot be written as JSON. Use --to delimited.");
    }
    output_ << text_ << "\n";
  }

  StreamFormat format_;
  Output& output_;
  std::vector<char> first_block_ = std::vector<char>(16 * kKiB);
  protobuf::Arena arena_{starting_in(first_block_)};
  protobuf::TextFormat::Printer printer_;
  protobuf::util::JsonPrintOptions json_options_;
  std::string text_;
};

}  // namespace

std::unique_ptr<RecordSink> make_record_writer(StreamFormat format, Output& output) {
  return std::make_unique<RecordWriter>(format, output);
}

}  // namespace mlog

#include "formats/stream/record_writer.h"

#include <fmt/format.h>

#include <ctime>
#include <memory>
#include <protozero/varint.hpp>
#include <span>
#include <string>
#include <utility>
#include <variant>

#include "formats/messages/messages.h"
#include "formats/stream/wire_format.h"
#include "tf/logging.h"

namespace mlog {
namespace {

// Everything is first a serialized memlog.Record, from which libprotobuf prints the two forms of text.
class RecordWriter final : public RecordSink {
 public:
  RecordWriter(StreamFormat format, Output& output) : format_(format), output_(output) {}

  void on_records(std::span<const Record> records) override {
    for (Record record : records) {
      if (format_ == StreamFormat::kText) move_time_to_prefix(record);
      bytes_.clear();
      encode_envelope(record, bytes_);
      if (format_ == StreamFormat::kText && family_of(record.kind) == RecordFamily::kMemory) {
        write_as_tensorflow_does(record.thread);
      } else {
        write();
      }
    }
  }

  void on_notice(Notice notice) override {
    // Only the binary format can carry what has no name here.
    if (std::holds_alternative<UnknownRecord>(notice) && format_ != StreamFormat::kDelimited) {
      bytes_ =
          serialize_notice(Defect{DefectKind::kUnknownRecords, 1, "a record of an unknown kind dropped in conversion"});
    } else {
      bytes_ = serialize_notice(notice);
    }
    write();
  }

 private:
  static constexpr std::string_view kLoggedSource = "tensorflow/core/framework/log_memory.cc:34] ";

  void move_time_to_prefix(Record& record) {
    constexpr int64_t kYear10000 = 253'402'300'800;
    const std::time_t seconds = record.time_micros / kMicrosPerSecond;
    if (record.time_micros <= 0 || seconds >= kYear10000) return;
    if (std::exchange(last_second_, seconds) != seconds) {
      std::tm time{};
      ::gmtime_r(&seconds, &time);
      last_second_text_ = fmt::format("{}-{:02}-{:02} {:02}:{:02}:{:02}", 1900 + time.tm_year, 1 + time.tm_mon,
                                      time.tm_mday, time.tm_hour, time.tm_min, time.tm_sec);
    }
    output_ << last_second_text_ << fmt::format(".{:06}: ", record.time_micros % kMicrosPerSecond);
    record.time_micros = 0;
  }

  // So that other tools read these records too.
  void write_as_tensorflow_does(uint32_t thread) {
    output_ << "I ";
    if (thread != 0) output_ << fmt::format("{:7} ", thread);
    output_ << kLoggedSource << kRecordMarker << content_to_text_format(bytes_) << "\n";
  }

  void write() {
    switch (format_) {
      case StreamFormat::kDelimited: {
        std::string length;
        protozero::add_varint_to_buffer(&length, bytes_.size());
        output_ << length << bytes_;
        break;
      }
      case StreamFormat::kText:
        output_ << "I " << kLoggedSource << kOwnRecordMarker << record_to_text_format(bytes_) << "\n";
        break;
      case StreamFormat::kJsonLines:
        output_ << record_to_json(bytes_) << "\n";
        break;
    }
  }

  StreamFormat format_;
  Output& output_;
  std::string bytes_;
  std::time_t last_second_ = -1;  // Thousands of records share one.
  std::string last_second_text_;
};

}  // namespace

std::unique_ptr<RecordSink> make_record_writer(StreamFormat format, Output& output) {
  return std::make_unique<RecordWriter>(format, output);
}

}  // namespace mlog

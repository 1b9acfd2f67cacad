// Turns the rare messages into notices, through libprotobuf's generated code.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "read/record_sink.h"

namespace mlog {

// In a text log, this precedes a memlog.Record in text format, for the kinds that TensorFlow has no line for.
constexpr std::string_view kOwnRecordMarker = "__MEMLOG_RECORD__ ";

// Hands `sink` the notice in a serialized memlog.Record. Returns false if the bytes are malformed.
bool deliver_notice(std::string_view record, RecordSink& sink);
// The same for a serialized MemoryDump.
bool deliver_memory_dump(std::string_view dump, RecordSink& sink);
// Hands over a failure, without any sizes that cannot be true.
void deliver_failure(Failure failure, RecordSink& sink);

// The serialized form of a memlog.Record written in text format, or in JSON.
std::optional<std::string> record_from_text_format(std::string_view text);
std::optional<std::string> record_from_json(std::string_view json);

// Keeps libprotobuf from printing its own complaints about bad input. Call it before any thread starts.
void silence_protobuf();

}  // namespace mlog

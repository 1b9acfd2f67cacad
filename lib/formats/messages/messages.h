// What goes through libprotobuf's generated code: the rare messages of a stream, and any memlog.Record in text format
// or JSON. Messages pass in and out as bytes, so that the readers need none of protobuf's headers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "model/notice.h"

namespace mlog {

// In a text log, this precedes a memlog.Record in text format, for the kinds that TensorFlow has no line for.
constexpr std::string_view kOwnRecordMarker = "__MEMLOG_RECORD__ ";

// Whether memlog.Record has a kind with this field number.
bool is_kind_in_schema(uint32_t field);

// Hands `sink` the notice in a serialized memlog.Record. Returns false if the bytes are malformed.
bool deliver_notice(std::string_view record, RecordSink& sink);
std::string serialize_notice(const Notice& notice);

// Whether a line begins as a memlog.Record in JSON does, with the fields' own names or with protobuf's camel case.
bool is_json_record(std::string_view line);

// The serialized form of a memlog.Record written in text format, or in JSON.
std::optional<std::string> record_from_text_format(std::string_view text);
std::optional<std::string> record_from_json(std::string_view json);

// The other way, each on one line.
std::string record_to_text_format(std::string_view record);
std::string record_to_json(std::string_view record);
// Only the message inside the record, after the name of its type: "MemoryLogStep { step_id: 1 }".
std::string content_to_text_format(std::string_view record);

// Two of TensorFlow's messages that are not records, told by their fields. A file may begin with the second alone, or
// after its length.
std::optional<Chunk> decode_memory_chunk(std::string_view message);
bool begins_with_allocation_description(std::string_view head);

// Keeps libprotobuf from printing its own complaints about bad input. Call it before any thread starts.
void silence_protobuf();

}  // namespace mlog

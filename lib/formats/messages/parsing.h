// libprotobuf's parsers, behind a count of what they would have to allocate.
#pragma once

#include <string_view>

namespace google::protobuf {
class Message;
}

namespace mlog {

// Returns false if the bytes are malformed. Throws LimitError, which names it as `what`, if they have too many parts.
bool parse_within_limit(std::string_view bytes, std::string_view what, google::protobuf::Message& message);

// The same for a memlog.Record in protobuf's text format, and as JSON.
bool parse_record_text(std::string_view text, google::protobuf::Message& record);
bool parse_record_json(std::string_view json, google::protobuf::Message& record);

}  // namespace mlog

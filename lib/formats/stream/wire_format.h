// The frequent records, straight from and to protobuf's bytes, with no message object between. The .proto files define
// the format; the tests hold this code to what protoc generates from them. What is rare is left to messages/.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "formats/pipeline.h"
#include "model/record.h"

namespace mlog {

// The lower field numbers are those of TensorFlow's messages, and never in a memlog.Record.
constexpr uint32_t kFirstKindField = 7;

enum class Decoded : uint8_t {
  kRecord,
  kStepOrFree,   // Bare only: filled in as a step, which has the same shape as a tensor's free.
  kChunk,        // Bare only: a MemChunk, which is left to the generated code.
  kNotice,       // A rare kind, left to the generated code.
  kUnknownKind,  // Well-formed, but nothing that this program knows.
  kMalformed,
};

// One memlog.Record.
Decoded decode_envelope(std::string_view bytes, Record& record, Arena& arena);
// One MemoryLog* message, whose type is told from its fields.
Decoded decode_bare(std::string_view bytes, Record& record, Arena& arena);

using WireDecoder = Decoded (*)(std::string_view bytes, Record& record, Arena& arena);

// Appends one memlog.Record.
void encode_envelope(const Record& record, std::string& bytes);

}  // namespace mlog

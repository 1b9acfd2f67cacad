#include "formats/stream/overview_record.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <memory>
#include <protozero/pbf_reader.hpp>
#include <protozero/varint.hpp>
#include <utility>

#include "formats/framing.h"
#include "formats/messages/parsing.h"
#include "memlog.pb.h"

namespace mlog {
namespace {

// Raise it when a replay of the same records comes to something else. Older overviews are then passed over.
constexpr uint32_t kRulesOfReplay = 1;

// Of the first `size` bytes of the file, and then of the stream.
uint64_t checksum_of(const Input& file, Bytes size, std::string_view stream) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  const std::unique_ptr<ByteSource> source = file.open();
  for (BlockBuffer block; size > 0; block.restart({})) {
    const std::string_view bytes = block.read_more(*source).substr(0, static_cast<size_t>(size));
    if (bytes.empty()) break;
    XXH3_64bits_update(&state, bytes.data(), bytes.size());
    size -= std::ssize(bytes);
  }
  XXH3_64bits_update(&state, stream.data(), stream.size());
  return XXH3_64bits_digest(&state);
}

// Where the last record begins, if that is an overview.
std::optional<Bytes> start_of_overview(const Input& file) {
  constexpr Bytes kSizeOfLastField = 1 + sizeof(uint64_t);
  constexpr auto kTag = static_cast<char>(
      protozero::tag_and_type(::memlog::Overview::kStartFieldNumber, protozero::pbf_wire_type::fixed64));
  const std::string last = file.last_bytes(kSizeOfLastField);
  if (std::ssize(last) != kSizeOfLastField || last[0] != kTag) return std::nullopt;
  protozero::pbf_reader field(last);
  field.next();
  const uint64_t start = field.get_fixed64();
  const auto size = static_cast<uint64_t>(file.size().value_or(0));
  if (start >= size || size - start > kMaxRecordBytes) return std::nullopt;
  return static_cast<Bytes>(start);
}

}  // namespace

std::optional<std::string> overview_record(const Input& file, std::string stream) {
  if (stream.size() > kMaxRecordBytes / 2) return std::nullopt;
  const Bytes size = file.size().value_or(0);
  ::memlog::Record record;
  ::memlog::Overview& overview = *record.mutable_overview();
  overview.set_rules(kRulesOfReplay);
  overview.set_checksum(checksum_of(file, size, stream));
  overview.set_stream(std::move(stream));
  overview.set_start(static_cast<uint64_t>(size));
  std::string bytes;
  protozero::add_varint_to_buffer(&bytes, record.ByteSizeLong());
  return bytes + record.SerializeAsString();
}

std::optional<std::string> find_overview(const Input& file) {
  const std::optional<Bytes> start = start_of_overview(file);
  if (!start) return std::nullopt;
  const std::string last = file.last_bytes(file.size().value_or(0) - *start);
  const FrameHeader frame = read_frame_header(last);
  ::memlog::Record record;
  if (!frame.fits_in(last.size()) || frame.size() != last.size() ||
      !parse_within_limit(std::string_view(last).substr(frame.header_size), "a record", record)) {
    return std::nullopt;
  }
  ::memlog::Overview& overview = *record.mutable_overview();
  if (overview.rules() != kRulesOfReplay || overview.checksum() != checksum_of(file, *start, overview.stream()))
    return std::nullopt;
  return std::move(*overview.mutable_stream());
}

}  // namespace mlog

#include "formats/readers.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "formats/failure/dump_reader.h"
#include "formats/notebook/notebook_reader.h"
#include "formats/profile/profile_reader.h"
#include "formats/stream/messages.h"
#include "formats/stream/stream_reader.h"
#include "formats/stream/stream_sniffing.h"
#include "formats/text/text_reader.h"
#include "tf/logging.h"

namespace mlog {
namespace {

constexpr std::array kReaders{
    Reader{.name = "delimited", .sniff = sniff_delimited, .read = read_delimited},
    Reader{.name = "bare", .sniff = sniff_bare, .read = read_bare},
    Reader{.name = "text", .sniff = sniff_text, .read = read_text, .has_lines = true},
    Reader{.name = "notebook", .sniff = sniff_notebook, .read = read_notebook, .has_lines = true},
    Reader{.name = "dump", .sniff = sniff_memory_dump, .read = read_memory_dump},
    Reader{.name = "xplane",
           .sniff = sniff_profile,
           .read = read_profile,
           .is_profile = true,
           .advice_if_empty = "The profiler sees only the BFC allocator (on a CPU, set TF_CPU_ALLOCATOR_USE_BFC=true), "
                              "and needs a host_tracer_level of 2 or more."},
};

}  // namespace

std::span<const Reader> all_readers() { return kReaders; }

const Reader& detect_reader(std::string_view head) {
  return *std::ranges::max_element(kReaders, {}, [&](const Reader& reader) { return reader.sniff(head); });
}

bool begins_as_log(std::string_view head) {
  if (!detect_reader(head).has_lines) return true;
  return contains(head, kRecordMarker) || contains(head, kBfcSourceFile) || is_json_record(head);
}

}  // namespace mlog

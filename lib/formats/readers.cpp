#include "formats/readers.h"

#include <algorithm>
#include <array>
#include <span>

#include "formats/messages/messages.h"
#include "tf/log_topics.h"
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
    Reader{.name = "pprof",
           .sniff = sniff_pprof,
           .read = read_pprof,
           .advice_if_empty = "No array was live when the profile was saved, or JAX was asked for another backend's."},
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

bool looks_like_text(std::string_view head) {
  // Binary data shows itself well within this.
  constexpr size_t kSample = 4096;
  return std::ranges::none_of(head.substr(0, kSample), [](char c) {
    return static_cast<uint8_t>(c) < ' ' && !is_one_of(c, "\a\b\t\n\f\r\x1b");
  });
}

bool looks_like_name(std::string_view text) { return !text.empty() && std::ranges::all_of(text, is_printable_ascii); }

}  // namespace mlog

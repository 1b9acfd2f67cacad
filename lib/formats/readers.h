// The table of input formats, and what their readers share. Detection, --input-format and its help all come from the
// table, so a new format is a folder with two functions, and a row.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/text.h"
#include "formats/read_log.h"

namespace mlog {

// How much the first bytes of a file are like a format, least first. All the binary formats can begin with 0x0A, as a
// blank line does, so each reader checks its own by structure.
enum class Likeness : uint8_t {
  kNo,
  kLastResort,  // Anything can be searched for lines.
  kPossible,    // It begins as the format would, but too little of it shows to be sure.
  kLikely,      // It parses, in a format that much else would parse in too.
  kCertain,
};

constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";

bool looks_like_text(std::string_view head);
bool looks_like_name(std::string_view text);

struct Reader {
  std::string_view name;  // For --input-format.
  Likeness (*sniff)(std::string_view head);
  // Throws FormatError for input that it cannot use at all.
  void (*read)(ByteSource& source, const ReadOptions& options, RecordSink& sink);
  bool has_lines = false;  // --lines and --step-marker apply.
  bool is_profile = false;
  std::string_view advice_if_empty{};  // In place of the advice on switching the records on.
};

std::span<const Reader> all_readers();

// The reader that the first bytes are most like. Of equals, the earlier row.
const Reader& detect_reader(std::string_view head);

// Whether a file that begins with these bytes is plainly a log of some kind.
bool begins_as_log(std::string_view head);

// Counts one kind of defect, and remembers where it first occurred.
struct Tally {
  int64_t count = 0;
  int64_t first = 0;

  void add(int64_t position) {
    if (count == 0) first = position;
    ++count;
  }

  // Reports "3 damaged records skipped, the first at line 12".
  void report(RecordSink& sink, DefectKind kind, std::string_view noun, std::string_view fate,
              std::string_view unit) const {
    if (count == 0) return;
    std::string place = fmt::format("at {} {}", unit, first);
    if (count > 1) place.insert(0, "the first ");
    sink.on_notice(Defect{kind, count, fmt::format("{} {}, {}", count_of(count, noun), fate, place)});
  }
};

// stream/: memlog.Record messages, and TensorFlow's own with no envelope, each after its length.
Likeness sniff_delimited(std::string_view head);
void read_delimited(ByteSource& source, const ReadOptions& options, RecordSink& sink);
Likeness sniff_bare(std::string_view head);
void read_bare(ByteSource& source, const ReadOptions& options, RecordSink& sink);

// text/: TensorFlow's stderr.
Likeness sniff_text(std::string_view head);
void read_text(ByteSource& source, const ReadOptions& options, RecordSink& sink);

// json/: a Jupyter notebook.
Likeness sniff_notebook(std::string_view head);
void read_notebook(ByteSource& source, const ReadOptions& options, RecordSink& sink);

// dump/: what TF_BFC_MEMORY_DUMP writes.
Likeness sniff_memory_dump(std::string_view head);
void read_memory_dump(ByteSource& source, const ReadOptions& options, RecordSink& sink);

// profile/: the profiler's *.xplane.pb.
Likeness sniff_profile(std::string_view head);
void read_profile(ByteSource& source, const ReadOptions& options, RecordSink& sink);

// pprof/: what JAX's save_device_memory_profile writes.
Likeness sniff_pprof(std::string_view head);
void read_pprof(ByteSource& source, const ReadOptions& options, RecordSink& sink);

}  // namespace mlog

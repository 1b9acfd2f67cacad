// The table of input formats. Detection, --input-format and its help all come from it.
#pragma once

#include <span>
#include <string_view>

#include "formats/read_options.h"
#include "formats/sniffing.h"
#include "io/input.h"
#include "model/notice.h"

namespace mlog {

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

}  // namespace mlog

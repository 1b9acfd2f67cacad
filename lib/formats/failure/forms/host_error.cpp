// An allocation on the host has failed: in NumPy, in Python itself, or in C++.
#include "formats/failure/mere_talk.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

class HostErrorParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern of_numpy = message_pattern(
        R"((?:MemoryError: )?Unable to allocate (?:([\d.]+ (?:[KMGTPE]iB|bytes)) for an )?array with shape )"
        R"(\(([\d,\s]*)\) and data type (\w+))");
    // Not a line of code in a traceback, which only names the exception.
    static const Pattern of_python(R"((?m)(?:^|[\]>|:]\s*|(?:\dZ?|\s-)\s+)MemoryError(?::.*|\s*)$|std::bad_alloc)");
    if (const auto fields = line.take<3>(of_numpy)) {
      const auto [size, dimensions, dtype] = *fields;
      RaisedError& error = errors().begin(ErrorKind::kHostAllocation, line);
      error.op = "NumPy";
      error.request = printed_size(size);
      error.shape = printed_dimensions(dimensions);
      error.dtype = dtype_from_python_name(dtype);
      return true;
    }
    if (is_only_talk_of_memory(line.whole(), of_python) || !line.take_match(of_python)) return false;
    errors().begin(ErrorKind::kHostAllocation, line).quote = quotation(line.whole());
    return true;
  }
};

}  // namespace

const TextForm kHostErrorForm{R"(MemoryError|Unable to allocate|std::bad_alloc)", make_form_parser<HostErrorParser>};

}  // namespace mlog

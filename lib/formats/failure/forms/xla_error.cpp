// The one-line errors that XLA raises, which have little but a size.
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

class XlaErrorParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern on_device = message_pattern(
        R"(Out of memory while trying to allocate (\d+ bytes|[\d.]+(?:[KMGTPE]i)?B)(?: with allocator (\w+))?)");
    static const Pattern by_ordinal = message_pattern(R"(Failed to allocate request for \S+ \((\d+)B\))");
    static const Pattern on_host = message_pattern(R"(Out of memory allocating (\d+ bytes))");
    ErrorKind kind = ErrorKind::kXla;
    auto fields = line.take<2>(on_device);
    if (!fields) fields = line.take<2>(by_ordinal);
    if (!fields) {
      fields = line.take<2>(on_host);
      kind = ErrorKind::kHostAllocation;
    }
    if (!fields) return false;
    RaisedError& error = errors().begin(kind, line);
    error.request = printed_size((*fields)[0]);
    error.allocator = (*fields)[1];
    return true;
  }
};

}  // namespace

const TextForm kXlaErrorForm{"Out of memory while|Out of memory allocating|Failed to allocate request",
                             make_form_parser<XlaErrorParser>};

}  // namespace mlog

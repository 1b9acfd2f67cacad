// The status "resource exhausted" is also given for a full disk. The words that say so may come a traceback later.
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

class OtherResourceParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern status(R"((?i)resource.?exhausted)");
    static const Pattern memory(R"((?i)memory|\bOOM)");
    const RaisedError* error = errors().pending(line);
    if (error == nullptr || error->kind != ErrorKind::kUnknownWords) return false;
    if (status.found_in(error->quote) && !memory.found_in(error->quote)) errors().withdraw();
    return false;
  }
};

}  // namespace

const TextForm kOtherResourceForm{R"(No\sspace\sleft\son|Disk\squota\sexceeded|Too\smany\sopen\sfiles)",
                                  make_form_parser<OtherResourceParser>};

}  // namespace mlog

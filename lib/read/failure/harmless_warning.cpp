// The BFC allocator ran short, and says that its caller can do without.
#include "base/text.h"
#include "read/failure/bfc_lines.h"
#include "read/failure/text_form.h"

namespace mlog {
namespace {

class HarmlessWarningParser final : public FormParser {
 public:
  explicit HarmlessWarningParser(FormOutput& output) : output_(output) {}

  bool take(const LogLine& line) override {
    if (!contains(line.text, "The caller indicates") && !contains(line.text, "not a failure")) return false;
    const std::optional<DumpHeader> header = parse_dump_header(line.text);
    if (!header) return false;
    output_.sink().on_notice(HarmlessWarning{std::string(header->allocator)});
    return true;
  }

 private:
  FormOutput& output_;
};

}  // namespace

const TextForm kHarmlessWarningForm{"an out of memory", make_form_parser<HarmlessWarningParser>};

}  // namespace mlog

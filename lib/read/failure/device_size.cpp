// The line in which TensorFlow says, as it starts, how much of a GPU it may take.
#include <fmt/format.h>

#include "base/pattern.h"
#include "base/text.h"
#include "read/failure/text_form.h"

namespace mlog {
namespace {

class DeviceSizeParser final : public FormParser {
 public:
  explicit DeviceSizeParser(FormOutput& output) : output_(output) {}

  bool take(const LogLine& line) override {
    static const Pattern message(R"(Created (?:TensorFlow )?device \(?\S*/device:GPU:(\d+) with (\d+) MB memory)");
    const auto fields = message.groups<2>(line.text);
    if (!fields) return false;
    const Bytes bytes = parse_integer<uint32_t>((*fields)[1]).value_or(0) * kMiB;
    output_.sink().on_notice(AllocatorLimit{fmt::format("GPU_{}_bfc", (*fields)[0]), bytes});
    return true;
  }

 private:
  FormOutput& output_;
};

}  // namespace

const TextForm kDeviceSizeForm{" MB memory", make_form_parser<DeviceSizeParser>};

}  // namespace mlog

// The line in which TensorFlow or JAX says, as it starts, how much of a GPU it may take.
#include <fmt/format.h>

#include "base/text.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

class DeviceSizeParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern of_tensorflow =
        message_pattern(R"(Created (?:TensorFlow )?device \(?\S*/device:GPU:(\d+) with (\d+) MB memory)");
    static const Pattern of_jax = message_pattern(
        R"(XLA backend (?:allocating|will use up to) (?:\S+ \()?(\d+) bytes\)? on device (\d+) for BFCAllocator)");
    if (const auto fields = line.take<2>(of_tensorflow)) {
      tell((*fields)[0], parse_integer<uint32_t>((*fields)[1]).value_or(0) * kMiB);
      return true;
    }
    const auto fields = line.take<2>(of_jax);
    if (fields) tell((*fields)[1], printed_number((*fields)[0]));
    return fields.has_value();
  }

 private:
  void tell(std::string_view device, Bytes bytes) {
    sink().on_notice(AllocatorLimit{fmt::format("GPU_{}_bfc", device), bytes});
  }
};

}  // namespace

const TextForm kDeviceSizeForm{.landmarks = "Created device|Created TensorFlow|XLA backend",
                               .make_parser = make_form_parser<DeviceSizeParser>,
                               .drafts_errors = false};

}  // namespace mlog

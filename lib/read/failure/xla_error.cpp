// The error that XLA raises, which has only a size.
#include "base/pattern.h"
#include "read/failure/printed_numbers.h"
#include "read/failure/text_form.h"

namespace mlog {
namespace {

class XlaErrorParser final : public FormParser {
 public:
  explicit XlaErrorParser(FormOutput& output) : output_(output) {}

  bool take(const LogLine& line) override {
    static const Pattern message(R"(Out of memory while trying to allocate (\d+) bytes)");
    const auto fields = message.groups<1>(line.text);
    if (!fields) return false;
    const Bytes bytes = printed_number((*fields)[0]);
    if (!is_valid_size(bytes)) return false;
    FailedTensor error;
    error.line = line.number;
    error.bytes = bytes;
    output_.deliver_error(std::move(error));
    return true;
  }

 private:
  FormOutput& output_;
};

}  // namespace

const TextForm kXlaErrorForm{"Out of memory", make_form_parser<XlaErrorParser>};

}  // namespace mlog

// The error that a TensorFlow kernel raises: "OOM when allocating tensor with shape[64,512] and type float".
#include "base/pattern.h"
#include "base/text.h"
#include "read/failure/printed_numbers.h"
#include "read/failure/text_form.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

class KernelErrorParser final : public FormParser {
 public:
  explicit KernelErrorParser(FormOutput& output) : output_(output) {}

  bool take(const LogLine& line) override {
    static const Pattern message(R"(OOM when allocating tensor (?:with|of) shape\s?\[([\d,]*)\])"
                                 R"((?: and type (\w+))?(?: on \S+ by allocator (\w+))?)");
    const auto fields = message.groups<3>(line.text);
    if (!fields) return false;
    auto [dimensions, dtype, allocator] = *fields;
    FailedTensor error;
    error.line = line.number;
    error.shape.emplace();
    while (!dimensions.empty()) error.shape->push_back(printed_number(take_until(dimensions, ',')));
    error.dtype = dtype_from_error_name(dtype);
    error.allocator = allocator;
    output_.deliver_error(std::move(error));
    return true;
  }

 private:
  FormOutput& output_;
};

}  // namespace

const TextForm kKernelErrorForm{"OOM when", make_form_parser<KernelErrorParser>};

}  // namespace mlog

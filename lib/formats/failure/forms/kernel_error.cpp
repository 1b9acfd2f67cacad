// The errors that TensorFlow's kernels raise, such as "OOM when allocating tensor with shape[64,512] and type float".
#include "base/text.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"
#include "tf/allocators.h"
#include "tf/dtype.h"

namespace mlog {
namespace {

class KernelErrorParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override { return take_tensor(line) || take_copy(line) || take_other_wording(line); }

 private:
  bool take_tensor(PastedLines& line) {
    static const Pattern message =
        message_pattern(R"((?i)OOM when allocating (?:temporary )?tensor(?: (?:with|of) shape\s*\[([\d,\s]*)\])?)"
                        R"((?: and type (\w+))?(?: on \S+ by allocator (\w+))?)");
    const auto fields = line.take<3>(message);
    if (!fields) return false;
    const auto [dimensions, dtype, allocator] = *fields;
    RaisedError& error = begin(ErrorKind::kKernel, line);
    // A scalar has brackets with nothing between them.
    if (dimensions.data() != nullptr) error.shape = printed_dimensions(dimensions);
    error.dtype = dtype_from_error_name(dtype);
    error.allocator = allocator;
    return true;
  }

  bool take_copy(PastedLines& line) {
    static const Pattern message =
        message_pattern(R"((?:Failed copying input tensor from \S+ to (\S+) in order to run (\w+): )?)"
                        R"(Dst tensor is not initialized|unable to allocate output tensor)");
    const auto fields = line.take<2>(message);
    if (!fields) return false;
    const auto [device, op] = *fields;
    RaisedError& error = begin(is_cpu_device(device) ? ErrorKind::kHostAllocation : ErrorKind::kCopy, line);
    error.op = op;
    return true;
  }

  bool take_other_wording(PastedLines& line) {
    static const Pattern sized = message_pattern(R"(Ran out of GPU memory when allocating (\d+) bytes)");
    // Any program may say this. Only with TensorFlow's status before it, or its op after, is it a kernel's.
    static const Pattern bare = message_pattern("failed to allocate memory");
    static const Pattern of_a_kernel(
        R"((?i)resource.?exhausted|\[Op:|function_node|^\W*failed to allocate memory\s*$)");
    if (const auto size = line.take<1>(sized)) {
      const Bytes bytes = printed_number((*size)[0]);
      RaisedError& error = begin(ErrorKind::kKernel, line);
      // Some kernels print 0 for a size that they never had.
      if (bytes != 0) error.request = Figure{bytes};
      return true;
    }
    if (!of_a_kernel.found_in(line.whole()) || !line.take_match(bare)) return false;
    begin(ErrorKind::kKernel, line);
    return true;
  }

  RaisedError& begin(ErrorKind kind, const PastedLines& line) {
    RaisedError& error = errors().begin(kind, line);
    error.framework = Framework::kTensorFlow;
    return error;
  }
};

}  // namespace

const TextForm kKernelErrorForm{
    "OOM when allocating|oom when allocating|Failed copying input|Dst tensor is|unable to allocate output"
    "|Ran out of GPU|failed to allocate memory",
    make_form_parser<KernelErrorParser>};

}  // namespace mlog

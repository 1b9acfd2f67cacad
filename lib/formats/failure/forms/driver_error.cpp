// The driver, or one of its libraries, has no memory for something outside the allocator's pool.
#include "formats/failure/mere_talk.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

class DriverErrorParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern message = message_pattern(
        R"(CUDA_ERROR_OUT_OF_MEMORY|HIP_ERROR_OutOfMemory|hipErrorOutOfMemory|cudaErrorMemoryAllocation)"
        R"(|CU[A-Z]+_(?:STATUS_)?ALLOC_FAILED|initialization on GPU:\d+ failed\. Status: out of memory)");
    if (!line.is_untouched() || is_only_talk_of_memory(line.whole(), message)) return false;
    if (!line.take_match(message)) return false;
    errors().begin(ErrorKind::kDriver, line).quote = quotation(line.whole());
    return true;
  }
};

}  // namespace

const TextForm kDriverErrorForm{
    R"(CUDA_ERROR_OUT_OF_MEMORY|HIP_ERROR_OutOfMemory|hipErrorOutOfMemory|cudaErrorMemoryAllocation|_ALLOC_FAILED)"
    R"(|initialization on GPU:)",
    make_form_parser<DriverErrorParser>};

}  // namespace mlog

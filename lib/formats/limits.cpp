#include "formats/limits.h"

#include "base/error.h"
#include "base/text.h"

namespace mlog {

[[gnu::noinline]] void refuse_as_too_large(std::string_view what, int64_t most, std::string_view noun) {
  throw LimitError(
      "it has {} of more than {}. Check that the file is not damaged, and any --input-format. If a job did write that, "
      "record a shorter or smaller one.",
      what, count_of(most, noun));
}

}  // namespace mlog

// A line that speaks of exhausted memory, in words that no other form has.
#include "formats/failure/mere_talk.h"
#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"

namespace mlog {
namespace {

// In a group of its own, since the landmarks of all forms are joined.
constexpr std::string_view kWordsOfExhaustion =
    R"((?i:out of (\w+\s)?memory|out-of-memory error|OutOfMemory|OUT_OF_MEMORY|memory exhausted|memory \w+ exhausted)"
    R"(|\bOOM error|\bOOM.?kill|\b(cuda|gpu|hbm|error:|fatal:) OOM\b|not enough (\w+\s)?memory)"
    R"(|insufficient (\w+\s)?memory|cannot allocate memory|(failed|unable) to allocate|memory allocation fail)"
    R"(|Resource\s?Exhausted(Error)?:|RESOURCE_EXHAUSTED:|MemoryError:))";

class UnknownWordsParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern words = message_pattern(kWordsOfExhaustion);
    if (!line.is_untouched() || is_of_other_resource(line.whole())) return false;
    if (is_only_talk_of_memory(line.whole(), words) || !line.take_match(words)) return false;
    errors().begin(ErrorKind::kUnknownWords, line).quote = quotation(line.whole());
    return true;
  }
};

}  // namespace

const TextForm kUnknownWordsForm{kWordsOfExhaustion, make_form_parser<UnknownWordsParser>};

}  // namespace mlog

// The list that report_tensor_allocations_upon_oom adds to an error.
#include <fmt/format.h>

#include <algorithm>

#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

class AllocationReportParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override {
    static const Pattern heading = message_pattern(R"(Current usage from device: \S+ allocator: (\w+))");
    static const Pattern row = message_pattern(R"(([\d.]+(?:[KMGT]i)?B) from (\S+))");
    static const Pattern remainder = message_pattern(R"(Remaining (\d+) nodes with ([\d.]+(?:[KMGT]i)?B))");
    if (const auto allocator = line.take<1>(heading)) {
      begin_list((*allocator)[0], line);
      return true;
    }
    if (line.number() > list_reaches_) return false;
    if (const auto fields = line.take<2>(row)) {
      add((*fields)[1], (*fields)[0], line, 1);
      return true;
    }
    const auto fields = line.take<2>(remainder);
    if (fields) add(fmt::format("({} other nodes)", (*fields)[0]), (*fields)[1], line, 0);
    return fields.has_value();
  }

 private:
  // There is a list for each allocator, and only that of the one which failed counts.
  void begin_list(std::string_view allocator, const PastedLines& line) {
    RaisedError* error = errors().amend(line);
    if (error == nullptr) error = &errors().begin(ErrorKind::kKernel, line);
    error->framework = Framework::kTensorFlow;
    if (error->allocator.empty() && allocator_traits(allocator).on_device()) error->allocator = allocator;
    is_of_failed_allocator_ = error->allocator == allocator && error->buffers.empty();
    list_reaches_ = line.number() + kLinesBetweenRows;
  }

  void add(std::string_view node, std::string_view size, const PastedLines& line, int64_t count) {
    list_reaches_ = line.number() + kLinesBetweenRows;
    RaisedError* error = errors().amend(line);
    const Bytes bytes = printed_size(size).value_or(Figure{}).bytes;
    if (error == nullptr || !is_of_failed_allocator_ || !is_valid_size(bytes)) return;
    const auto same = std::ranges::find(error->buffers, node, &ListedBuffer::name);
    if (same != error->buffers.end()) {
      same->bytes = std::min(kMaxBytes, same->bytes + bytes);
      ++same->count;
    } else if (error->buffers.size() < kMostListedBuffers) {
      error->buffers.push_back({.name = std::string(node), .bytes = bytes, .count = count});
    }
  }

  // A paste may be spaced out, or have "..." for some rows.
  static constexpr int64_t kLinesBetweenRows = 4;
  int64_t list_reaches_ = 0;
  bool is_of_failed_allocator_ = false;
};

}  // namespace

const TextForm kAllocationReportForm{
    R"(Current usage from|\d([KMGT]i)?B\sfrom\s\S+(\s*$|\s+[\d.]+\w*B\s|\s+Remaining)|Remaining\s\d+\snodes)",
    make_form_parser<AllocationReportParser>};

}  // namespace mlog

// What XLA lists after an error, on a GPU or a TPU: the parts of a program's memory, and its largest buffers.
#include <algorithm>
#include <utility>

#include "formats/failure/printed_numbers.h"
#include "formats/failure/text_form.h"
#include "tf/dtype.h"
#include "tf/xla.h"

namespace mlog {
namespace {

class XlaBuffersParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override { return take_statistic(line) || take_size(line) || take_description(line); }

 private:
  bool take_statistic(PastedLines& line) {
    static const Pattern statistic =
        message_pattern(R"((parameter|maybe_live_out|preallocated temp|total) allocation: ([\d.]+(?:[KMGTPE]i)?B))");
    const auto fields = line.take<2>(statistic);
    if (!fields) return false;
    const auto [name, size] = *fields;
    RaisedError* error = errors().amend(line);
    // A paste may lack the error's own line. But any program may print a total.
    if (error == nullptr && name != "total") error = &errors().begin(ErrorKind::kXla, line);
    if (error == nullptr) return true;
    if (name == "parameter") error->needs.arguments = printed_size(size);
    if (name == "maybe_live_out") error->needs.results = printed_size(size);
    if (name.starts_with("preallocated")) error->needs.temporaries = printed_size(size);
    if (name == "total") error->needs.total = printed_size(size);
    return true;
  }

  // It begins a buffer, which is believed only once a line that nothing but XLA prints has followed.
  bool take_size(PastedLines& line) {
    static const Pattern size(R"(\bSize:\s+([\d.]+(?:[KMGTPE]iB|[BKMGT]))\b)");
    const auto fields = line.take<1>(size);
    if (!fields) return false;
    size_ = printed_size((*fields)[0]).value_or(Figure{});
    buffer_ = ListedBuffer{.bytes = size_.bytes};
    buffer_line_ = line.number();
    is_listed_ = false;
    return true;
  }

  bool take_description(PastedLines& line) {
    static const Pattern shape(R"((Entry Parameter Subs|S)hape:\s+(\(|([a-z]+\w*)\[([^\]\n]*)\]))");
    static const Pattern op(R"re(Operator:\s+(?:op_type="[^"]*"\s+)?op_name="([^"]*)"?)re");
    static const Pattern source(R"re(source_file="([^"\n]*)"\s+source_line=(\d+))re");
    static const Pattern label(R"(XLA\s([Ll])abel:\s+%?([\w.-]+))");
    static const Pattern padding = message_pattern(R"(Extra memory due to padding: ([\d.]+[BKMGT]))");
    // A block has ten lines, and a paste may have a blank one after each.
    constexpr int64_t kLinesOfBuffer = 20;
    if (!buffer_ || line.number() > buffer_line_ + kLinesOfBuffer) return false;
    ListedBuffer& buffer = *buffer_;
    std::optional<ErrorKind> shows;
    if (const auto name = line.take<1>(op)) {
      buffer.name = (*name)[0];
    } else if (const auto place = line.take<2>(source)) {
      buffer.source = std::string((*place)[0]).append(":").append((*place)[1]);
    } else if (const auto instruction = line.take<2>(label)) {
      if (buffer.name.empty()) buffer.name = "(" + std::string((*instruction)[1]) + ")";
      shows = (*instruction)[0] == "l" ? ErrorKind::kTpuCompiler : ErrorKind::kXla;
    } else if (const auto fields = line.take<4>(shape)) {
      const auto [heading, opening, type, dimensions] = *fields;
      buffer.dtype = dtype_from_xla_name(type);
      if (opening != "(") buffer.shape = printed_dimensions(dimensions);
      const std::optional<Bytes> exact = tensor_bytes(buffer.shape, dtype_width(buffer.dtype));
      if (exact && size_.admits(*exact)) buffer.bytes = *exact;
      if (heading != "S") {
        buffer.name = "(parameter)";
        shows = ErrorKind::kXla;
      }
    } else if (const auto extra = line.take<1>(padding)) {
      buffer.padding = std::min(buffer.bytes, printed_size((*extra)[0]).value_or(Figure{}).bytes);
    } else {
      return false;
    }
    list(buffer, shows, line);
    return true;
  }

  // `shows` is the kind of error that the line proves there to be.
  void list(const ListedBuffer& buffer, std::optional<ErrorKind> shows, const PastedLines& line) {
    RaisedError* error = errors().amend(line);
    if (error == nullptr && shows) error = &errors().begin(*shows, line);
    if (error == nullptr || error->buffers.size() == kMostListedBuffers) return;
    if (!std::exchange(is_listed_, true) || error->buffers.empty()) error->buffers.emplace_back();
    error->buffers.back() = buffer;
  }

  std::optional<ListedBuffer> buffer_;
  Figure size_;  // As printed.
  int64_t buffer_line_ = 0;
  bool is_listed_ = false;
};

}  // namespace

const TextForm kXlaBuffersForm{
    R"((parameter|maybe_live_out|preallocated\stemp|total)\sallocation:|\bSize:\s+[\d.]+([KMGTPE]iB|[BKMGT])\b)"
    R"(|(Entry\sParameter\sSubs|S)hape:\s+\(*[a-z]+\w*\[|Operator: op_|source_file="|XLA\s[Ll]abel:|Extra memory due)",
    make_form_parser<XlaBuffersParser>};

}  // namespace mlog

// The exception that TensorFlow raises in Python, part by part: its message, its op, its list of buffers and its
// traceback.

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "base/text.h"
#include "formats/failure/text_form.h"
#include "tf/allocators.h"
#include "tf/dtype.h"
#include "tf/kernels.h"
#include "tf/tracebacks.h"

namespace mlog {
namespace {

RaisedError& begin_kernel_error(ErrorKind kind, const PastedLines& line, ErrorDraft& errors) {
  RaisedError& error = errors.begin(kind, line);
  error.framework = Framework::kTensorFlow;
  return error;
}

bool take_failed_tensor(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message =
      message_pattern(R"((?i)OOM when allocating (?:temporary )?tensor)"
                      R"((?: (?:with|of) shape\s*(?:\[([\d,\s]*)\]|((?:\s*dim \{ size: \d+ \})+)))?)"
                      R"((?: and type (\w+))?(?: on \S+ by allocator (\w+))?)");
  static const Pattern end_of_dimension(R"(\}\s*dim)");
  const auto fields = line.take<4>(message);
  if (!fields) return false;
  const auto [dimensions, as_message, dtype, allocator] = *fields;
  RaisedError& error = begin_kernel_error(ErrorKind::kKernel, line, errors);
  // A scalar has brackets with nothing between them.
  if (dimensions.data() != nullptr) error.shape = printed_dimensions(dimensions);
  // The first releases print it as a protobuf message.
  if (!as_message.empty()) error.shape = printed_dimensions(end_of_dimension.replace_all(as_message, ","));
  error.dtype = dtype_from_error_name(dtype);
  error.allocator = allocator;
  return true;
}

bool take_failed_copy(PastedLines& line, ErrorDraft& errors) {
  static const Pattern message =
      message_pattern(R"((?:Failed copying input tensor from \S+ to (\S+) in order to run (\w+): )?)"
                      R"(Dst tensor is not initialized|unable to allocate output tensor)");
  const auto fields = line.take<2>(message);
  if (!fields) return false;
  const auto [device, op] = *fields;
  RaisedError& error =
      begin_kernel_error(is_cpu_device(device) ? ErrorKind::kHostAllocation : ErrorKind::kCopy, line, errors);
  error.op = op;
  return true;
}

bool take_other_wording(PastedLines& line, ErrorDraft& errors) {
  static const Pattern sized = message_pattern(R"(Ran out of GPU memory when allocating (\d+) bytes)");
  // Any program may say this. Only with TensorFlow's status before it, or its op after, is it a kernel's.
  static const Pattern bare = message_pattern("failed to allocate memory");
  static const Pattern of_a_kernel(R"((?i)resource.?exhausted|\[Op:|function_node|^\W*failed to allocate memory\s*$)");
  if (const auto size = line.take<1>(sized)) {
    const Bytes bytes = printed_number((*size)[0]);
    RaisedError& error = begin_kernel_error(ErrorKind::kKernel, line, errors);
    // Some kernels print 0 for a size that they never had.
    if (bytes != 0) error.request = Figure{bytes};
    return true;
  }
  if (!of_a_kernel.found_in(line.whole()) || !line.take_match(bare)) return false;
  begin_kernel_error(ErrorKind::kKernel, line, errors);
  return true;
}

// The errors that TensorFlow's kernels raise, such as "OOM when allocating tensor with shape[64,512] and type float".
bool take_kernel_error(PastedLines& line, ErrorDraft& errors) {
  return take_failed_tensor(line, errors) || take_failed_copy(line, errors) || take_other_wording(line, errors);
}

// Further on, a node is another error's.
constexpr int64_t kLinesToOp = 2 + kLinesOfWrapping;

bool take_node(PastedLines& line, ErrorDraft& errors) {
  static const Pattern node = message_pattern(
      R"(\[\[(?:\{\{function_node \S+?\}\})?(?:\{\{node|node|Node:) ([^\s\]}]+)(?: \(defined at (\S+:\d+)\))?)");
  const auto fields = line.take<2>(node);
  if (!fields) return false;
  // Any later node only passed the error on.
  RaisedError* error = errors.amend(line, kLinesToOp);
  if (error == nullptr || !error->op.empty()) return true;
  const auto [name, source] = *fields;
  error->op = name;
  // The path lacks its head, and a library's may pass for the user's. So a traceback goes first.
  if (error->source.empty() && is_users_file(source)) error->source = source;
  return true;
}

bool take_op(PastedLines& line, ErrorDraft& errors) {
  static const Pattern op(R"(\[Op:([\w<>]+)\])");
  const auto name = line.take<1>(op);
  if (!name) return false;
  RaisedError* error = errors.amend(line, kLinesToOp);
  if (error == nullptr) return true;
  error->framework = Framework::kTensorFlow;
  if (const std::optional<std::string_view> function = python_name_of((*name)[0])) {
    error->program = *function;
  } else if (error->op.empty()) {
    error->op = (*name)[0];
  }
  return true;
}

bool take_program(PastedLines& line, ErrorDraft& errors) {
  static const Pattern program(R"(\[executable_name='([^'\n]+)'\])");
  const auto name = line.take<1>(program);
  if (!name) return false;
  if (RaisedError* error = errors.amend(line, kLinesToOp)) error->program = (*name)[0];
  return true;
}

// What follows an error and names the op or the program that raised it.
bool take_failed_op(PastedLines& line, ErrorDraft& errors) {
  return take_node(line, errors) || take_op(line, errors) || take_program(line, errors);
}

// The list that report_tensor_allocations_upon_oom adds to an error.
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

// Where the job was when an error came: the frames of Python's and IPython's tracebacks.
class TracebackParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override { return take_chaining(line) || take_heading(line) || take_frame(line); }

 private:
  // The traceback after this only shows where the error was caught and raised again.
  bool take_chaining(PastedLines& line) {
    static const Pattern chaining = message_pattern("The above exception was|During handling of the");
    if (!line.take_match(chaining)) return false;
    const RaisedError* error = errors().amend(line);
    source_to_keep_ = error != nullptr ? error->source : "";
    return true;
  }

  bool take_heading(PastedLines& line) {
    static const Pattern of_error = message_pattern(R"(Traceback \(most recent call last\))");
    // The frames that follow are where the op was written. Up to TensorFlow 2.6 they come after the error.
    static const Pattern of_op =
        message_pattern(R"((?:Caused by op|Original stack trace for|Detected at node) u?'?([^\s']+))");
    if (const auto op = line.take<1>(of_op)) {
      RaisedError* error = errors().amend(line);
      if (error != nullptr && error->op.empty() && error->kind == ErrorKind::kUnknownWords) error->op = (*op)[0];
      defines_op_ = error != nullptr && error->op == (*op)[0];
      return true;
    }
    if (!line.take_match(of_error)) return false;
    errors().begin_traceback(line);
    first_raised_at_ = std::exchange(source_to_keep_, "");
    defines_op_ = false;
    return true;
  }

  bool take_frame(PastedLines& line) {
    static const Pattern of_python = message_pattern(R"re(File "([^"\n]+)", line (\d+))re");
    static const Pattern of_ipython(R"((?:File|│)\s+([^\n]+?\.py):(\d+)|Cell\s(In\s?\[\d+\]),\sline\s(\d+))");
    // Older IPython gives the file on one line, and marks its line in the code below.
    static const Pattern old_file(
        R"((<ipython-input-[^>]*>|In\s\[\d+\]|[^\s\[]+\.py)(?:\]\(\S*\))?,?\sin\s(?:<[^\n]*>|\w+\())");
    static const Pattern old_line(R"(^[\s>#]*-+>\s+(\d+)\s)");
    if (const auto frame = line.take<2>(of_python)) {
      note((*frame)[0], (*frame)[1], line);
      note_call(line.next_line());
    } else if (const auto fields = line.take<4>(of_ipython)) {
      const auto [file, number, cell, number_in_cell] = *fields;
      if (file.empty()) note(cell, number_in_cell, line);
      if (file.empty() && !cell.ends_with("[1]")) errors().job().note_notebook();
      if (!file.empty()) note(file, number, line);
    } else if (const auto name = line.take<1>(old_file)) {
      file_ = (*name)[0];
      // A folder's name may have a space in it, and the part before that may be what shows a library.
      is_in_users_frame_ = is_users_file(line.whole());
      if (!is_in_users_frame_) file_.clear();
      errors().note_framework(framework_in_line(line.whole()));
      errors().note_frame("", line);
      note_function(line);
    } else if (const auto marked = line.take<1>(old_line)) {
      note(std::string(file_), (*marked)[0], line);
      note_call(line.rest());
    } else {
      return false;
    }
    return true;
  }

  void note(std::string_view file, std::string_view number, const PastedLines& line) {
    std::string source;
    if (is_users_file(file)) {
      source = fmt::format("{}:{}", file, number);
    } else {
      errors().note_framework(framework_in_line(file));
    }
    if (!file.empty()) is_in_users_frame_ = !source.empty();
    errors().note_frame(first_raised_at_.empty() ? source : first_raised_at_, line);
    if (!source.empty()) note_activity(activity_of_file(file));
    note_function(line);
    file_.clear();
    RaisedError* error = defines_op_ ? errors().amend(line) : nullptr;
    if (error != nullptr && !source.empty()) error->source = source;
  }

  void note_function(const PastedLines& line) {
    static const Pattern function(R"((?:\d,?|\.py\S*)\sin\s(?:[\w<>]+\.)*(\w+))");
    if (const auto name = function.groups<1>(line.whole())) note_activity(activity_of_function((*name)[0]));
  }

  // Only a call by the user counts: a library's may be of anything.
  void note_call(std::string_view code) {
    if (is_in_users_frame_) note_activity(activity_of_code(code));
  }

  // A graph is built for training by functions of any name.
  void note_activity(JobActivity activity) {
    if (!defines_op_) errors().note_activity(activity);
  }

  std::string file_;
  std::string source_to_keep_;   // For the next traceback.
  std::string first_raised_at_;  // For this one.
  bool defines_op_ = false;
  bool is_in_users_frame_ = false;
};

}  // namespace

const TextForm kKernelErrorForm{
    "OOM when allocating|oom when allocating|Failed copying input|Dst tensor is|unable to allocate output"
    "|Ran out of GPU|failed to allocate memory",
    make_form_parser<take_kernel_error>};

const TextForm kFailedOpForm{R"(\[\[(\{\{|[Nn]ode)|\[Op:|\[executable_name=)", make_form_parser<take_failed_op>};

const TextForm kAllocationReportForm{
    R"(Current usage from|\d([KMGT]i)?B\sfrom\s\S+(\s*$|\s+[\d.]+\w*B\s|\s+Remaining)|Remaining\s\d+\snodes)",
    make_form_parser<AllocationReportParser>};

const TextForm kTracebackForm{
    R"(Traceback \(most|Caused by op|Original stack trace|Detected at node|File\s"|(File|│)\s.*\.py:\d|Cell\sIn\s?\[)"
    R"(|<ipython-input-|Input\sIn\s\[|\.py(\]\(\S*\))?\sin\s|^[\s>#]*-+>\s+\d+\s)"
    R"(|The\sabove\sexception|During\shandling)",
    make_form_parser<TracebackParser>};

}  // namespace mlog

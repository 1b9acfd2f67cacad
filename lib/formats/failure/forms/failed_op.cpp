// What follows an error and names the op or the program that raised it.
#include "formats/failure/text_form.h"
#include "tf/failure_log.h"
#include "tf/kernels.h"

namespace mlog {
namespace {

class FailedOpParser final : public FormParser {
 public:
  using FormParser::FormParser;

  bool take(PastedLines& line) override { return take_node(line) || take_op(line) || take_program(line); }

 private:
  // Further on, a node is another error's.
  static constexpr int64_t kLinesToOp = 2 + kLinesOfWrapping;

  bool take_node(PastedLines& line) {
    static const Pattern node = message_pattern(
        R"(\[\[(?:\{\{function_node \S+?\}\})?(?:\{\{node|node|Node:) ([^\s\]}]+)(?: \(defined at (\S+:\d+)\))?)");
    const auto fields = line.take<2>(node);
    if (!fields) return false;
    // Any later node only passed the error on.
    RaisedError* error = errors().amend(line, kLinesToOp);
    if (error == nullptr || !error->op.empty()) return true;
    const auto [name, source] = *fields;
    error->op = name;
    // The path lacks its head, and a library's may pass for the user's. So a traceback goes first.
    if (error->source.empty() && is_users_file(source)) error->source = source;
    return true;
  }

  bool take_op(PastedLines& line) {
    static const Pattern op(R"(\[Op:([\w<>]+)\])");
    const auto name = line.take<1>(op);
    if (!name) return false;
    RaisedError* error = errors().amend(line, kLinesToOp);
    if (error == nullptr) return true;
    error->framework = Framework::kTensorFlow;
    if (const std::optional<std::string_view> function = python_name_of((*name)[0])) {
      error->program = *function;
    } else if (error->op.empty()) {
      error->op = (*name)[0];
    }
    return true;
  }

  bool take_program(PastedLines& line) {
    static const Pattern program(R"(\[executable_name='([^'\n]+)'\])");
    const auto name = line.take<1>(program);
    if (!name) return false;
    if (RaisedError* error = errors().amend(line, kLinesToOp)) error->program = (*name)[0];
    return true;
  }
};

}  // namespace

const TextForm kFailedOpForm{R"(\[\[(\{\{|[Nn]ode)|\[Op:|\[executable_name=)", make_form_parser<FailedOpParser>};

}  // namespace mlog

#include "tf/tracebacks.h"

#include <algorithm>

#include "base/pattern.h"
#include "tf/kernels.h"

namespace mlog {

// The two share XLA, and until 2023 JAX's build had it in a folder named after TensorFlow.
Framework framework_in_line(std::string_view line) {
  static const Pattern jax(
      R"(jaxlib|\bjax[./\\]|JaxRuntimeError|XlaRuntimeError|UnfilteredStackTrace|external/org_tensorflow)"
      R"(|\bp?jit[_(])");
  static const Pattern tensorflow(R"(tensorflow(_core)?[./\\]|local_(xla|tsl)|ResourceExhaustedError|\[Op:)");
  static const Pattern xla_by_itself(R"(external/(xla|tsl)/|pjrt_)");
  if (jax.found_in(line)) return Framework::kJax;
  if (tensorflow.found_in(line)) return Framework::kTensorFlow;
  if (xla_by_itself.found_in(line)) return Framework::kJax;
  return Framework::kUnknown;
}

bool is_users_file(std::string_view path) {
  static const Pattern library(
      R"((site|dist)-packages|(?i:[/\\]lib(64)?[/\\]python\d|(python\d*|conda\d?|envs\\[^\\]+)\\lib\\))"
      R"(|^<(frozen|string|embedded|decorator)|__autograph_generated_file|(^|[/\\])tmp\w{6,8}\.py)"
      R"(|/bin/[^/.]+$|tensorflow(_core)?[/\\]python[/\\]|jax[/\\]_src[/\\]|keras[/\\](src|engine|layers|backend))");
  return !path.empty() && !library.found_in(path);
}

JobActivity activity_of_function(std::string_view name) {
  static const Pattern step(R"(train(ing)?_(step|function|on_batch)|(^|_)(value_and_grad|grad_f|gradients?)(_f)?$)");
  static const Pattern predicts(
      R"((^|_)(predict(_\w+)?|run_inference|infer|generate|evaluate(_\w+)?|validate|validation_step|eval_step)"
      R"(|test_(step|function|on_batch)|one_step_on_data_distributed)$)");
  static const Pattern trains(R"((^|_)(fit|train|finetune)(_|$))");
  if (step.found_in(name)) return JobActivity::kTrainingStep;
  if (predicts.found_in(name)) return JobActivity::kPredicting;
  return trains.found_in(name) ? JobActivity::kTraining : JobActivity::kUnknown;
}

JobActivity activity_of_file(std::string_view path) {
  static const Pattern trains(R"((?i)(^|[/\\_-])(pre|re)?(train(er|ing)?|fine_?tun(e|ing))([_-][\w-]*)?\.py$)");
  static const Pattern predicts(
      R"((?i)(^|[/\\_-])(predict(ion|or)?|infer(ence)?|eval(uate)?|generate|serve)([_-][\w-]*)?\.py$)");
  if (trains.found_in(path)) return JobActivity::kTraining;
  return predicts.found_in(path) ? JobActivity::kPredicting : JobActivity::kUnknown;
}

JobActivity activity_of_code(std::string_view line) {
  static const Pattern call(R"((\w+)\()");
  JobActivity activity = JobActivity::kUnknown;
  while (const auto name = call.groups<1>(line)) {
    const std::string_view function = (*name)[0];
    activity = std::max(activity, activity_of_function(function));
    line.remove_prefix(static_cast<size_t>(function.data() - line.data()) + function.size());
  }
  return activity;
}

JobActivity activity_of_op(std::string_view name) {
  static const Pattern differentiated(R"(\b(jvp|transpose)\(|Grad(V\d)?$|Backprop)");
  const KernelRole role = kernel_role(name);
  return role.backward || role.update || differentiated.found_in(name) ? JobActivity::kTrainingStep
                                                                       : JobActivity::kUnknown;
}

}  // namespace mlog

#include "record/jax_plans.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "tf/jax.h"

namespace mlog {

void JaxPlans::add(XlaPlan dumped) {
  // A program runs soon after it is compiled. Those of JAX's own ops are never taken.
  constexpr size_t kMostWaiting = 256;
  dumped_.push_front(std::move(dumped));
  if (dumped_.size() > kMostWaiting) dumped_.pop_back();
}

std::optional<XlaPlan> JaxPlans::take(const std::string& module, Bytes bytes, bool is_from_cache) {
  const bool is_new = taken_.emplace(module, bytes).second;
  const auto found =
      std::ranges::find_if(dumped_, [&](const XlaPlan& each) { return each.module == module && each.bytes == bytes; });
  if (found == dumped_.end()) {
    if (!is_new) return std::nullopt;
    return XlaPlan{.module = module, .bytes = bytes, .is_from_cache = is_from_cache};
  }
  XlaPlan plan = std::move(*found);
  dumped_.erase(found);
  for (XlaValue& value : plan.values) add_place(value, plan);
  return plan;
}

// The innermost of the user's.
std::string JaxPlans::line_of(const XlaValue& value, const XlaPlan& plan) const {
  // A caller stands before what it calls, so this ends.
  for (size_t id = value.frame, before = plan.frames.size() + 1; id != 0 && id < before;) {
    const XlaFrame& frame = plan.frames[id - 1];
    if (frame.file >= 1 && frame.file <= plan.files.size()) {
      const auto file = files_.find(plan.files[frame.file - 1]);
      if (file != files_.end()) return fmt::format("{}:{}", file->second, frame.line);
    }
    before = std::exchange(id, frame.caller);
  }
  return "";
}

// As on TensorFlow, a built-in layer of Keras has the line that made it.
void JaxPlans::add_place(XlaValue& value, const XlaPlan& plan) const {
  const std::vector<std::string_view> scopes = scopes_of_jax_op(value.op_name.empty() ? value.used_by : value.op_name);
  value.source = line_of(value, plan);
  value.layer = joined(std::vector<std::string>(scopes.begin(), scopes.end()), "/");
  for (const std::string_view scope : scopes) {
    const auto layer = layers_.find(scope);
    if (layer == layers_.end()) continue;
    value.layer = scope;
    if (!layer->second.hides_its_parts) continue;
    if (!layer->second.source.empty()) value.source = layer->second.source;
    break;
  }
  // It then has the place of the call.
  if (value.source.empty()) value.layer.clear();
}

}  // namespace mlog

#include "support/agent_job.h"

#include <fmt/format.h>

#include "tf/bfc.h"

namespace mlog {

AgentJob::AgentJob(std::string allocator) : allocator_(std::move(allocator)) {
  log_.on(allocator_).in_thread(kMainThread).fact("agent_start { pid: 100 }");
}

LoopId AgentJob::loop(LoopId parent, std::string_view kind, std::string_view details) {
  ++loops_;
  log_.fact(fmt::format(R"(loop {{ id: {0} parent: {1} kind: {2} source: "job.py:{0}" {3} }})", loops_, parent, kind,
                        details));
  return loops_;
}

AgentJob& AgentJob::iterate(LoopId loop, bool fetched) {
  log_.fact(fmt::format("iteration {{ loop: {} fetched: {} }}", loop, fetched));
  return go_on_in(loop);
}

AgentJob& AgentJob::go_on_in(LoopId loop) {
  current_loop_ = loop;
  return *this;
}

int AgentJob::site(std::string_view op, std::string_view source, std::string_view details) {
  const std::string fields = fmt::format(R"(op: "{}" source: "{}" loop: {} {})", op, source, current_loop_, details);
  const auto [entry, added] = sites_.try_emplace(fields, sites_.size() + 1);
  if (added) log_.fact(fmt::format("op_site {{ id: {} {} }}", entry->second, fields));
  return entry->second;
}

AgentJob& AgentJob::begin(std::string_view op, std::string_view source, std::string_view details) {
  log_.in_thread(kMainThread).fact(fmt::format("op_begin {{ site: {} }}", site(op, source, details)));
  return *this;
}

AgentJob& AgentJob::end() {
  log_.in_thread(kMainThread).fact("op_end { }");
  return *this;
}

AgentJob::Tensor AgentJob::keep(std::string_view op, std::string_view source, Bytes bytes) {
  const Tensor result = begin(op, source).allocate(bytes);
  end();
  return result;
}

AgentJob& AgentJob::run(std::string_view op, Bytes bytes, std::string_view details) {
  const Tensor result = begin(op, "job.py:99", details).allocate(bytes);
  return end().release(result);
}

AgentJob& AgentJob::train(Bytes bytes) { return run("MatMul", bytes, "gradient: true").run("AssignSubVariableOp"); }

AgentJob::Tensor AgentJob::allocate(Bytes bytes) {
  const Tensor tensor{++allocations_, bytes, next_address_};
  next_address_ += static_cast<uint64_t>(round_to_chunk(bytes));
  log_.bfc(fmt::format("AllocateRaw {}  {} {:#x}", allocator_, bytes, tensor.address));
  return tensor;
}

AgentJob::Tensor AgentJob::allocate_in(std::string_view kernel, int64_t call, Bytes bytes) {
  const Tensor tensor = allocate(bytes);
  log_.in_step(call).allocate(kernel, tensor.id, bytes, tensor.address);
  return tensor;
}

AgentJob& AgentJob::release(const Tensor& tensor) {
  log_.free(tensor.id).bfc(fmt::format("DeallocateRaw {} {}", allocator_, tensor.bytes));
  return *this;
}

AgentJob& AgentJob::rss(Bytes anonymous) {
  log_.fact(fmt::format("host_memory {{ resident_bytes: {0} anonymous_bytes: {0} }}", anonymous));
  return *this;
}

AgentJob& AgentJob::holder(int scan, std::string_view path, const std::vector<Tensor>& tensors, Bytes array_bytes,
                           std::string_view details) {
  std::string addresses(details);
  for (const Tensor& tensor : tensors) addresses += fmt::format(" address: {}", tensor.address);
  log_.fact(fmt::format(R"(holder {{ scan: {} path: "{}" tensors: {} array_bytes: {} {} }})", scan, path,
                        tensors.size(), array_bytes, addresses));
  return *this;
}

}  // namespace mlog

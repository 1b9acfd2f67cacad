#include "record/jax_records.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include "memlog.pb.h"
#include "tf/dtype.h"
#include "tf/jax.h"
#include "tf/same_failure.h"

namespace mlog {
namespace {

template <typename Number>
std::span<const Number> span_of(const google::protobuf::RepeatedField<Number>& numbers) {
  return {numbers.data(), static_cast<size_t>(numbers.size())};
}

}  // namespace

void JaxRecords::on_records(std::span<const Record> records) {
  if (devices_.empty()) return pass_others(records);
  size_t first_other = 0;
  const auto pass_others_before = [&](size_t end) {
    pass_others(records.subspan(first_other, end - first_other));
    first_other = end;
  };
  for (size_t i = 0; i < records.size(); ++i) {
    Record record = records[i];
    Device* device = device_with_pool(record);
    if (device == nullptr) {
      // TensorFlow may have a pool of the same name, and reports its ops as they run.
      if (family_of(record.kind) == RecordFamily::kTrace || !held_.ends_with(record.thread)) continue;
      pass_others_before(i);
      flush();
      continue;
    }
    pass_others_before(i);
    ++first_other;
    if (record.kind == RecordKind::kTraceAllocation && device->figures == Figures::kUndecided)
      device->figures = Figures::kTraced;
    record.allocator = device->pool;  // The line's own text does not last.
    held_.add(record);
    follows_calls_ ? held_.pass_certain() : flush();
  }
  pass_others_before(records.size());
}

void JaxRecords::pass_others(std::span<const Record> records) {
  for (const Record& record : records) {
    if (record.kind == RecordKind::kTraceAllocation && record.allocator.starts_with("GPU_"))
      ++earlier_allocations_[std::string(record.allocator)];
  }
  if (!records.empty()) next_.on_records(records);
}

void JaxRecords::on_notice(Notice notice) {
  if (auto* plan = std::get_if<XlaPlan>(&notice); plan != nullptr && is_jax_module(plan->module))
    return plans_.add(std::move(*plan));
  // A call goes on after the allocator has refused it something, and is reported even if it has failed.
  if (follows_calls_ && is_of_traced_pool(notice)) {
    held_.add(std::move(notice));
    return held_.pass_certain();
  }
  if (std::holds_alternative<Failure>(notice)) flush();
  if (auto* error = std::get_if<RaisedError>(&notice)) {
    flush();
    name_failed_call(*error);
  }
  if (auto* fact = std::get_if<AgentFact>(&notice)) {
    const ::memlog::Record& message = *fact->message;
    if (message.has_jax()) return take(message.jax());
    if (message.op_site().has_program()) sources_[message.op_site().id()] = message.op_site().source();
    if (message.hook_failure().hook() == kHookForJaxCalls) follows_calls_ = false;
    if (!follows_calls_) flush();
    // Before these, the agent says which arrays are gone.
    if (message.has_iteration() || message.has_holder()) held_.pass_settled();
    if (!message.holder().jax_array().empty()) *fact = with_buffers(message);
  }
  next_.on_notice(std::move(notice));
}

// A warning does not say whose it is.
bool JaxRecords::is_of_traced_pool(const Notice& notice) const {
  const auto* dump = std::get_if<Failure>(&notice);
  if (dump == nullptr) return std::holds_alternative<MemoryWarning>(notice);
  return std::ranges::any_of(
      devices_, [&](const auto& each) { return !each.second.pool.empty() && each.second.pool == dump->allocator; });
}

void JaxRecords::note_failure(Failure& dump, const Signature& signature, uint32_t site) {
  if (dump.op_name.empty()) dump.op_name = signature.module;
  if (dump.request) failed_call_ = {*dump.request, signature.module, sources_[site]};
}

// A call that fails returns as usual. Its error passes from result to result, and is raised wherever the job reads one.
void JaxRecords::name_failed_call(RaisedError& error) const {
  if (!failed_call_ || !error.request || !are_same_request(*error.request, failed_call_->request)) return;
  if (!failed_call_->module.empty()) error.program = failed_call_->module;
  if (!failed_call_->source.empty()) error.source = failed_call_->source;
}

void JaxRecords::flush() { held_.pass_all(); }

void JaxRecords::take(const ::memlog::JaxFact& fact) {
  if (fact.has_device()) add_device(fact.device());
  for (const auto& file : fact.file()) plans_.add_file(file.path(), file.name());
  for (const auto& layer : fact.layer()) plans_.add_layer(layer.name(), {layer.source(), layer.hides_its_parts()});
  if (fact.has_signature()) define(fact.signature());
  for (const uint64_t array : fact.gone()) add_frees(take_array(array));
  if (const auto named = arrays_.find(fact.named().array()); named != arrays_.end())
    add_name(named->second, *names_.insert(fact.named().name()).first);
  if (fact.has_call()) add_call(fact.call());
  held_.pass_certain();
}

void JaxRecords::add_device(const ::memlog::JaxFact_Device& message) {
  const Device& device = devices_.try_emplace(message.id(), Device{message.name(), message.pool()}).first->second;
  if (const auto earlier = earlier_allocations_.extract(device.pool))
    held_.pool(device.pool).skip_ids(earlier.mapped());
}

void JaxRecords::define(const ::memlog::JaxFact_Signature& message) {
  const auto to_array = [this](const ::memlog::JaxFact::Array& array) {
    return Array{array.name(),
                 dtype_from_python_name(array.dtype()),
                 {array.dimension().begin(), array.dimension().end()},
                 shards_on(span_of(array.device()), array.bytes()),
                 array.variable()};
  };
  const auto [entry, is_new] = signatures_.try_emplace(message.id());
  if (!is_new) return;
  Signature& signature = entry->second;
  std::ranges::transform(message.argument(), std::back_inserter(signature.arguments), to_array);
  std::ranges::transform(message.result(), std::back_inserter(signature.results), to_array);
  signature.temporaries = {message.op(), {}, {}, shards_on(span_of(message.device()), message.temporary_bytes())};
  signature.module = message.module();
  signature.is_late = message.is_late();
  if (message.module().empty() || signature.temporaries.shards.empty()) return;
  if (auto plan = plans_.take(message.module(), message.temporary_bytes(), message.is_from_cache()))
    next_.on_notice(std::move(*plan));
}

std::vector<JaxRecords::Shard> JaxRecords::shards_on(std::span<const uint32_t> devices, Bytes bytes) {
  std::vector<Shard> shards;
  for (const uint32_t id : devices) {
    if (const auto device = devices_.find(id); device != devices_.end() && bytes > 0)
      shards.push_back({&device->second, bytes});
  }
  return shards;
}

// A donated argument's buffer becomes a result's, so the two are never live at once.
void JaxRecords::add_call(const ::memlog::JaxFact_Call& call) {
  const auto found = signatures_.find(call.signature());
  if (found == signatures_.end()) return;
  const Signature& signature = found->second;
  thread_ = call.thread();
  time_micros_ = call.time_micros();
  std::vector<Shard> donated;
  // In the order in which they were made, which is that of the results that replace them.
  for (const uint64_t array : std::set(call.donated().begin(), call.donated().end()))
    std::ranges::copy(take_array(array), std::back_inserter(donated));
  std::vector<Made> made;
  for (const Array& argument : signature.arguments) {
    for (const Shard& shard : argument.shards) made.push_back({&argument, shard, 0});
  }
  uint64_t number = call.first_array();
  for (const Array& result : signature.results) {
    if (!std::ranges::binary_search(call.left_out(), number)) {
      for (const Shard& shard : result.shards) made.push_back({&result, shard, number});
    }
    ++number;
  }

  Record begin = record_of(RecordKind::kOpBegin, Shard{});
  begin.op_site = call.site();
  // A callback puts its arguments on the CPU in the middle of a call on the GPU.
  const auto is_elsewhere = [](const Made& each) { return each.shard.device->pool.empty(); };
  if (signature.is_late || (!made.empty() && std::ranges::all_of(made, is_elsewhere))) {
    held_.add(begin);
  } else {
    add_traced(begin, made, donated, signature);
  }
  add_frees(donated);
  for (Made& each : made) {
    add_computed(each, RecordKind::kTensorAllocation);
    add_name({&each.shard, 1}, each.array->variable);
  }
  std::vector<Shard> temporaries;
  for (const Shard& shard : signature.temporaries.shards) {
    Made block{&signature.temporaries, shard, 0};
    add_computed(block, RecordKind::kRawAllocation);
    temporaries.push_back(block.shard);
  }
  add_frees(temporaries);
  held_.add(record_of(RecordKind::kOpEnd, Shard{}));
  for (const Made& each : made) {
    if (each.number != 0) {
      arrays_[each.number].push_back(each.shard);
    } else if (each.shard.traced != 0) {
      held_.pool(each.shard.device->pool).let_go_of_argument(each.shard.traced);
    } else {
      add_frees({&each.shard, 1});
    }
  }
  if (!made.empty()) held_.pass_settled();
}

// The trace has only sizes to go by. A call allocates for its arguments, then its results, and then its temporaries.
void JaxRecords::add_traced(const Record& begin, std::span<Made> made, std::span<Shard> donated,
                            const Signature& signature) {
  std::multimap<std::pair<const Device*, Bytes>, Shard*> reused;
  for (Shard& shard : donated) reused.insert({{shard.device, shard.bytes}, &shard});
  std::vector<bool> is_reused(made.size());
  for (const bool is_variable : {true, false}) {
    for (size_t i = 0; i < made.size(); ++i) {
      if (made[i].number == 0 || made[i].array->variable.empty() == is_variable) continue;
      const auto [oldest, end] = reused.equal_range({made[i].shard.device, made[i].shard.bytes});
      is_reused[i] = oldest != end;
      if (is_reused[i]) made[i].shard.traced = std::exchange(reused.extract(oldest).mapped()->traced, 0);
    }
  }
  std::vector<Shard*> claimants;
  std::vector<HeldTrace::Claim> claims;
  for (size_t i = 0; i < made.size(); ++i) {
    if (is_reused[i] || !made[i].shard.device->is_traced()) continue;
    claimants.push_back(&made[i].shard);
    // Its record has no size, since only the trace knows the padding.
    claims.push_back({made[i].shard.bytes, record_of(RecordKind::kTensorAllocation, made[i])});
  }
  for (const Shard& shard : signature.temporaries.shards)
    claims.push_back({shard.bytes, record_of(RecordKind::kRawAllocation, shard)});
  for (Failure* dump : held_.add_call(begin, claims)) note_failure(*dump, signature, begin.op_site);
  for (size_t i = 0; i < claimants.size(); ++i) claimants[i]->traced = claims[i].found;
  std::map<std::string_view, std::vector<JaxPool::Id>> results;
  for (const Made& each : made) {
    if (each.number != 0 && each.shard.traced != 0) results[each.shard.device->pool].push_back(each.shard.traced);
  }
  for (const auto& [pool, arrays] : results) held_.pool(pool).hold_as_results(arrays);
}

void JaxRecords::add_computed(Made& made, RecordKind kind) {
  Device& device = *made.shard.device;
  if (device.is_traced()) return;
  if (std::exchange(device.figures, Figures::kComputed) == Figures::kUndecided) {
    auto message = std::make_shared<::memlog::Record>();
    message->mutable_computed_allocator()->set_allocator_name(device.name);
    next_.on_notice(AgentFact{std::move(message)});
  }
  made.shard.id = ++device.last_id;
  Record record = record_of(kind, made);
  record.requested_bytes = made.shard.bytes;
  held_.add(record);
}

void JaxRecords::add_frees(std::span<const Shard> shards) {
  for (const Shard& shard : shards) {
    if (shard.id != 0) held_.add(record_of(RecordKind::kTensorDeallocation, shard));
    if (shard.traced != 0) held_.pool(shard.device->pool).let_go(shard.traced);
  }
}

// The name must last.
void JaxRecords::add_name(std::span<const Shard> shards, const std::string& name) {
  for (const Shard& shard : shards) {
    Record record = record_of(RecordKind::kTensorOutput, shard);
    record.name = name;
    record.address = address_of(shard);
    if (!name.empty() && (shard.id != 0 || record.address != 0)) held_.add(record);
  }
}

AgentFact JaxRecords::with_buffers(const ::memlog::Record& holder) {
  auto message = std::make_shared<::memlog::Record>(holder);
  for (const uint64_t array : holder.holder().jax_array()) {
    const auto found = arrays_.find(array);
    if (found == arrays_.end()) continue;
    for (const Shard& shard : found->second) {
      ::memlog::Holder::Buffer& buffer = *message->mutable_holder()->add_buffer();
      buffer.set_allocator_name(shard.device->allocator());
      buffer.set_allocation_id(shard.id);
      buffer.set_address(address_of(shard));
    }
  }
  return {std::move(message)};
}

uint64_t JaxRecords::address_of(const Shard& shard) {
  return shard.traced == 0 ? 0 : held_.pool(shard.device->pool).address_of(shard.traced);
}

std::vector<JaxRecords::Shard> JaxRecords::take_array(uint64_t number) {
  const auto found = arrays_.find(number);
  if (found == arrays_.end()) return {};
  std::vector<Shard> shards = std::move(found.value());
  arrays_.erase(found);
  return shards;
}

// Null unless the record is of the trace of one.
JaxRecords::Device* JaxRecords::device_with_pool(const Record& record) {
  if (family_of(record.kind) != RecordFamily::kTrace) return nullptr;
  for (auto& [id, device] : devices_) {
    if (!device.pool.empty() && device.pool == record.allocator) return &device;
  }
  return nullptr;
}

Record JaxRecords::record_of(RecordKind kind, const Shard& shard) const {
  Record record{.kind = kind, .thread = thread_, .allocation_id = shard.id, .time_micros = time_micros_};
  if (shard.device != nullptr) record.allocator = shard.device->allocator();
  return record;
}

Record JaxRecords::record_of(RecordKind kind, const Made& made) const {
  Record record = record_of(kind, made.shard);
  record.name = made.array->name;
  record.dtype = made.array->dtype;
  record.shape = made.array->shape;
  record.has_shape = kind != RecordKind::kRawAllocation;
  return record;
}

}  // namespace mlog

#include "replay/agent_replay.h"

#include <algorithm>
#include <array>

#include "memlog.pb.h"

namespace mlog {
namespace {

namespace pb = ::memlog;

// Every size and count in a fact goes through this. No sum of them can then overflow.
Bytes within_bounds(int64_t amount) { return std::clamp<Bytes>(amount, 0, kMaxBytes); }

PhaseKind to_phase_kind(pb::Loop::Kind kind) {
  constexpr std::array kKinds{PhaseKind::kLoop,   PhaseKind::kFit,   PhaseKind::kEvaluate, PhaseKind::kPredict,
                              PhaseKind::kEpochs, PhaseKind::kSuite, PhaseKind::kTest,     PhaseKind::kCell};
  return pb::Loop::Kind_IsValid(kind) ? kKinds.at(static_cast<size_t>(kind)) : PhaseKind::kLoop;
}

LoopRecord to_loop_record(const pb::Loop& loop) {
  return {.phase = {.kind = to_phase_kind(loop.kind()),
                    .source = loop.source(),
                    .name = loop.name(),
                    .validates = loop.validates()},
          .id = loop.id(),
          .parent = loop.parent(),
          .in_generator = loop.in_generator(),
          .never_trains = loop.never_trains()};
}

DatasetBuffer to_dataset_buffer(const pb::DatasetBuffer& message) {
  DatasetBuffer buffer{message.source(), {}, {}, message.is_cache()};
  if (message.elements() > 0) buffer.elements = within_bounds(message.elements());
  for (const int64_t bytes : message.tensor_bytes()) buffer.tensor_bytes.push_back(within_bounds(bytes));
  return buffer;
}

std::optional<double> share_filled(int64_t length, int64_t capacity) {
  if (length <= 0 || capacity < length) return std::nullopt;
  return static_cast<double>(length) / static_cast<double>(capacity);
}

HeapWalk to_heap_walk(const pb::HeapWalk& message, const HostSample& sample) {
  const auto change = [](int64_t amount) { return std::clamp<Bytes>(amount, -kMaxBytes, kMaxBytes); };
  HeapWalk walk{sample,
                change(message.reachable_gain()),
                change(message.garbage_gain()),
                change(message.agents_gain()),
                within_bounds(message.mapped_shared_bytes()),
                message.garbage_source()};
  for (const pb::HeapWalk::Holder& holder : message.holder()) {
    walk.holders.push_back({holder.path(), holder.in_library(), within_bounds(holder.bytes()),
                            within_bounds(holder.gain()), std::nullopt, holder.source(), holder.graph_source(),
                            holder.function(), holder.trimmed_at()});
    // One that gains without getting longer has growing items, which its bound says nothing of.
    if (holder.items_gained() > 0) walk.holders.back().share_filled = share_filled(holder.length(), holder.capacity());
  }
  for (const pb::HeapWalk::Leftover& each : message.leftover()) {
    walk.leftovers.push_back(
        {each.source(), each.op(), within_bounds(each.bytes()), each.is_kernel(), each.is_by_keras()});
  }
  return walk;
}

}  // namespace

std::optional<Iteration> iteration_in(const AgentFact& fact) {
  if (!fact.message->has_iteration()) return std::nullopt;
  const pb::Iteration& iteration = fact.message->iteration();
  return Iteration{iteration.loop(), iteration.fetched(), iteration.first()};
}

void AgentReplay::on_fact(PlacedFact& placed, StepDetector& steps, Books& books) {
  const pb::Record& message = *placed.fact.message;
  const Time now = placed.time;
  report_.has_agent = true;
  if (message.has_host_memory()) {
    add_host_memory(message.host_memory(), books);
  } else if (message.has_rss_rise()) {
    add_rss_rise(message.rss_rise(), books);
  } else if (message.has_heap_walk()) {
    add_heap_walk(placed);
  } else if (message.has_agent_start()) {
    report_.pid = message.agent_start().pid();
    if (const Bytes memory = within_bounds(message.agent_start().memory_bytes())) report_.machine_memory = memory;
  } else if (message.has_hook_failure()) {
    report_.hooks_off.insert(message.hook_failure().hook());
  } else if (message.has_python_data()) {
    report_.python_data = within_bounds(report_.python_data + within_bounds(message.python_data().more_bytes()));
  } else if (message.has_dataset_buffer()) {
    report_.dataset_buffers.push_back(to_dataset_buffer(message.dataset_buffer()));
  } else if (message.has_op_site()) {
    const pb::OpSite& site = message.op_site();
    code_.define(site);
    note_framework(code_.site(site.id()));
    for (const pb::OpSite::Program::Donation& each : site.program().donation()) {
      report_.donations[{names_.kernel(each.result()), code_.site(site.id()).maker.place}].insert(each.argument());
    }
    // Each trace of a function has a name of its own, and so a site of its own when it is first called.
    const std::optional<std::string_view> function = python_name_of(site.op());
    if (function && !is_loaded_function(*function) && traces_.insert(site.op()).second) {
      count_remade(report_.traced_functions, function_index_, {std::string(*function), site.source()}, placed.span);
    }
  } else if (message.has_compilation()) {
    add_compilation(message.compilation(), placed.span);
  } else if (message.has_computed_allocator()) {
    report_.computed_allocators.insert(names_.allocator(message.computed_allocator().allocator_name()));
  } else if (message.has_snapshot()) {
    report_.is_snapshot = true;
  } else if (message.has_graph()) {
    code_.define(message.graph());
  } else if (message.has_loop()) {
    steps.loops().define(to_loop_record(message.loop()));
  } else if (message.has_end_of_data()) {
    steps.loops().cancel_iteration(message.end_of_data().loop());
  } else if (message.has_model_made()) {
    count_remade(report_.models, model_index_, {"", message.model_made().source()}, placed.span);
  } else if (message.has_holder()) {
    add_holder(placed, books);
  } else if (message.has_variable()) {
    const pb::Variable& variable = message.variable();
    const PlaceId place = names_.place({variable.source(), variable.layer()});
    variable_by_id_[variable.id()] = report_.variables.size();
    report_.variables.push_back(
        {variable.name(), within_bounds(variable.bytes()), variable.of_optimizer(), place, {now}});
  } else if (message.has_variable_gone()) {
    const auto known = variable_by_id_.find(message.variable_gone().id());
    if (known != variable_by_id_.end()) report_.variables[known->second].life.last = now;
  } else if (message.has_batch()) {
    note_batch(within_bounds(message.batch().size()), placed.span);
  }
}

void AgentReplay::add_host_memory(const pb::HostMemory& memory, Books& books) {
  // What the recorder has seen meanwhile may have been a walk's own memory.
  agents_peak_ = std::max({agents_peak_, within_bounds(memory.peak_bytes()), within_bounds(memory.resident_bytes())});
  report_.peak_rss = agents_peak_;
  report_.last_rise.reset();
  if (memory.resident_bytes() == 0 && memory.probes_peak_bytes() == 0) report_.exit_time = books.position().time;
  if (memory.anonymous_bytes() <= 0) return;
  HostSample sample{.shared = within_bounds(memory.shared_bytes()),
                    .in_threads_arenas = within_bounds(memory.threads_arenas_bytes())};
  sample.own = within_bounds(within_bounds(memory.anonymous_bytes()) + sample.shared);
  if (memory.malloc_free_bytes() > 0) sample.malloc_free = within_bounds(memory.malloc_free_bytes());
  host_.on_sample(sample, books, report_.host_samples);
}

void AgentReplay::add_rss_rise(const pb::RssRise& rise, Books& books) {
  report_.peak_rss = std::max(report_.peak_rss, within_bounds(rise.resident_bytes()));
  report_.last_rise.reset();
  const Bytes gain = within_bounds(rise.gain());
  if (gain == 0) return;
  const Bytes pools_before = report_.host_samples.empty() ? 0 : report_.host_samples.back().in_pools;
  LastRise& last = report_.last_rise.emplace();
  last.bytes = gain;
  last.outside_pools = gain - std::clamp<Bytes>(host_.in_pools(books) - pools_before, 0, gain);
  if (const JobCode::Site* op = place_finder_.latest_op()) last.op_source = names_[op->maker.place].source;
}

void AgentReplay::add_heap_walk(PlacedFact& placed) {
  const auto first = std::ranges::lower_bound(report_.host_samples, placed.time, {}, &HostSample::time);
  const auto end = std::ranges::upper_bound(report_.host_samples, placed.time, {}, &HostSample::time);
  if (placed.sampled == 0 || placed.sampled > end - first) placed.sampled = end - first;
  const auto later = first + placed.sampled;
  if (later == report_.host_samples.begin()) return;
  report_.walks.push_back(to_heap_walk(placed.fact.message->heap_walk(), *std::prev(later)));
}

void AgentReplay::add_holder(PlacedFact& placed, Books& books) {
  const pb::Holder& holder = placed.fact.message->holder();
  std::vector<HolderScan>& scans = report_.scans;
  if (scans.empty() || scans.back().number != holder.scan()) {
    // Each scan sorts all live buffers. The agent makes a few for each loop, and a test suite has many loops.
    constexpr size_t kScansAlwaysTaken = 256;
    constexpr size_t kMostBuffersScanned = 16'000'000;
    if (scans.size() >= kScansAlwaysTaken && buffers_scanned_ > kMostBuffersScanned) return;
    buffers_scanned_ += books.buffers().live_count();
    scans.push_back({holder.scan(), placed.time});
    extents_.clear();
    for (const Buffer* buffer : books.buffers().by_address()) {
      extents_.push_back({buffer->address, {buffer->born, buffer->site, buffer->bytes}});
    }
  }
  Holding holding{.path = holder.path(), .array_bytes = within_bounds(holder.array_bytes())};
  holding.untouched_bytes = std::min(within_bounds(holder.untouched_bytes()), holding.array_bytes);
  holding.tensors = within_bounds(holder.tensors());
  placed.sampled += holder.address_size() + holder.jax_array_size();
  if (placed.sampled > 0)
    holding.tensors_for_each = static_cast<double>(holding.tensors) / static_cast<double>(placed.sampled);
  holding.models = within_bounds(holder.models());
  const std::optional<double> filled = share_filled(holder.length(), holder.capacity());
  if (filled && !has_growing_items(holding, holder.length())) holding.share_filled = filled;
  find_held(holder, books, placed.held);
  holding.buffers = placed.held;
  if (!holding.buffers.empty() || holding.array_bytes > 0 || holding.models > 0) {
    scans.back().holdings.push_back(std::move(holding));
  }
}

// Finds the live buffers behind the addresses in a scan of the user's variables.
void AgentReplay::find_held(const pb::Holder& holder, Books& books, std::vector<HeldBuffer>& held) {
  std::vector<uint64_t> addresses(holder.address().begin(), holder.address().end());
  for (const pb::Holder::Buffer& each : holder.buffer()) {
    if (each.address() != 0) {
      addresses.push_back(each.address());
    } else if (const Buffer* buffer =
                   books.buffers().find(names_.allocator(each.allocator_name()), each.allocation_id())) {
      held.push_back({buffer->born, buffer->site, buffer->bytes});
    }
  }
  for (const uint64_t address : addresses) {
    if (address == 0) continue;
    // A slice points into the middle of its buffer.
    const auto after = std::ranges::upper_bound(extents_, address, {}, &Extent::address);
    if (after == extents_.begin()) continue;
    const auto& [start, buffer] = *std::prev(after);
    if (address - start < static_cast<uint64_t>(buffer.bytes)) held.push_back(buffer);
  }
}

// A container's bound says nothing of a list inside it. Items that only take turns vary by less than half.
bool AgentReplay::has_growing_items(const Holding& now, int64_t length) {
  const Contents present{length, now.tensors, now.array_bytes};
  Contents& first = containers_[now.path];
  if (first.length != length) first = present;
  return now.tensors - first.tensors > first.tensors / 2 || now.array_bytes - first.array_bytes > first.array_bytes / 2;
}

// A job may take its data from one, or a few random numbers, and train with the other.
void AgentReplay::note_framework(const JobCode::Site& site) {
  Use& use = site.is_jaxs ? use_of_jax_ : use_of_tensorflow_;
  use = std::max({use, Use::kSome, site.traits.runs_model ? Use::kRunsModel : Use::kNone,
                  site.traits.gradient ? Use::kTrains : Use::kNone});
  report_.framework = has_seen_jax() && use_of_jax_ >= use_of_tensorflow_ ? Framework::kJax : Framework::kTensorFlow;
}

void AgentReplay::add_compilation(const pb::Compilation& compilation, SpanIndex span) {
  constexpr std::array kChanges{CallChange::Kind::kUnknown, CallChange::Kind::kShape, CallChange::Kind::kStaticArgument,
                                CallChange::Kind::kStructure, CallChange::Kind::kNewFunction};
  const size_t kind =
      pb::Compilation::Change_IsValid(compilation.change()) ? static_cast<size_t>(compilation.change()) : 0;
  count_remade(report_.traced_functions, function_index_, {compilation.function(), compilation.source()}, span).change =
      CallChange{kChanges.at(kind), compilation.argument(), compilation.before(), compilation.after()};
}

void AgentReplay::note_batch(int64_t size, SpanIndex span) {
  // Only the first steps' batches are asked for, and the loops before those may be long.
  constexpr size_t kMostBatches = 100'000;
  std::vector<SeenBatch>& batches = report_.batches;
  const bool is_first_in_span = batches.empty() || batches.back().span != span;
  if (size > 0 && is_first_in_span && batches.size() < kMostBatches) batches.push_back({span, size});
}

void AgentReplay::note_batch_of(ShapeId fetched, SpanIndex span) {
  const std::vector<int64_t> shape = names_[fetched].value_or(std::vector<int64_t>());
  if (!shape.empty()) note_batch(shape.front(), span);
}

Remade& AgentReplay::count_remade(std::vector<Remade>& list, RemadeIndex& index, Remade made, SpanIndex span) {
  const auto [entry, added] = index.try_emplace({made.name, made.source}, list.size());
  if (added) list.push_back(std::move(made));
  list[entry->second].spans.push_back(span);
  return list[entry->second];
}

BlockId AgentReplay::find_block(XlaJoin& programs, Bytes requested) {
  const JobCode::Site* function = place_finder_.latest_function();
  if (function != nullptr) {
    const BlockId block = programs.find(requested, code_, function->graph);
    if (names_[block].is_from_cache) report_.programs_from_cache.insert(names_[function->kernel]);
    return block;
  }
  // An eager op's result may happen to have the size.
  if (place_finder_.latest_call().began != kNever) return {};
  return programs.find(requested, code_, {});
}

AgentReport AgentReplay::finish() && {
  report_.made_by_datasets = place_finder_.made_by_datasets();
  return std::move(report_);
}

}  // namespace mlog

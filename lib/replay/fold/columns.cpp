#include "replay/fold/columns.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

namespace mlog {
namespace {

// Stored files have positions in these lists, so a new value goes at the end.
constexpr std::array kStoredSpanKinds{SpanKind::kSetUp,    SpanKind::kMarker,      SpanKind::kSession,
                                      SpanKind::kCall,     SpanKind::kDatasetCall, SpanKind::kIteration,
                                      SpanKind::kAfterLoop};
constexpr std::array kStoredOrigins{Origin::kTensor,  Origin::kRaw,    Origin::kInferred,
                                    Origin::kUnnamed, Origin::kCalled, Origin::kUnsized};
constexpr std::array kStoredPhases{OpPhase::kUnknown,  OpPhase::kInput,  OpPhase::kForward,
                                   OpPhase::kBackward, OpPhase::kUpdate, OpPhase::kInFunction};
constexpr std::array kStoredReaches{Reach::kUnknown, Reach::kNotYetOutput, Reach::kPassedOn, Reach::kOneKernel};
constexpr std::array kStoredSiteKinds{SiteKind::kKernel, SiteKind::kUnnamed};
constexpr std::array kStoredGroupings{GroupBy::kKernel, GroupBy::kScope, GroupBy::kDtype, GroupBy::kLayer,
                                      GroupBy::kLine};

class ColumnWalk {
 public:
  explicit ColumnWalk(ColumnVisitor& visitor) : visitor_(visitor) {}

  void visit(Fold& fold) {
    number("start", fold.start);
    number("end", fold.end);
    number("start_span", fold.start_span);
    visit(fold.steps);
    visit(fold.books);
    list("pools", fold.pools);
    visit(fold.agent);
  }

 private:
  using Name = ColumnVisitor::Name;

  template <typename Integer>
  void through(void (ColumnVisitor::*show)(Name, int64_t&), Name column, Integer& value) {
    auto wide = static_cast<int64_t>(value);  // NOLINT(bugprone-signed-char-misuse): it is a number.
    (visitor_.*show)(column, wide);
    value = static_cast<Integer>(wide);
  }
  void number(Name column, auto& value) { through(&ColumnVisitor::number, column, value); }
  void amount(Name column, auto& value) { through(&ColumnVisitor::amount, column, value); }
  void span(Name column, SpanIndex& value) { through(&ColumnVisitor::span, column, value); }
  void time(Name column, Time& value) { visitor_.time(column, value); }
  void name(Name column, auto& value) { visitor_.name(column, value); }

  // For a value that is seldom anything but `usual`. Returns whether it is something else.
  template <typename Value>
  bool is_unusual(Name column, Value& value, Value usual) {
    bool differs = value != usual;
    number(column, differs);
    if (!differs) value = usual;
    return differs;
  }

  // One less is stored, which is nearly always 0.
  void count(Name column, uint32_t& value) {
    uint32_t more = value - 1;
    amount(column, more);
    value = std::max(more + 1, uint32_t{1});
  }

  template <typename Value, size_t kCount>
  void choice(Name column, Value& value, const std::array<Value, kCount>& stored) {
    auto position = static_cast<size_t>(std::ranges::find(stored, value) - stored.begin());
    number(column, position);
    value = stored.at(std::min(position, kCount - 1));
  }

  template <typename Value, typename Visit>
  void optional(Name column, std::optional<Value>& value, Visit visit_value) {
    bool is_present = value.has_value();
    number(column, is_present);
    if (is_present) visit_value(value ? *value : value.emplace());
  }

  template <typename Item, typename Visit>
  void list(Name column, std::vector<Item>& items, Visit visit_item) {
    size_t length = items.size();
    through(&ColumnVisitor::length, column, length);
    items.resize(length);
    for (Item& item : items) visit_item(item);
  }

  template <typename Item>
  void list(Name column, std::vector<Item>& items) {
    list(column, items, [this](Item& item) { this->visit(item); });
  }

  void visit(FoldedSteps& steps) {
    list("spans", steps.spans);
    list("earlier_spans", steps.earlier_spans, [&](std::pair<SpanIndex, Span>& each) {
      span("earlier_span", each.first);
      visit(each.second);
    });
    list("merged", steps.merged, [&](SpanNumbers::Merged& merged) {
      SpanIndex spans = merged.end - merged.first;
      span("merged.first", merged.first);
      amount("merged.spans", spans);
      merged.end = merged.first + spans;
    });
    list("functions", steps.functions);
    list("calls", steps.open_calls, [&](FoldedCall& call) {
      span("call.span", call.span);
      list("call.kernels", call.kernels, [&](KernelId& kernel) { name("call.kernel", kernel); });
      name("call.sample", call.sample);
      number("call.sample_bytes", call.sample_bytes);
      visit(call.work_before);
      visit(call.work_by_end);
    });
    list("loops", steps.loops);
    list("dataset_calls", steps.dataset_calls, [&](int64_t& id) { number("dataset_call", id); });
    number("dataset_arguments_may_train", steps.dataset_arguments_may_train);
    visit(steps.progress.work);
    time("last_activity", steps.progress.last_activity);
    number("active_loop", steps.active_loop);
    number("loop_of_span", steps.loop_of_span);
    number("active_thread", steps.active_thread);
    number("is_beside_its_records", steps.is_beside_its_records);
    list("folded", steps.folded, [&](TimeWindow& window) {
      time("folded.first", window.first);
      time("folded.last", window.last);
    });
  }

  void visit(Work& work) {
    amount("work.allocations", work.allocations);
    amount("work.bytes", work.bytes);
  }

  void visit(Span& each) {
    choice("span.kind", each.kind, kStoredSpanKinds);
    number(each.is_from_agent() ? "span.loop" : "span.step_id", each.step_id);
    time("span.first", each.first);
    time("span.last", each.last);
    span("span.last_span", each.last_span);
    count("span.count", each.count);
    number("span.announced", each.announced);
    if (each.is_from_agent()) return;
    if (is_unusual("span.has_function", each.function, kNoFunction)) number("span.function", each.function);
    number("span.kernel_runs", each.kernel_runs);
    number("span.distinct_kernels", each.distinct_kernels);
    name("span.first_kernel", each.first_kernel);
  }

  void visit(FoldedFunction& folded) {
    Function& function = folded.function;
    name("function.sample", function.sample);
    number("function.kernel_count", function.kernels);
    number("function.trains", function.trains);
    number("function.only_prepares", function.only_prepares);
    span("function.first_call", function.first_call);
    span("function.last_call", function.last_call);
    for (Work* work : {&function.work_before, &function.work_by_end, &function.work_inside}) visit(*work);
    list("function.kernels", folded.kernels, [&](KernelId& kernel) { name("function.kernel", kernel); });
  }

  void visit(OpTraits& traits) {
    number("traits.gradient", traits.gradient);
    number("traits.updates_weights", traits.updates_weights);
    number("traits.makes_variable", traits.makes_variable);
    number("traits.uses_iterator", traits.uses_iterator);
    number("traits.runs_model", traits.runs_model);
  }

  void visit(FoldedLoop& folded) {
    LoopRecord& loop = folded.loop;
    number("loop.id", loop.id);
    number("loop.thread", loop.thread);
    amount("loop.iterations", loop.phase.iterations);
    amount("loop.iterations_with_new_variables", loop.iterations_with_new_variables);
    amount("loop.last_with_new_variables", loop.last_with_new_variables);
    amount("loop.last_outer_iteration", loop.last_outer_iteration);
    number("loop.is_part_of_a_step", loop.phase.is_part_of_a_step);
    number("loop.fetches", loop.fetches);
    number("loop.has_training_inside", loop.has_training_inside);
    visit(loop.traits);
    visit(loop.own_traits);
    visit(loop.work);
    amount("loop.earlier_rounds", folded.earlier_rounds);
    time("loop.end_of_earlier", folded.end_of_earlier);
    list("loop.rounds", loop.phase.rounds, [&](Round& round) {
      time("round.first", round.time.first);
      time("round.last", round.time.last);
      span("round.span", round.span);
      number("round.begins_pass", round.begins_pass);
      count("round.count", round.count);
    });
  }

  void visit(FoldedBooks& books) {
    list("accounts", books.accounts);
    list("buffers", books.buffers);
    list("guesses", books.guesses);
    list("totals", books.totals, [&](FoldedTotal& total) {
      visit(total.example);
      change("total.count", "total.is_negative", total.count);
      change("total.bytes", "total.is_negative", total.bytes);
      change("total.requested", "total.is_negative", total.requested);
      amount("total.temporary", total.temporary);
    });
    list("peaks", books.peaks, [&](GroupPeak& peak) {
      choice("group.by", peak.by, kStoredGroupings);
      name("group.allocator", peak.member.allocator);
      name("group.kernel", peak.member.kernel);
      name("group.place", peak.member.place);
      number("group.dtype", peak.member.dtype.number);
      amount("group.peak", peak.bytes);
    });
    list("blocks", books.blocks, [&](FoldedBlock& block) {
      amount("block.bytes", block.bytes);
      visitor_.text("block.function", block.function);
    });
    list("sites", books.sites);
    list("sizes", books.sizes, [&](FoldedSize& size) {
      name("size.allocator", size.allocator);
      number("size.band", size.band);
      visit(size.levels);
    });
    number("tick", books.tick);
    list("stretches", books.stretch_starts, [&](Time& start) { time("stretch.start", start); });
    amount("stretch_length", books.stretch_length);
    amount("allocations_in_stretch", books.allocations_in_stretch);
    amount("made_in_graphs", books.made_in_graphs);
    amount("output_in_graphs", books.output_in_graphs);
    amount("overflowing_sizes", books.overflowing_sizes);
    number("has_folded_piles", books.has_folded_piles);
  }

  void visit(AllocatorPeak& peak) {
    amount("peak.bytes", peak.bytes);
    time("peak.time", peak.time);
    span("peak.span", peak.span);
    span("peak.owner", peak.owner);
  }

  void visit(AllocationTotals& totals) {
    amount("account.allocations", totals.count);
    amount("account.allocated", totals.bytes);
    amount("account.estimated_sizes", totals.estimated_sizes);
    number("account.traced", totals.traced);
    std::vector<std::pair<int64_t, Bytes>> special(totals.bytes_by_special_step_id.begin(),
                                                   totals.bytes_by_special_step_id.end());
    list("account.special_ids", special, [&](std::pair<int64_t, Bytes>& each) {
      number("special.id", each.first);
      change("special.bytes", "special.is_negative", each.second);
    });
    totals.bytes_by_special_step_id = {special.begin(), special.end()};
  }

  // A corrected size or guess may leave a sum below 0.
  void change(Name column, Name sign_column, Bytes& value) {
    bool is_negative = value < 0;
    Bytes size = is_negative ? -value : value;
    number(sign_column, is_negative);
    amount(column, size);
    value = is_negative ? -size : size;
  }

  void visit(IdCensus& ids) {
    for (int64_t* count : {&ids.seen, &ids.inferred, &ids.consecutive, &ids.round_jumps, &ids.unmatched_frees,
                           &ids.without_id, &ids.kernel_bytes_without_id, &ids.collisions}) {
      amount("ids.count", *count);
    }
    number("ids.lowest", ids.lowest);
    number("ids.highest", ids.highest);
    ids.lowest = std::max<int64_t>(ids.lowest, 0);
    ids.highest = std::max(ids.highest, ids.lowest);
  }

  void visit(FoldedAccount& folded) {
    Account& account = folded.account;
    name("account.allocator", folded.allocator);
    number("account.has_buffers", account.has_buffers);
    visit(account.peak);
    visit(account.repeatable.requested);
    amount("account.python_data", account.repeatable.python_data);
    optional("account.has_reported_peak", account.reported_peak, [&](ReportedPeak& reported) {
      amount("reported.bytes", reported.bytes);
      optional("reported.has_span", reported.span, [&](SpanIndex& index) { span("reported.span", index); });
    });
    visit(account.totals);
    visit(account.ids);
    number("account.previous_id", folded.previous_id);
    amount("account.regions", account.regions.count);
    amount("account.first_region", account.regions.first);
    list("account.segments", account.history.segments, [&](Segment& segment) {
      span("segment.span", segment.span);
      amount("segment.start", segment.start);
      amount("segment.peak", segment.peak);
      amount("segment.repeatable_peak", segment.repeatable_peak);
      change("segment.allocated", "segment.is_negative", segment.allocated);
      // Only an allocator without a trace has frees that this must place.
      if (!account.totals.traced) number("segment.highest_id_before", segment.highest_id_before);
    });
    list("account.overruns", folded.overruns, [&](std::pair<SpanIndex, Overrun>& each) {
      span("overrun.span", each.first);
      change("overrun.allocated", "overrun.is_negative", each.second.allocated);
      amount("overrun.peak", each.second.peak_in_last_span);
    });
  }

  void visit(Buffer& buffer) {
    name("buffer.allocator", buffer.allocator);
    name("buffer.kernel", buffer.kernel);
    name("buffer.later_name", buffer.later_name);
    name("buffer.place", buffer.place);
    name("buffer.callers", buffer.callers);
    name("buffer.shape", buffer.shape);
    number("buffer.dtype", buffer.dtype.number);
    number("buffer.block", buffer.block.index);
    choice("buffer.origin", buffer.origin, kStoredOrigins);
    choice("buffer.phase", buffer.phase, kStoredPhases);
    choice("buffer.reach", buffer.reach, kStoredReaches);
    number("buffer.special_step_id", buffer.special_step_id);
    amount("buffer.requested", buffer.requested);
    Bytes padding = buffer.bytes - buffer.requested;
    change("buffer.padding", "buffer.is_short", padding);
    buffer.bytes = std::max<Bytes>(buffer.requested + padding, 0);
    visit_life(buffer);
  }

  void visit_life(Buffer& buffer) {
    bool is_corrected = buffer.counted_from != buffer.born;
    number("buffer.is_corrected", is_corrected);
    visitor_.birth("buffer.born", buffer.born);
    if (is_corrected) time("buffer.counted_from", buffer.counted_from);
    buffer.counted_from = is_corrected ? std::max(buffer.counted_from, buffer.born) : buffer.born;
    span("buffer.owner", buffer.owner);
    if (!is_unusual("buffer.is_freed", buffer.freed, kNever)) return;
    time("buffer.freed", buffer.freed);
    span("buffer.freed_span", buffer.freed_span);
    number("buffer.free_logged", buffer.free_logged);
    number("buffer.superseded", buffer.superseded);
  }

  void visit(FoldedBuffer& folded) {
    visit(folded.buffer);
    number("buffer.id", folded.buffer.id);
    number("buffer.address", folded.buffer.address);
    number("buffer.is_set_aside", folded.is_set_aside);
    number("buffer.traced", folded.traced);
    number("buffer.recorded", folded.recorded);
    number("buffer.raw", folded.raw);
    number("buffer.exact", folded.exact);
    number("buffer.id_correction", folded.id_correction);
  }

  void visit(FoldedSite& site) {
    name("site.allocator", site.key.allocator);
    choice("site.kind", site.key.kind, kStoredSiteKinds);
    name("site.kernel", site.key.kernel);
    name("site.place", site.key.place);
    amount("site.peak", site.peak);
    visitor_.birth("site.peak_time", site.peak_time);
    visit(site.levels);
  }

  void visit(FoldedLevels& levels) {
    amount("lowest.requested", levels.lowest.requested);
    amount("lowest.held", levels.lowest.held);
    amount("lowest.buffers", levels.lowest.buffers);
    number("life.spans", levels.longest_life_in_spans);
    number("life.events", levels.longest_life_in_events);
    number("life.by_step", levels.histories.by_step.longest_life);
    number("life.by_stretch", levels.histories.by_stretch.longest_life);
    number("history.thinned", levels.histories.by_step.thinned);
    for (History* history : {&levels.histories.by_step, &levels.histories.by_stretch}) {
      list("history.points", history->points, [&](LevelPoint& point) {
        number("point.place", point.place);
        number("point.tick", point.tick);
        amount("point.requested", point.requested);
        amount("point.held", point.held);
        amount("point.buffers", point.buffers);
      });
    }
  }

  void visit(FoldedRegion& region) {
    number("region.address", region.address);
    amount("region.bytes", region.bytes);
    amount("region.used", region.used);
  }

  void visit(FoldedPool& pool) {
    name("pool.allocator", pool.allocator);
    number("pool.traced", pool.traced);
    number("pool.last_id", pool.last_id);
    amount("pool.allocations", pool.allocations);
    number("pool.joins_regions", pool.joins_regions);
    list("pool.regions", pool.regions);
    list("pool.announced_frees", pool.announced_frees, [&](int64_t& id) { number("announced_free", id); });
  }

  void visit(FoldedAgent& agent) {
    number("agent.is_present", agent.is_present);
    list("facts", agent.facts);
    list("samples", agent.samples);
    list("batches", agent.batches, [&](SeenBatch& batch) {
      span("batch.span", batch.span);
      amount("batch.size", batch.size);
    });
    amount("agent.own_peak_rss", agent.agents_peak);
    amount("agent.peak_rss", agent.peak_rss);
    if (is_unusual("agent.has_exited", agent.exit_time, kNever)) time("agent.exit_time", agent.exit_time);
    optional("agent.has_last_rise", agent.last_rise, [&](LastRise& rise) {
      amount("rise.bytes", rise.bytes);
      amount("rise.outside_pools", rise.outside_pools);
      optional("rise.has_op", rise.op_source, [&](std::string& source) { visitor_.text("rise.source", source); });
    });
    list("host_pools", agent.pools, [&](FoldedHostPool& pool) {
      name("host_pool.allocator", pool.allocator);
      amount("host_pool.resident", pool.resident);
      list("host_pool.regions", pool.regions);
    });
    list("new_sizes", agent.new_sizes, [&](Bytes& size) { number("new_size", size); });
    number("agent.has_new_size", agent.has_new_size);
    list("ops", agent.running, [&](FoldedOp& op) {
      number("op.thread", op.thread);
      number("op.site", op.site);
      time("op.began", op.began);
    });
    list("threads", agent.threads, [&](std::pair<uint32_t, bool>& thread) {
      number("thread.id", thread.first);
      number("thread.is_input", thread.second);
    });
    name("agent.input_place", agent.input_place);
    list("dataset_makers", agent.made_by_datasets, [&](std::pair<KernelId, PlaceId>& maker) {
      name("dataset_maker.kernel", maker.first);
      name("dataset_maker.place", maker.second);
    });
    list("cached_programs", agent.programs_from_cache,
         [&](std::string& each) { visitor_.text("cached_program", each); });
  }

  void visit(PlacedFact& fact) {
    time("fact.time", fact.time);
    span("fact.span", fact.span);
    amount("fact.sampled", fact.sampled);
    list("fact.held", fact.held, [&](HeldBuffer& held) {
      visitor_.birth("held.born", held.born);
      number("held.site", held.site);
      amount("held.bytes", held.bytes);
    });
  }

  void visit(HostSample& sample) {
    time("sample.time", sample.time);
    count("sample.count", sample.count);
    amount("sample.own", sample.own);
    amount("sample.in_pools", sample.in_pools);
    amount("sample.shared", sample.shared);
    amount("sample.new_sizes", sample.new_sizes);
    optional("sample.has_malloc", sample.malloc_free, [&](Bytes& free) {
      amount("sample.malloc_free", free);
      amount("sample.in_threads_arenas", sample.in_threads_arenas);
    });
  }

  ColumnVisitor& visitor_;
};

class Renumberer final : public ColumnVisitor {
 public:
  explicit Renumberer(const Renumbering& to) : to_(to) {}

  void time(Name /*column*/, Time& value) override { value = to_.time(value); }
  void birth(Name /*column*/, Time& value) override { value = to_.birth(value); }
  void span(Name /*column*/, int64_t& value) override { value = to_.span(value); }

 private:
  const Renumbering& to_;
};

}  // namespace

void visit_columns(ColumnVisitor& visitor, Fold& fold) { ColumnWalk(visitor).visit(fold); }

void renumber(Fold& fold, const Renumbering& to) {
  Renumberer renumberer(to);
  visit_columns(renumberer, fold);
}

}  // namespace mlog

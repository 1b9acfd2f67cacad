#include <algorithm>
#include <array>

#include "answer/answer.h"
#include "answer/labels.h"
#include "base/text.h"
#include "render/document.h"
#include "tf/allocators.h"
#include "timeline/timeline.h"

namespace mlog {
namespace {

constexpr std::string_view kAllocateEvent = "allocate";
constexpr std::string_view kFreeEvent = "free";

std::vector<RowStream::StreamColumn> timeline_columns(const Names& names, const Steps& steps,
                                                      const Accounts& accounts) {
  constexpr size_t kSizeWidth = 8;
  size_t allocator_width = 1;
  for (const AllocatorId id : accounts.reported)
    allocator_width = std::max(allocator_width, display_width(short_allocator_name(names[id])));
  size_t step_width = 1;
  if (!steps.list.empty()) step_width = std::to_string(steps.list.back().number).size();
  return {{{"event", "EVENT"}, false, kAllocateEvent.size()},
          {{"step", "STEP"}, true, step_width},
          {{"allocator", allocator_heading(accounts)}, false, allocator_width},
          {{"bytes", "SIZE"}, true, kSizeWidth},
          {{"live_bytes", "LIVE"}, true, kSizeWidth},
          {{"", "KERNEL"}},
          {{"kernel", ""}},
          {{"allocation_id", ""}},
          {{"inferred", ""}},
          {{"correction", ""}},
          {{"source", ""}},
          {{"layer", ""}}};
}

// Writes each allocation and free as a second pass over the log meets it.
class TimelineWriter final : public BufferObserver {
 public:
  TimelineWriter(const Session& session, TimelineLimits limits, OutputFormat format, const Screen& screen,
                 Output& output);

  void on_allocate(const Buffer& buffer, const Moment& moment) override;
  void on_free(const Buffer& buffer, const Moment& moment) override;
  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override;
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override {
    on_amend(freed, survivor, moment);
  }
  void finish() { rows_.finish(); }

 private:
  struct Change {
    std::string_view event;
    Bytes bytes;
    SpanIndex span;
    bool is_correction = false;
  };

  void add(const Change& change, const Buffer& buffer, const Moment& moment);

  const Names& names_;
  const Steps& steps_;
  const Selection& selection_;
  TimelineLimits limits_;
  RowStream rows_;
  size_t written_ = 0;
};

TimelineWriter::TimelineWriter(const Session& session, TimelineLimits limits, OutputFormat format, const Screen& screen,
                               Output& output)
    : names_(session.names()),
      steps_(session.run().steps),
      selection_(session.selection()),
      limits_(limits),
      rows_(json_of({}, session.warnings()), "events", timeline_columns(names_, steps_, session.run().accounts), format,
            screen, output) {}

void TimelineWriter::on_allocate(const Buffer& buffer, const Moment& moment) {
  add({kAllocateEvent, buffer.bytes, buffer.owner}, buffer, moment);
}

void TimelineWriter::on_free(const Buffer& buffer, const Moment& moment) {
  add({kFreeEvent, buffer.bytes, moment.span}, buffer, moment);
}

// Only the difference is told, so that the running total follows from the rows and shows no drop that never was.
void TimelineWriter::on_amend(const Buffer& before, const Buffer& after, const Moment& moment) {
  const Bytes gain = after.bytes - before.bytes;
  if (gain > 0) add({kAllocateEvent, gain, moment.span, true}, after, moment);
  if (gain < 0) add({kFreeEvent, -gain, moment.span, true}, after, moment);
}

void TimelineWriter::add(const Change& change, const Buffer& buffer, const Moment& moment) {
  if (moment.is_folded) return;
  if (limits_.events > 0 && written_ == limits_.events) return;
  if (change.bytes < limits_.min_bytes || !selection_.has_allocator(buffer.allocator) ||
      !selection_.has_kernel_of(buffer) || !selection_.has_span(change.span)) {
    return;
  }
  ++written_;
  std::string label = buffer_label(buffer, names_);
  const Place& place = names_[buffer.place];
  if (!place.source.empty()) label += " at " + place.source;
  if (change.is_correction) label += " (size corrected)";
  rows_.add(std::array<Value, 12>{std::string(change.event), maybe<int64_t>(steps_.number_at(change.span)),
                                  allocator_name(names_[buffer.allocator]), Size{change.bytes}, Size{moment.live_bytes},
                                  std::move(label), names_[buffer.kernel], id_value(buffer.id),
                                  buffer.origin == Origin::kInferred, change.is_correction, unless_empty(place.source),
                                  unless_empty(place.layer)});
}

}  // namespace

void write_timeline(const Session& session, TimelineLimits limits, OutputFormat format, const Screen& screen,
                    Output& output) {
  session.selection().need_some_events();
  TimelineWriter writer(session, limits, format, screen, output);
  session.replay_again({&writer});
  writer.finish();
}

}  // namespace mlog

#include "fold/items.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <variant>

#include "formats/messages/messages.h"
#include "formats/stream/wire_format.h"
#include "memlog.pb.h"

namespace mlog {

void ItemSink::on_records(std::span<const Record> records) {
  if (ends_.empty()) switch_to(1);
  for (const Record& record : records) {
    encoded_.clear();
    encode_envelope(record, encoded_);
    on_item(record, take_place(encoded_.size()));
  }
  on_end_of_batch();
}

void ItemSink::on_notice(Notice notice) {
  if (ends_.empty() || std::holds_alternative<CaptureStart>(notice)) switch_to(1);
  if (const auto* next = std::get_if<ProcessSwitch>(&notice)) return switch_to(next->process);
  const auto* fact = std::get_if<AgentFact>(&notice);
  const OffsetRange place =
      take_place(fact != nullptr ? fact->message->ByteSizeLong() : serialize_notice(notice).size());
  on_item(std::move(notice), place);
}

void ItemSink::switch_to(size_t number) {
  process_ = static_cast<size_t>(Replay::process_meant(static_cast<int64_t>(number), std::ssize(ends_)) - 1);
  if (process_ == ends_.size()) ends_.push_back(1);
  on_process(process_);
}

OffsetRange ItemSink::take_place(size_t bytes) {
  const size_t length_prefix = 1 + (std::bit_width(bytes | 1) - 1) / 7;
  const Offset begin = ends_[process_];
  return {begin, ends_[process_] += static_cast<Offset>(length_prefix + bytes)};
}

StampedReplay::StampedReplay(ReplayWatcher& watcher, std::vector<BufferObserver*> observers,
                             std::shared_ptr<Names> names)
    : replay_({.books = {.observers = std::move(observers), .watcher = &watcher}}, std::move(names)) {}

void StampedReplay::add(const Record& record, Offset offset) { waiting_.emplace_back(record).time_micros = offset; }

void StampedReplay::add(Notice notice, Offset offset) {
  flush();
  if (auto* fact = std::get_if<AgentFact>(&notice)) {
    auto stamped = std::make_shared<::memlog::Record>(*fact->message);
    stamped->set_time_micros(offset);
    fact->message = std::move(stamped);
  }
  replay_.on_notice(std::move(notice));
}

void StampedReplay::flush() {
  if (!waiting_.empty()) replay_.on_records(waiting_);
  waiting_.clear();
}

Run StampedReplay::finish() && { return std::move(std::move(replay_).finish({}).front()); }

bool is_start_or_end(const Notice& notice) {
  return std::holds_alternative<CaptureStart>(notice) || std::holds_alternative<CaptureEnd>(notice);
}

bool is_folded_away(const Notice& notice) {
  const auto* fact = std::get_if<AgentFact>(&notice);
  if (fact == nullptr) return false;
  return !fact->message->has_agent_start() && !fact->message->has_hook_failure() && !fact->message->has_process_end();
}

}  // namespace mlog

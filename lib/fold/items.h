// A log as a row of items for each process. Folding takes three passes over it, which know an item by its offset: where
// it would begin in a stream of that process alone.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "model/notice.h"
#include "replay/replay.h"

namespace mlog {

// The first is 1.
using Offset = int64_t;

struct OffsetRange {
  Offset begin = 0;
  Offset end = 0;

  Bytes size() const { return end - begin; }
  bool operator==(const OffsetRange&) const = default;
};

// In order, and none overlaps another.
using OffsetRanges = std::vector<OffsetRange>;

// Processes count from 0 here. Each is first shown after those before it.
class ItemSink : public RecordSink {
 public:
  void on_records(std::span<const Record> records) final;
  void on_notice(Notice notice) final;

 protected:
  virtual void on_process(size_t process) = 0;
  virtual void on_item(const Record& record, OffsetRange place) = 0;
  virtual void on_item(Notice notice, OffsetRange place) = 0;
  // The views in the records so far are about to end.
  virtual void on_end_of_batch() {}
  size_t process() const { return process_; }

 private:
  void switch_to(size_t number);
  OffsetRange take_place(size_t bytes);

  std::vector<Offset> ends_;  // By process.
  size_t process_ = 0;
  std::string encoded_;
};

// Replays one process's items, each stamped with its offset. It keeps no run: those are for the watcher to finish.
class StampedReplay {
 public:
  StampedReplay(ReplayWatcher& watcher, std::vector<BufferObserver*> observers, std::shared_ptr<Names> names);

  void add(const Record& record, Offset offset);
  void add(Notice notice, Offset offset);
  void flush();
  // It has only the failures.
  Run finish() &&;

 private:
  Replay replay_;
  std::vector<Record> waiting_;
};

// It concerns every process.
bool is_start_or_end(const Notice& notice);
// Whether a fold takes its place. Any other notice stays where it is.
bool is_folded_away(const Notice& notice);

}  // namespace mlog

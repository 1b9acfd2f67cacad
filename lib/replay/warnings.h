// The warnings that a replay gives: for what the readers found wrong, and for what the records do not show.
#pragma once

#include <optional>
#include <span>

#include "model/notice.h"
#include "model/run.h"
#include "model/warning.h"

namespace mlog {

// Defects of one kind make one warning.
void add_defect(Warnings& warnings, const Defect& defect);
// The same for what the replay finds of such a kind.
void add_to_defects(Warnings& warnings, const Warning& found);

// A recording that does not go on to its job's end is cut off, though every record in it may be whole.
void warn_if_unfinished(Warnings& warnings, const Capture& capture, std::optional<int64_t> records);

// For a log that is read but not replayed: passes everything on, and keeps the warnings that need no replay.
class DefectWatch final : public RecordSink {
 public:
  explicit DefectWatch(RecordSink& next) : next_(next) {}

  void on_records(std::span<const Record> records) override { next_.on_records(records); }
  void on_notice(Notice notice) override;

  Warnings warnings() const;

 private:
  RecordSink& next_;
  Warnings warnings_;
  std::optional<Capture> last_capture_;
};

// Lists the allocators that hold memory, warns of whatever the run's records do not show, and marks the accounts of
// which much is missing.
void assess_coverage(Run& run);

// Warns of step markers that went missing, or that arrived late and together.
void assess_markers(const Steps& steps, Warnings& warnings);

}  // namespace mlog

// What a job's output shows of the job itself: what it has set, what it is doing, and how far it has come. Each dump
// and error takes that along, since the advice depends on it.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/failure.h"

namespace mlog {

// Of one process.
class JobNotes {
 public:
  // The processes of a job share their settings.
  explicit JobNotes(MemorySettings& settings) : settings_(settings) {}

  JobClues clues_at(int64_t line) const;

  // Any text in which a variable may be set, or named by XLA itself.
  void note_settings(std::string_view text);
  void note_rocm_in(std::string_view line);
  void note_epoch(int64_t number, bool has_finished_step);
  // A `fit` that it ends has not finished.
  void note_error() { last_epoch_ = 0; }
  void note_script(std::string_view path);
  void note_prediction(int64_t input_length);
  void note_shuffle_buffer(int64_t elements, int64_t line);
  void note_notebook() { clues_.in_notebook = true; }
  // Cells need not have run in the order in which they stand.
  void end_cell();

 private:
  MemorySettings& settings_;
  JobClues clues_;
  int64_t last_epoch_ = 0;
  int64_t shuffle_line_ = 0;
};

}  // namespace mlog

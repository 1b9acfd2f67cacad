#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "record/line_filter.h"

namespace mlog {

// Cuts one of the job's streams into lines, and passes on to the user what the filter lets through.
class OutputRelay {
 public:
  using LinesHandler = std::function<void(std::string_view)>;

  OutputRelay(int descriptor, LineFilter filter, LinesHandler on_lines)
      : descriptor_(descriptor), filter_(std::move(filter)), on_lines_(std::move(on_lines)) {}

  // Whole lines go to the handler, noise and all, before the filter sees them.
  void add(std::string_view bytes);
  // Shows an unfinished line, such as a progress bar, as far as it had come at the call before.
  void show_unfinished_line();
  void finish(bool job_failed);

  bool reader_is_gone() const { return reader_is_gone_; }

 private:
  void relay(std::string_view lines);
  void write();

  int descriptor_;
  LineFilter filter_;
  LinesHandler on_lines_;
  std::string pending_;  // The unfinished line.
  size_t settled_ = 0;   // How much of it has waited long enough not to be the first bytes of a record.
  size_t shown_ = 0;     // How much of it the user has seen.
  std::string outgoing_;
  bool reader_is_gone_ = false;
};

}  // namespace mlog

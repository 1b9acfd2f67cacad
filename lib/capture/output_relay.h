#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace mlog {

// Passes one of the child's streams on to the user, less the lines that recording switched on.
class OutputRelay {
 public:
  using LinesHandler = std::function<void(std::string_view)>;

  // TensorFlow's messages below `quiet_level` are dropped too, since the user had them off.
  OutputRelay(int descriptor, int quiet_level, LinesHandler on_lines)
      : descriptor_(descriptor), quiet_level_(quiet_level), on_lines_(std::move(on_lines)) {}

  // Whole lines go to the handler, noise and all.
  void add(std::string_view bytes);
  // Shows an unfinished line, such as a progress bar, except for a part that may be the start of a record.
  void show_unfinished_line();
  void finish();

  bool reader_is_gone() const { return reader_is_gone_; }

 private:
  void relay(std::string_view line);
  size_t start_of_noise(std::string_view line) const;
  void write();

  int descriptor_;
  int quiet_level_;
  LinesHandler on_lines_;
  std::string pending_;  // The unfinished line.
  size_t shown_ = 0;     // How much of it the user has seen.
  std::string outgoing_;
  bool reader_is_gone_ = false;
};

}  // namespace mlog

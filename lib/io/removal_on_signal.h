#pragma once

#include <string>

namespace mlog {

// While this lives, a signal that ends the program first removes the file. A command writes one file at a time, so
// only the newest of these counts.
class RemovalOnSignal {
 public:
  explicit RemovalOnSignal(std::string path);
  RemovalOnSignal(const RemovalOnSignal&) = delete;
  RemovalOnSignal& operator=(const RemovalOnSignal&) = delete;
  ~RemovalOnSignal();

 private:
  std::string path_;
};

}  // namespace mlog

// Keeps a recording's file within its bound, and off the last of its disk.
//
// Records are appended as they come. When the file is nearly at its bound, a child process folds what it holds, so the
// job need not wait and the recorder stays small. The result and what has come since then go into a new file, which is
// renamed over the old one. So the name stands for a whole recording at every moment.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/sizes.h"
#include "io/file_descriptor.h"
#include "io/output.h"
#include "record/recording.h"

namespace mlog {

// A folding of the start of a file, in a copy of this process.
class BackgroundFold {
 public:
  BackgroundFold(int file, Bytes size, Bytes goal, Compression compression);
  BackgroundFold(const BackgroundFold&) = delete;
  BackgroundFold& operator=(const BackgroundFold&) = delete;
  ~BackgroundFold();

  bool is_done() { return wait(false); }
  // Waits for it. Nothing if it has failed.
  std::optional<Bytes> size_of_result();
  int result() const { return result_.get(); }
  int original() const { return original_.get(); }
  Bytes size_of_original() const { return size_; }

 private:
  bool wait(bool blocks);

  FileDescriptor original_;
  FileDescriptor result_;
  Bytes size_;
  pid_t child_ = -1;
  bool has_succeeded_ = false;
};

class BoundedFile {
 public:
  // Without a bound, only the disk sets one. Throws Error if the file cannot be opened.
  BoundedFile(const std::string& path, std::optional<Bytes> bound);

  // What is written to this waits in memory, and must be whole records whenever one of the functions below is called.
  Output& output() { return output_; }
  // Whether enough waits to be worth a write.
  bool is_due() const { return output_.waiting() >= batch_size_; }
  // Whether one record of this size leaves room to go on.
  bool could_take(Bytes size) const;
  // Writes what waits. Or else it drops that, and says why nothing more will fit but the recording's end.
  std::optional<NoRoom> write();
  void commit();
  bool is_folded() const { return folded_size_ > 0; }

 private:
  std::optional<NoRoom> make_room();
  void begin_fold(Bytes goal);
  std::optional<NoRoom> use_fold();
  bool disk_has_room_for(Bytes size) const;

  Output output_;
  Compression compression_;
  std::optional<Bytes> bound_;
  Bytes batch_size_;
  Bytes disk_reserve_;
  Bytes folded_size_ = 0;  // Of the last folding's result.
  std::optional<BackgroundFold> fold_;
};

// Of a file system that has `free` bytes as the recording begins: what a recording leaves to the job.
Bytes disk_reserve_for(Bytes free);

}  // namespace mlog

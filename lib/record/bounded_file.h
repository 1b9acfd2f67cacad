// Keeps a recording's file within its bound, and off the last of its disk.
//
// Records are appended as they come. When the file nears its bound, a child process folds what it holds, so the job
// need not wait and the recorder stays small. The result and what has come since go into a new file, which is renamed
// over the old one. So the name stands for a whole recording at every moment.
//
// A folding takes memory for each step that is not yet folded. So a job with very short steps is folded as it goes, and
// the result is kept aside for as long as the file itself has room.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>

#include "base/sizes.h"
#include "io/file_descriptor.h"
#include "io/input.h"
#include "io/output.h"
#include "record/recording.h"

namespace mlog {

// What may stand for the first bytes of a file.
struct FoldedStart {
  FileDescriptor bytes;  // In memory.
  Bytes size = 0;
  Bytes replaces = 0;
};

// A folding in a copy of this process.
class BackgroundFold {
 public:
  BackgroundFold(Input input, Bytes replaces, Bytes goal, Compression compression);
  BackgroundFold(const BackgroundFold&) = delete;
  BackgroundFold& operator=(const BackgroundFold&) = delete;
  ~BackgroundFold();

  bool is_done() { return wait(false); }
  // Waits for it. Nothing if it has failed.
  std::optional<FoldedStart> take();

 private:
  bool wait(bool blocks);

  FoldedStart result_;
  pid_t child_ = -1;
  bool has_succeeded_ = false;
};

class BoundedFile {
 public:
  // Without a bound, only the disk sets one. Throws Error if the file cannot be opened.
  BoundedFile(const std::string& path, std::optional<Bytes> bound);

  // What is written to this waits in memory, and must be whole records whenever one of the functions below is called.
  Output& output() { return output_; }
  // For each record that may begin a step, or that samples one.
  void count_step() { ++unfolded_steps_; }
  // Whether enough waits to be worth a write.
  bool is_due() const { return output_.waiting() >= batch_size_; }
  // Whether one record of this size leaves room to go on.
  bool could_take(Bytes size) const;
  // Writes what waits. Or else it drops that, and says why nothing more will fit but the recording's end.
  std::optional<NoRoom> write();
  // Returns the recording in the form that is the quickest to read. Nothing for a pipe.
  std::optional<Input> commit();

 private:
  Bytes size_with_start() const { return output_.size() - start_.replaces + start_.size; }
  Input input_with_start() const;
  std::optional<NoRoom> make_room();
  void begin_fold(Bytes goal);
  std::optional<NoRoom> take_fold();
  std::optional<NoRoom> put_start_in_place();
  bool disk_has_room_for(Bytes size) const;

  std::string path_;
  Output output_;
  std::optional<Bytes> bound_;
  Bytes batch_size_;
  Bytes disk_reserve_;
  std::optional<BackgroundFold> fold_;
  FoldedStart start_;  // That is not yet in the file.
  Bytes last_folded_size_ = 0;
  int64_t unfolded_steps_ = 0;
  bool is_folded_ = false;
};

// Of a file system that has `free` bytes as the recording begins: what a recording leaves to the job.
Bytes disk_reserve_for(Bytes free);

}  // namespace mlog

#include "record/bounded_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>
#include <exception>

#include "fold/fold_log.h"
#include "record/processes.h"

namespace mlog {
namespace {

// For the record that says why a recording stops, for its end, and for what compression may add.
constexpr Bytes kRoomForEnd = 2 * kKiB;
constexpr Bytes kLargestBatch = 128 * kKiB;

bool is_regular_file(int descriptor) {
  struct stat status {};
  return ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
}

// Nothing for a pipe, or for a file system that does not tell.
std::optional<Bytes> free_space_at(int descriptor) {
  struct statvfs disk {};
  if (!is_regular_file(descriptor) || ::fstatvfs(descriptor, &disk) != 0 || disk.f_blocks == 0) return std::nullopt;
  return to_size(static_cast<double>(disk.f_bavail) * static_cast<double>(disk.f_frsize));
}

void fold_in_child(int file, Bytes size, const FoldGoal& goal, int result) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  keep_only_descriptors(std::array{file, result});
  // Nothing may unwind into the copy of the recorder that we are.
  try {
    Log log{path_of_descriptor(file)};
    log.input.end_at(size);
    if (write_fully(result, fold_log(log, goal).bytes) == 0) return;
  } catch (const std::exception&) {
  }
  ::_exit(EXIT_FAILURE);
}

}  // namespace

BackgroundFold::BackgroundFold(int file, Bytes size, Bytes goal, Compression compression)
    : original_(::open(path_of_descriptor(file).c_str(), O_RDONLY | O_CLOEXEC)),
      result_(::memfd_create("memlog-fold", MFD_CLOEXEC)),
      size_(size) {
  if (!original_.is_open() || !result_.is_open()) return;
  child_ = run_in_background([&] {
    fold_in_child(original_.get(), size, {goal, StreamFormat::kDelimited, compression}, result_.get());
  });
}

BackgroundFold::~BackgroundFold() {
  if (child_ > 0) ::kill(child_, SIGKILL);
  wait(true);
}

bool BackgroundFold::wait(bool blocks) {
  if (child_ <= 0) return true;
  int status = 0;
  pid_t ended = 0;
  do {
    ended = ::waitpid(child_, &status, blocks ? 0 : WNOHANG);
  } while (ended < 0 && errno == EINTR);
  if (ended == 0) return false;
  has_succeeded_ = ended == child_ && WIFEXITED(status) && WEXITSTATUS(status) == EXIT_SUCCESS;
  child_ = -1;
  return true;
}

std::optional<Bytes> BackgroundFold::size_of_result() {
  wait(true);
  if (!has_succeeded_) return std::nullopt;
  return ::lseek(result_.get(), 0, SEEK_END);
}

// A checkpoint or two, where there is as much.
Bytes disk_reserve_for(Bytes free) { return std::min(free / 2, 1024 * kMiB); }

BoundedFile::BoundedFile(const std::string& path, std::optional<Bytes> bound)
    : output_(path, Output::Mode::kInPlace),
      compression_(compression_for(path)),
      bound_(bound),
      batch_size_(std::min(bound.value_or(kMaxBytes) / 32, kLargestBatch)),
      disk_reserve_(disk_reserve_for(free_space_at(output_.descriptor()).value_or(0))) {
  output_.hold_back();
}

bool BoundedFile::could_take(Bytes size) const { return !bound_ || size <= (*bound_ - folded_size_) / 3; }

std::optional<NoRoom> BoundedFile::write() {
  std::optional<NoRoom> lack = bound_ ? make_room() : std::nullopt;
  if (!lack && !disk_has_room_for(output_.waiting())) lack = NoRoom::kOnDisk;
  if (lack) {
    fold_.reset();
    output_.drop_waiting();
    return lack;
  }
  output_.flush();
  // The last quarter is for what comes while the rest is folded.
  if (bound_ && !fold_ && output_.size() > std::max(*bound_ / 4 * 3, (*bound_ + folded_size_) / 2))
    begin_fold(*bound_ / 2);
  return std::nullopt;
}

void BoundedFile::commit() {
  fold_.reset();
  output_.commit();
}

std::optional<NoRoom> BoundedFile::make_room() {
  const Bytes room = bound_.value() - kRoomForEnd - output_.waiting();
  // A job that ends within the bound keeps every event, so the first folding is used only when it must be.
  if (fold_ && (output_.size() > room || (is_folded() && fold_->is_done()))) {
    if (const std::optional<NoRoom> lack = use_fold()) return lack;
  }
  if (output_.size() <= room) return std::nullopt;
  if (room <= 0) return NoRoom::kInBound;
  begin_fold(std::min(*bound_ / 2, room));
  if (const std::optional<NoRoom> lack = use_fold()) return lack;
  return output_.size() > room ? std::optional(NoRoom::kInBound) : std::nullopt;
}

void BoundedFile::begin_fold(Bytes goal) {
  output_.end_compressed_part();
  fold_.emplace(output_.descriptor(), output_.size(), goal, compression_);
}

std::optional<NoRoom> BoundedFile::use_fold() {
  BackgroundFold& fold = fold_.value();
  const std::optional<Bytes> size = fold.size_of_result();
  if (!size) return NoRoom::kFoldFailed;
  const Bytes since = output_.size() - fold.size_of_original();
  if (*size < fold.size_of_original()) {
    if (!disk_has_room_for(*size + since)) return NoRoom::kOnDisk;
    output_.rewrite(
        std::array<FilePart, 2>{{{fold.result(), 0, *size}, {fold.original(), fold.size_of_original(), since}}});
  }
  folded_size_ = std::min(*size, fold.size_of_original());
  fold_.reset();
  // With less to spare, the job would do little but wait for foldings.
  return folded_size_ > bound_.value() / 8 * 7 ? std::optional(NoRoom::kInBound) : std::nullopt;
}

bool BoundedFile::disk_has_room_for(Bytes size) const {
  return free_space_at(output_.descriptor()).value_or(kMaxBytes) - size >= disk_reserve_;
}

}  // namespace mlog

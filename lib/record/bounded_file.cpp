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
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <exception>
#include <utility>
#include <vector>

#include "fold/fold_log.h"
#include "fold/overview.h"
#include "record/processes.h"

namespace mlog {
namespace {

// For the record that says why a recording stops, for its end, and for what compression may add.
constexpr Bytes kRoomForEnd = 2 * kKiB;
constexpr Bytes kLargestBatch = 128 * kKiB;
// With their samples. A folding takes about 30 MiB for them.
constexpr int64_t kMostUnfoldedSteps = 120'000;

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

void fold_in_child(Input input, const FoldGoal& goal, int result) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  std::vector<int> kept = input.descriptors();
  kept.push_back(result);
  keep_only_descriptors(kept);
  // Nothing may unwind into the copy of the recorder that we are.
  try {
    const std::string path = input.name();
    Log log{.path = path, .input = std::move(input)};
    if (write_fully(result, fold_log(log, goal).bytes) == 0) return;
  } catch (const std::exception&) {
  }
  ::_exit(EXIT_FAILURE);
}

}  // namespace

BackgroundFold::BackgroundFold(Input input, Bytes replaces, Bytes goal, Compression compression)
    : result_{FileDescriptor(::memfd_create("memlog-fold", MFD_CLOEXEC)), 0, replaces}, child_(run_in_background([&] {
        fold_in_child(std::move(input), {goal, StreamFormat::kDelimited, compression}, result_.bytes.get());
      })) {}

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

std::optional<FoldedStart> BackgroundFold::take() {
  wait(true);
  if (!has_succeeded_) return std::nullopt;
  result_.size = ::lseek(result_.bytes.get(), 0, SEEK_END);
  return std::move(result_);
}

// A checkpoint or two, where there is as much.
Bytes disk_reserve_for(Bytes free) { return std::min(free / 2, 1024 * kMiB); }

BoundedFile::BoundedFile(const std::string& path, std::optional<Bytes> bound)
    : path_(path),
      output_(path, Output::Mode::kInPlace),
      bound_(bound),
      batch_size_(std::min(bound.value_or(kMaxBytes) / 32, kLargestBatch)),
      disk_reserve_(disk_reserve_for(free_space_at(output_.descriptor()).value_or(0))) {
  output_.hold_back();
}

bool BoundedFile::could_take(Bytes size) const { return !bound_ || size <= (*bound_ - last_folded_size_) / 3; }

std::optional<NoRoom> BoundedFile::write() {
  std::optional<NoRoom> lack = bound_ ? make_room() : std::nullopt;
  if (!lack && !disk_has_room_for(output_.waiting())) lack = NoRoom::kOnDisk;
  if (lack) {
    fold_.reset();
    output_.drop_waiting();
    return lack;
  }
  output_.flush();
  if (!bound_ || fold_) return std::nullopt;
  // The last quarter is for what comes while the rest is folded.
  const bool is_nearly_full = size_with_start() > std::max(*bound_ / 4 * 3, *bound_ / 4 + last_folded_size_);
  if (is_nearly_full || unfolded_steps_ > kMostUnfoldedSteps) begin_fold(*bound_ / 2);
  return std::nullopt;
}

std::optional<Input> BoundedFile::commit() {
  // Its answer then takes little memory too.
  if (fold_ && start_.size > 0) take_fold();
  fold_.reset();
  if (!is_regular_file(output_.descriptor())) {
    output_.commit();
    return std::nullopt;
  }
  const Bytes free = free_space_at(output_.descriptor()).value_or(kMaxBytes) - disk_reserve_;
  add_overview(output_, std::min(bound_.value_or(kMaxBytes), output_.size() + free));
  output_.flush();
  output_.end_compressed_part();
  Input input = input_with_start();
  output_.commit();
  return input;
}

Input BoundedFile::input_with_start() const {
  return {path_, start_.size > 0 ? open_again(start_.bytes.get()) : FileDescriptor(), open_again(output_.descriptor()),
          start_.replaces, output_.size() - start_.replaces};
}

std::optional<NoRoom> BoundedFile::make_room() {
  const Bytes room = bound_.value() - kRoomForEnd - output_.waiting();
  std::optional<NoRoom> lack;
  if (fold_ && (fold_->is_done() || size_with_start() > room)) lack = take_fold();
  if (!lack && size_with_start() > room && room > 0) {
    fold_.reset();
    begin_fold(std::min(*bound_ / 2, room));
    lack = take_fold();
  }
  if (lack || size_with_start() > room) return lack.value_or(NoRoom::kInBound);
  // A job that ends within the bound keeps every event.
  if (output_.size() <= room && (!is_folded_ || fold_)) return std::nullopt;
  if (fold_) lack = take_fold();
  return lack ? lack : put_start_in_place();
}

void BoundedFile::begin_fold(Bytes goal) {
  output_.end_compressed_part();
  fold_.emplace(input_with_start(), output_.size(), goal, compression_for(path_));
  unfolded_steps_ = 0;
}

std::optional<NoRoom> BoundedFile::take_fold() {
  std::optional<FoldedStart> folded = fold_.value().take();
  fold_.reset();
  if (!folded) return NoRoom::kFoldFailed;
  last_folded_size_ = std::min(folded->size, folded->replaces);
  if (folded->size < folded->replaces) start_ = std::move(*folded);
  // With less to spare, the job would do little but wait for foldings.
  return last_folded_size_ > bound_.value() / 3 * 2 ? std::optional(NoRoom::kInBound) : std::nullopt;
}

std::optional<NoRoom> BoundedFile::put_start_in_place() {
  if (start_.size == 0) return std::nullopt;
  if (!disk_has_room_for(size_with_start())) return NoRoom::kOnDisk;
  const FileDescriptor old = open_again(output_.descriptor());
  output_.rewrite(std::array<FilePart, 2>{
      {{start_.bytes.get(), 0, start_.size}, {old.get(), start_.replaces, output_.size() - start_.replaces}}});
  start_ = {};
  is_folded_ = true;
  return std::nullopt;
}

bool BoundedFile::disk_has_room_for(Bytes size) const {
  return free_space_at(output_.descriptor()).value_or(kMaxBytes) - size >= disk_reserve_;
}

}  // namespace mlog

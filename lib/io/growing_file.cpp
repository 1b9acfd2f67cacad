#include "io/growing_file.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace mlog {
namespace {

using std::filesystem::directory_iterator;

bool has_input_within(int descriptor, std::chrono::milliseconds time) {
  pollfd readable{descriptor, POLLIN, 0};
  return ::poll(&readable, 1, static_cast<int>(time.count())) > 0;
}

// By name, since stat() on a stranger's file could hang on a server that is gone. The link's mode is the descriptor's.
bool writes_to(const std::filesystem::path& descriptor, const std::filesystem::path& file) {
  std::error_code error;
  struct stat link {};
  return std::filesystem::read_symlink(descriptor, error) == file && ::lstat(descriptor.c_str(), &link) == 0 &&
         (link.st_mode & S_IWUSR) != 0;
}

// Empty if there is none. Processes come and go meanwhile, so no error counts.
std::filesystem::path find_writer(const std::filesystem::path& file) {
  std::error_code error;
  for (directory_iterator process("/proc", error), end; !error && process != end; process.increment(error)) {
    if (parse_integer<pid_t>(process->path().filename().native()).value_or(::getpid()) == ::getpid()) continue;
    std::error_code gone;
    for (directory_iterator each(process->path() / "fd", gone); !gone && each != end; each.increment(gone)) {
      if (writes_to(each->path(), file)) return each->path();
    }
  }
  return {};
}

}  // namespace

std::optional<GrowingFile> GrowingFile::open(const std::string& path) {
  // Without O_NONBLOCK, a named pipe would not open before its writer came.
  FileDescriptor file(path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                  : ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (file.is_open()) return GrowingFile(path, std::move(file));
  if (errno == ENOENT && !path.empty()) return std::nullopt;
  throw Error("cannot open {}: {}. Check the path.", name_of(path), describe_errno(errno));
}

GrowingFile::GrowingFile(std::string path, FileDescriptor file) : path_(std::move(path)), file_(std::move(file)) {
  struct stat status {};
  if (::fstat(file_.get(), &status) != 0) throw Error("cannot read {}: {}.", name_of(path_), describe_errno(errno));
  if (S_ISDIR(status.st_mode)) throw Error("{} is a directory. Name a log file.", name_of(path_));
  device_ = status.st_dev;
  inode_ = status.st_ino;
  is_pipe_ = !S_ISREG(status.st_mode);
  if (is_pipe_) {
    ::fcntl(file_.get(), F_SETPIPE_SZ, static_cast<int>(kMiB));  // The job can then go on during an update.
    return;
  }
  first_size_ = status.st_size;
  // The file's date may be by another machine's clock, so it counts only until the file is seen to grow.
  constexpr time_t kLongestAge = time_t{1} << 32;
  const time_t now = std::time(nullptr);
  const time_t written = std::clamp(status.st_mtime, now - kLongestAge, now);
  last_write_ = Clock::now() - std::chrono::seconds(std::max<time_t>(0, now - written - 1));
}

size_t GrowingFile::read(std::span<char> buffer) {
  const size_t size = is_pipe_ ? read_pipe(buffer) : read_file(buffer);
  is_drained_ = size < buffer.size();
  return size;
}

size_t GrowingFile::read_pipe(std::span<char> buffer) {
  if (!has_input_within(file_.get(), {})) return 0;
  const ssize_t got = ::read(file_.get(), buffer.data(), buffer.size());
  if (got < 0 && (errno == EINTR || errno == EAGAIN)) return 0;
  if (got < 0) throw Error("cannot read {}: {}.", name_of(path_), describe_errno(errno));
  is_closed_ = got == 0;
  return static_cast<size_t>(got);
}

size_t GrowingFile::read_file(std::span<char> buffer) {
  // Enough to tell two logs apart, even if the new one is already longer than the old one was.
  constexpr size_t kBytesCompared = 4 * kKiB;
  const ssize_t got = ::pread(file_.get(), buffer.data(), buffer.size(), offset_);
  const int code = errno;
  // After the read, so that no change can come between the two unseen.
  if (is_replaced()) {
    change_ = Change::kReplaced;
  } else if (got < 0) {
    throw Error("cannot read {}: {}.", name_of(path_), describe_errno(code));
  } else if (is_rewritten()) {
    change_ = Change::kRewritten;
  }
  if (change_ != Change::kNone || got == 0) return 0;
  const auto size = static_cast<size_t>(got);
  const std::span<char> newest = buffer.first(size).last(std::min(size, kBytesCompared));
  last_bytes_.append(newest.data(), newest.size());
  last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), kBytesCompared));
  offset_ += got;
  if (has_grown()) last_write_ = Clock::now();
  return size;
}

// A file that is only removed is followed to its end.
bool GrowingFile::is_replaced() const {
  struct stat named {};
  return path_ != "-" && ::stat(path_.c_str(), &named) == 0 && (named.st_dev != device_ || named.st_ino != inode_);
}

bool GrowingFile::is_rewritten() const {
  std::string there(last_bytes_.size(), '\0');
  const ssize_t got = ::pread(file_.get(), there.data(), there.size(), offset_ - std::ssize(there));
  return got >= 0 && (got < std::ssize(there) || there != last_bytes_);
}

void GrowingFile::wait(std::chrono::milliseconds time) const {
  if (!is_pipe_) return std::this_thread::sleep_for(time);
  // A job writes a line at a time, and to wake for each would take much of a core.
  std::this_thread::sleep_for(std::chrono::milliseconds(1));
  has_input_within(file_.get(), time);
}

bool GrowingFile::is_open_for_writing() {
  std::error_code error;
  const std::filesystem::path file = std::filesystem::read_symlink(path_of_descriptor(file_.get()), error);
  if (error) return false;
  if (writes_to(writer_, file)) return true;
  // A search looks at every descriptor of the machine.
  constexpr int kRestForEachSearch = 50;
  const Clock::time_point start = Clock::now();
  if (writer_.empty() && start < next_search_) return false;
  writer_ = find_writer(file);
  next_search_ =
      start + std::max<Clock::duration>(std::chrono::seconds(1), (Clock::now() - start) * kRestForEachSearch);
  return !writer_.empty();
}

}  // namespace mlog

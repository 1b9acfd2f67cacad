#include "io/input.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

namespace mlog {
namespace {

namespace fs = std::filesystem;

class DescriptorSource final : public ByteSource {
 public:
  DescriptorSource(int descriptor, std::string name, Bytes start, std::optional<Bytes> size, Input::Progress progress)
      : descriptor_(descriptor), name_(std::move(name)), start_(start), size_(size), progress_(std::move(progress)) {}

  size_t read(std::span<char> buffer) override {
    if (size_) buffer = buffer.first(std::min(buffer.size(), static_cast<size_t>(*size_ - done_)));
    size_t filled = 0;
    while (filled < buffer.size() && !ended_) {
      const std::span<char> rest = buffer.subspan(filled);
      const ssize_t got = read_some(rest);
      if (got < 0 && errno == EINTR) continue;
      if (got < 0) throw Error("cannot read {}: {}.", name_, describe_errno(errno));
      ended_ = got == 0;
      filled += static_cast<size_t>(got);
      done_ += got;
    }
    if (progress_) progress_(done_, size_);
    return filled;
  }

 private:
  // A file is read by position, so that it can be read again.
  ssize_t read_some(std::span<char> buffer) const {
    if (size_) return ::pread(descriptor_, buffer.data(), buffer.size(), start_ + done_);
    return ::read(descriptor_, buffer.data(), buffer.size());
  }

  int descriptor_;
  std::string name_;
  Bytes start_;
  std::optional<Bytes> size_;
  Input::Progress progress_;
  Bytes done_ = 0;
  bool ended_ = false;
};

class JoinedSource final : public ByteSource {
 public:
  JoinedSource(std::unique_ptr<ByteSource> first, std::unique_ptr<ByteSource> second)
      : first_(std::move(first)), second_(std::move(second)) {}

  size_t read(std::span<char> buffer) override {
    const size_t size = first_->read(buffer);
    return size + second_->read(buffer.subspan(size));
  }

 private:
  std::unique_ptr<ByteSource> first_;
  std::unique_ptr<ByteSource> second_;
};

// The profiler writes DIR/plugins/profile/TIME/HOST.xplane.pb, so the last TIME is the newest.
std::string newest_profile(const std::string& directory) {
  constexpr int kProfileDepth = 4;
  std::vector<fs::path> profiles;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(directory, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry.depth() >= kProfileDepth) entry.disable_recursion_pending();
    if (entry->path().string().ends_with(".xplane.pb")) profiles.push_back(entry->path());
  }
  if (profiles.empty()) throw Error("{} is a directory with no *.xplane.pb in it. Name a log file.", directory);
  const auto session = [](const fs::path& path) { return path.parent_path().filename(); };
  const fs::path newest = session(std::ranges::max(profiles, {}, session));
  std::vector<std::string> hosts;
  for (const fs::path& profile : profiles) {
    if (session(profile) == newest) hosts.push_back(profile.string());
  }
  std::ranges::sort(hosts);
  if (hosts.size() > 1) throw Error("{} holds several profiles. Name one: {}.", directory, list_some(hosts, 4));
  return hosts.front();
}

}  // namespace

std::string ByteSource::count_unread(Bytes buffered) {
  constexpr Bytes kEnoughToCount = 1024 * kMiB;
  std::vector<char> scratch(256 * kKiB);
  for (Bytes unread = buffered; unread < kEnoughToCount;) {
    const size_t size = read(scratch);
    if (size == 0) return count_of(unread, "byte");
    unread += static_cast<Bytes>(size);
  }
  return "over " + format_size(kEnoughToCount);
}

std::string_view PeekableSource::peek(size_t size, size_t least) {
  while (head_.size() < std::min(size, least)) {
    const size_t held = head_.size();
    head_.resize(size);
    head_.resize(held + source_->read(std::span(head_).subspan(held)));
    if (head_.size() == held) break;
  }
  return std::string_view(head_).substr(0, size);
}

size_t PeekableSource::read(std::span<char> buffer) {
  const size_t from_head = head_.copy(buffer.data(), buffer.size(), head_read_);
  head_read_ += from_head;
  if (from_head == buffer.size() || (from_head > 0 && is_live())) return from_head;
  return from_head + source_->read(buffer.subspan(from_head));
}

size_t MemorySource::read(std::span<char> buffer) {
  const size_t size = bytes_.copy(buffer.data(), buffer.size());
  bytes_.remove_prefix(size);
  return size;
}

Input::Input(const std::string& path) : name_(path) {
  std::error_code ignored;
  if (path == "-") {
    name_ = "standard input";
    file_ = FileDescriptor(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  } else {
    if (fs::is_directory(path, ignored)) name_ = newest_profile(path);
    file_ = FileDescriptor(::open(name_.c_str(), O_RDONLY | O_CLOEXEC));
  }
  struct stat status {};
  if (!file_.is_open() || ::fstat(file_.get(), &status) != 0) {
    throw Error("cannot open {}: {}. Check the path.", name_, describe_errno(errno));
  }
  if (S_ISREG(status.st_mode)) {
    start_ = std::clamp<Bytes>(::lseek(file_.get(), 0, SEEK_CUR), 0, status.st_size);
    size_ = status.st_size - start_;
  } else if (S_ISFIFO(status.st_mode)) {
    ::fcntl(file_.get(), F_SETPIPE_SZ, static_cast<int>(kMiB));  // Fewer, larger reads. Refusal does no harm.
  }
}

Input Input::name_only(std::string name) {
  Input input;
  input.name_ = std::move(name);
  return input;
}

std::optional<Input> Input::of_regular_file(int descriptor) {
  struct stat status {};
  if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  FileDescriptor file = open_again(descriptor);
  if (!file.is_open()) return std::nullopt;
  return Input("the recording", {}, std::move(file), 0, status.st_size);
}

std::string Input::last_bytes(Bytes count) const {
  if (!size_ || *size_ < count) return {};
  std::string bytes(static_cast<size_t>(count), '\0');
  bytes.resize(DescriptorSource(file_.get(), name_, start_ + *size_ - count, count, nullptr).read(bytes));
  return bytes;
}

bool Input::is_same_file(const std::string& path) const {
  struct stat ours {};
  struct stat other {};
  return size_ && ::fstat(file_.get(), &ours) == 0 && ::stat(path.c_str(), &other) == 0 &&
         ours.st_dev == other.st_dev && ours.st_ino == other.st_ino;
}

void Input::allow_rereading() {
  if (size_) return;
  std::string directory(environment_variable("TMPDIR"));
  if (directory.empty()) directory = "/tmp";
  const auto failure = [&](int code) {
    return Error("cannot copy {} to {}: {}. This command reads its input twice: name a file, or set TMPDIR.", name_,
                 directory, describe_errno(code));
  };
  std::string path = directory + "/memlog-XXXXXX";
  FileDescriptor spool(::mkostemp(path.data(), O_CLOEXEC));
  if (!spool.is_open()) throw failure(errno);
  ::unlink(path.c_str());

  const auto pipe = open();
  std::vector<char> block(kMiB);
  Bytes total = 0;
  while (const size_t size = pipe->read(block)) {
    if (const int code = write_fully(spool.get(), {block.data(), size})) throw failure(code);
    total += static_cast<Bytes>(size);
  }
  file_ = std::move(spool);
  size_ = total;
}

std::unique_ptr<ByteSource> Input::open(Progress progress) const {
  auto source = std::make_unique<DescriptorSource>(file_.get(), name_, start_, size_, std::move(progress));
  if (!first_.is_open()) return source;
  return std::make_unique<JoinedSource>(std::make_unique<DescriptorSource>(first_.get(), name_, 0, kMaxBytes, nullptr),
                                        std::move(source));
}

}  // namespace mlog

#include "io/output.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>
#include <filesystem>

#include "base/error.h"

namespace mlog {
namespace {

constexpr mode_t kNewFileMode = 0666;

}  // namespace

Output::Output(const std::string& path, Mode mode, Compression compression)
    : name_(path), compressor_(make_compressor(compression)) {
  if (path == "-") name_ = "standard output";
  struct stat status {};
  const bool exists = ::stat(path.c_str(), &status) == 0;
  const bool device = exists && !S_ISREG(status.st_mode);
  if (is_standard_output(path)) {
    file_ = FileDescriptor(::fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0));
  } else if (mode == Mode::kAppend) {
    file_ = FileDescriptor(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  } else if (device || mode == Mode::kInPlace) {
    file_ = FileDescriptor(::open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, kNewFileMode));
    truncate_first_ = !device;
    if (!exists && file_.is_open()) unfinished_path_ = path;
  } else {
    open_replacement(path);
    if (exists && file_.is_open()) ::fchmod(file_.get(), status.st_mode);
  }
  if (!file_.is_open()) fail(errno);
}

void Output::open_replacement(const std::string& path) {
  // A symbolic link keeps pointing at the file.
  std::error_code error;
  const std::filesystem::path target = std::filesystem::canonical(path, error);
  final_path_ = path;
  if (!error) final_path_ = target.string();
  const std::string temporary = fmt::format("{}.{}.tmp", final_path_, ::getpid());
  file_ = FileDescriptor(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode));
  if (!file_.is_open()) return;
  unfinished_path_ = temporary;
  removal_.emplace(temporary);
}

Output::~Output() {
  if (!unfinished_path_.empty()) ::unlink(unfinished_path_.c_str());
}

void Output::drain(Flush flush) {
  if (is_held_back_) return;
  if (std::exchange(truncate_first_, false)) {
    unfinished_path_.clear();
    if (::ftruncate(file_.get(), 0) != 0) fail(errno);
  }
  std::string_view bytes = buffer_;
  if (compressor_) {
    compressed_.clear();
    compressor_->compress(buffer_, flush, compressed_);
    bytes = compressed_;
  }
  const int code = write_fully(file_.get(), bytes);
  buffer_.clear();
  if (code != 0) fail(code);
  has_written_ = true;
}

void Output::commit() {
  drain(Flush::kEnd);
  if (!file_.close()) fail(errno);
  if (!final_path_.empty() && std::rename(unfinished_path_.c_str(), final_path_.c_str()) != 0) fail(errno);
  unfinished_path_.clear();
}

void Output::fail(int code) const {
  if (code == EPIPE) throw PipeClosed();
  if (code == ENOSPC || code == EDQUOT || code == EFBIG) {
    throw Error("cannot write {}: {}. Free some space, or write elsewhere.", name_, describe_errno(code));
  }
  throw Error("cannot write {}: {}. Check the path and its permissions.", name_, describe_errno(code));
}

bool name_same_file(const std::string& path, const std::string& other) {
  namespace fs = std::filesystem;
  std::error_code error;
  if (fs::exists(path, error)) return fs::equivalent(path, other, error);
  const fs::path resolved = fs::weakly_canonical(fs::absolute(path, error), error);
  return !error && resolved == fs::weakly_canonical(fs::absolute(other, error), error);
}

}  // namespace mlog

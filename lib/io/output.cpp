#include "io/output.h"

#include <fcntl.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "base/variant.h"

namespace mlog {
namespace {

// A signal handler can be given nothing in any other way.
std::atomic<const char*> path_to_remove;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

extern "C" void remove_and_end(int signal) {
  if (const char* path = path_to_remove.load()) ::unlink(path);
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

int zlib_mode(Flush flush) {
  switch (flush) {
    case Flush::kNone:
      return Z_NO_FLUSH;
    case Flush::kSync:
      return Z_SYNC_FLUSH;
    case Flush::kEnd:
      return Z_FINISH;
  }
  unreachable();
}

ZSTD_EndDirective zstd_mode(Flush flush) {
  switch (flush) {
    case Flush::kNone:
      return ZSTD_e_continue;
    case Flush::kSync:
      return ZSTD_e_flush;
    case Flush::kEnd:
      return ZSTD_e_end;
  }
  unreachable();
}

class GzipCompressor final : public Compressor {
 public:
  GzipCompressor() {
    constexpr int kLevel = 4;  // Fast enough to keep up with a job that is being recorded.
    if (deflateInit2(&stream_, kLevel, Z_DEFLATED, MAX_WBITS + kGzipHeader, MAX_MEM_LEVEL, Z_DEFAULT_STRATEGY) !=
        Z_OK) {
      throw std::bad_alloc();
    }
  }
  GzipCompressor(const GzipCompressor&) = delete;
  GzipCompressor& operator=(const GzipCompressor&) = delete;
  ~GzipCompressor() override { deflateEnd(&stream_); }

  void compress(std::string_view bytes, Flush flush, std::string& compressed) override {
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(block_.data());
      stream_.avail_out = static_cast<uInt>(block_.size());
      deflate(&stream_, zlib_mode(flush));
      compressed.append(block_.data(), block_.size() - stream_.avail_out);
    } while (stream_.avail_out == 0);
    if (flush == Flush::kEnd) deflateReset(&stream_);
  }

 private:
  z_stream stream_{};
  std::vector<char> block_ = std::vector<char>(64 * kKiB);
};

class ZstdCompressor final : public Compressor {
 public:
  ZstdCompressor() {
    if (!context_) throw std::bad_alloc();
    ZSTD_CCtx_setParameter(context_.get(), ZSTD_c_checksumFlag, 1);
  }

  void compress(std::string_view bytes, Flush flush, std::string& compressed) override {
    ZSTD_inBuffer from{bytes.data(), bytes.size(), 0};
    size_t unflushed = 0;
    do {
      ZSTD_outBuffer to{block_.data(), block_.size(), 0};
      unflushed = ZSTD_compressStream2(context_.get(), &to, &from, zstd_mode(flush));
      if (ZSTD_isError(unflushed) != 0) throw Error("cannot compress: {}.", ZSTD_getErrorName(unflushed));
      compressed.append(block_.data(), to.pos);
    } while (from.pos < from.size || (flush != Flush::kNone && unflushed > 0));
  }

 private:
  std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context_{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::vector<char> block_ = std::vector<char>(ZSTD_CStreamOutSize());
};

constexpr mode_t kNewFileMode = 0666;

std::string temporary_name_for(const std::string& path) { return fmt::format("{}.{}.tmp", path, ::getpid()); }

// Returns 0 or an errno value.
int copy_part(const FilePart& part, int target) {
  for (off_t position = part.start; position < part.start + part.size;) {
    const ssize_t copied =
        ::sendfile(target, part.descriptor, &position, static_cast<size_t>(part.start + part.size - position));
    if (copied == 0) return EIO;
    if (copied < 0 && errno != EINTR) return errno;
  }
  return 0;
}

}  // namespace

RemovalOnSignal::RemovalOnSignal(std::string path) : path_(std::move(path)) {
  path_to_remove = path_.c_str();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // Under nohup, one that is ignored stays so.
    if (std::signal(signal, remove_and_end) == SIG_IGN) static_cast<void>(std::signal(signal, SIG_IGN));
  }
}

RemovalOnSignal::~RemovalOnSignal() {
  const char* own = path_.c_str();
  path_to_remove.compare_exchange_strong(own, nullptr);
}

Compression compression_for(std::string_view path) {
  if (path.ends_with(".gz")) return Compression::kGzip;
  if (path.ends_with(".zst")) return Compression::kZstd;
  return Compression::kNone;
}

std::unique_ptr<Compressor> make_compressor(Compression compression) {
  switch (compression) {
    case Compression::kNone:
      return nullptr;
    case Compression::kGzip:
      return std::make_unique<GzipCompressor>();
    case Compression::kZstd:
      return std::make_unique<ZstdCompressor>();
  }
  unreachable();
}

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
    if (!device) mark_as_being_written(file_.get());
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
  const std::string temporary = temporary_name_for(final_path_);
  removal_.emplace(temporary);  // First, since a signal may come as soon as the file is there.
  file_ = FileDescriptor(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kNewFileMode));
  if (file_.is_open()) unfinished_path_ = temporary;
}

Output::~Output() {
  if (!unfinished_path_.empty()) ::unlink(unfinished_path_.c_str());
}

void Output::drain(Flush flush) {
  if (std::exchange(truncate_first_, false)) {
    unfinished_path_.clear();
    if (::ftruncate(file_.get(), 0) != 0) fail(errno);
  }
  store(buffer_, flush);
  buffer_.clear();
}

void Output::store(std::string_view bytes, Flush flush) {
  if (compressor_) {
    compressed_.clear();
    compressor_->compress(bytes, flush, compressed_);
    bytes = compressed_;
  }
  const int code = file_.is_open() ? write_fully(file_.get(), bytes) : 0;
  if (memory_ != nullptr) memory_->append(bytes);
  if (code != 0) fail(code);
  size_ += std::ssize(bytes);
}

void Output::end_compressed_part() {
  if (compressor_) store({}, Flush::kEnd);
}

void Output::rewrite(std::span<const FilePart> content) {
  struct stat status {};
  std::error_code error;
  const std::string path = std::filesystem::read_symlink(path_of_descriptor(file_.get()), error);
  if (::fstat(file_.get(), &status) != 0 || error || status.st_nlink == 0) fail(ENOENT);
  const std::string temporary = temporary_name_for(path);
  FileDescriptor file(::open(temporary.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, status.st_mode & ALLPERMS));
  if (!file.is_open()) fail(errno);
  ::fchmod(file.get(), status.st_mode);
  mark_as_being_written(file.get());
  int code = 0;
  Bytes size = 0;
  for (const FilePart& part : content) {
    if (code == 0) code = copy_part(part, file.get());
    size += part.size;
  }
  // Synced first, or a power cut could leave the name to an empty file.
  if (code == 0 && (::fdatasync(file.get()) != 0 || std::rename(temporary.c_str(), path.c_str()) != 0)) code = errno;
  if (code != 0) {
    ::unlink(temporary.c_str());
    fail(code);
  }
  file_ = std::move(file);
  size_ = size;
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

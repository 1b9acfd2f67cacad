// Bytes out, compressed if the name says so. By default a file is replaced only once it is whole, so a failure loses
// nothing.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/sizes.h"
#include "io/file_descriptor.h"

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

enum class Compression : uint8_t { kNone, kGzip, kZstd };
enum class Flush : uint8_t { kNone, kSync, kEnd };

// Added to zlib's window bits, it asks for gzip's header in place of zlib's own.
constexpr int kGzipHeader = 16;

class Compressor {
 public:
  virtual ~Compressor() = default;
  // Appends to `compressed`.
  virtual void compress(std::string_view bytes, Flush flush, std::string& compressed) = 0;
};

// By the name's ending: .gz or .zst.
Compression compression_for(std::string_view path);
// Null for kNone.
std::unique_ptr<Compressor> make_compressor(Compression compression);

inline bool is_standard_output(std::string_view path) { return path == "-" || path == "/dev/stdout"; }

struct FilePart {
  int descriptor;
  Bytes start;
  Bytes size;
};

// A buffered file, or standard output for "-". Failures throw Error; a closed pipe throws PipeClosed.
class Output {
 public:
  enum class Mode : uint8_t {
    kReplace,  // Written under another name and renamed by commit(), so a failure leaves the old file alone.
    kInPlace,  // Usable while it grows. The old content stays until the first flush.
    kAppend,
  };

  explicit Output(const std::string& path, Mode mode = Mode::kReplace) : Output(path, mode, compression_for(path)) {}
  Output(const std::string& path, Mode mode, Compression compression);
  // Adds to a string. With null, it only counts.
  Output(std::string* memory, Compression compression) : memory_(memory), compressor_(make_compressor(compression)) {}
  Output(const Output&) = delete;
  Output& operator=(const Output&) = delete;
  ~Output();

  Output& operator<<(std::string_view bytes) {
    buffer_.append(bytes);
    if (buffer_.size() >= kBufferSize && !is_held_back_) drain(Flush::kNone);
    return *this;
  }

  // Makes everything so far readable, even if the program is killed next.
  void flush() { drain(Flush::kSync); }
  void commit();
  // From now on, all that is written waits in memory until flush() or commit().
  void hold_back() { is_held_back_ = true; }
  Bytes waiting() const { return std::ssize(buffer_); }
  void drop_waiting() { buffer_.clear(); }
  // Of what has reached the file.
  Bytes size() const { return size_; }
  bool is_compressed() const { return compressor_ != nullptr; }
  int descriptor() const { return file_.get(); }

  // What has reached the file can then be read, or replaced, without what follows.
  void end_compressed_part();
  // For kInPlace: renames a new file with this content over the old one, wherever that is by now, and goes on in it.
  void rewrite(std::span<const FilePart> content);

 private:
  static constexpr size_t kBufferSize = size_t{128} << 10;

  void open_replacement(const std::string& path);
  void drain(Flush flush);
  void store(std::string_view bytes, Flush flush);
  [[noreturn]] void fail(int code) const;

  std::string name_;
  std::string final_path_;
  std::string unfinished_path_;  // Removed unless it is committed.
  std::optional<RemovalOnSignal> removal_;
  bool truncate_first_ = false;
  bool is_held_back_ = false;
  Bytes size_ = 0;
  FileDescriptor file_;
  std::string* memory_ = nullptr;
  std::unique_ptr<Compressor> compressor_;
  std::string buffer_;
  std::string compressed_;
};

// Writes a whole file, or leaves the old one alone.
template <typename Write>
void write_file(const std::string& path, Write write) {
  Output output(path);
  write(output);
  output.commit();
}

// Whether writing to one path would change what the other holds. Neither need exist yet.
bool name_same_file(const std::string& path, const std::string& other);

}  // namespace mlog

#include "io/decoding.h"

#include <fmt/format.h>
#include <iconv.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "io/compressor.h"

namespace mlog {
namespace {

using namespace std::string_view_literals;

// Feeds a streaming codec, and turns its early end or its errors into a defect.
class CodecSource : public ByteSource {
 public:
  CodecSource(std::unique_ptr<ByteSource> source, std::string_view codec) : source_(std::move(source)), codec_(codec) {}
  CodecSource(const CodecSource&) = delete;
  CodecSource& operator=(const CodecSource&) = delete;

  size_t read(std::span<char> buffer) final {
    std::span<char> output = buffer;
    while (!output.empty() && !ended_) {
      const size_t before = input_.size() + output.size();
      if (const char* problem = convert(input_, output)) {
        end_at_damage(problem);
      } else if (input_.size() + output.size() == before && !refill()) {
        end_at_last_byte();
      }
    }
    return buffer.size() - output.size();
  }

  std::optional<Defect> defect() const final {
    // Damage to an outer layer is the cause of whatever this one saw.
    if (std::optional<Defect> outer = source_->defect()) return outer;
    return defect_;
  }

 protected:
  // Converts what it can, and shortens both spans by what it used. Returns what is wrong, or null.
  virtual const char* convert(std::span<char>& input, std::span<char>& output) = 0;
  virtual bool inside_frame() const = 0;

 private:
  bool refill() {
    const size_t kept = input_.size();
    if (kept > 0) std::memmove(storage_.data(), input_.data(), kept);
    const size_t added = source_->read(std::span(storage_).subspan(kept));
    input_ = std::span(storage_).first(kept + added);
    bytes_taken_ += static_cast<int64_t>(added);
    return added > 0;
  }

  void end_at_damage(const char* problem) {
    ended_ = true;
    const auto pending = static_cast<int64_t>(input_.size());
    defect_ = {DefectKind::kUnreadInput, 1,
               fmt::format("the {} data is damaged near byte {} ({}), and {} went unread", codec_,
                           bytes_taken_ - pending, problem, source_->count_unread(pending))};
  }

  void end_at_last_byte() {
    ended_ = true;
    if (!inside_frame() && input_.empty()) return;
    defect_ = {DefectKind::kTruncated, 1, fmt::format("the {} data is cut off at byte {}", codec_, bytes_taken_)};
  }

  std::unique_ptr<ByteSource> source_;
  std::string_view codec_;
  std::vector<char> storage_ = std::vector<char>(128 * kKiB);
  std::span<char> input_;
  int64_t bytes_taken_ = 0;
  bool ended_ = false;
  std::optional<Defect> defect_;
};

class GzipSource final : public CodecSource {
 public:
  explicit GzipSource(std::unique_ptr<ByteSource> source) : CodecSource(std::move(source), "gzip") {
    if (inflateInit2(&stream_, MAX_WBITS + kGzipHeader) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

 private:
  const char* convert(std::span<char>& input, std::span<char>& output) override {
    if (!inside_member_) {
      // Tape and tar pad the last member with zeros.
      while (!input.empty() && input.front() == 0) input = input.subspan(1);
      if (input.empty()) return nullptr;
      inflateReset(&stream_);
    }
    stream_.next_in = reinterpret_cast<const Bytef*>(input.data());
    stream_.avail_in = static_cast<uInt>(input.size());
    stream_.next_out = reinterpret_cast<Bytef*>(output.data());
    stream_.avail_out = static_cast<uInt>(output.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    input = input.last(stream_.avail_in);
    output = output.last(stream_.avail_out);
    inside_member_ = status != Z_STREAM_END;
    if (status == Z_OK || status == Z_STREAM_END || status == Z_BUF_ERROR) return nullptr;
    if (stream_.msg != nullptr) return stream_.msg;
    return zError(status);
  }
  bool inside_frame() const override { return inside_member_; }

  z_stream stream_{};
  bool inside_member_ = false;
};

class ZstdSource final : public CodecSource {
 public:
  explicit ZstdSource(std::unique_ptr<ByteSource> source) : CodecSource(std::move(source), "zstd") {
    if (!context_) throw std::bad_alloc();
    // `zstd --long` asks for a larger window than the library allows by default.
    ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax, ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
  }

 private:
  const char* convert(std::span<char>& input, std::span<char>& output) override {
    if (input.empty() && !inside_frame_) return nullptr;
    ZSTD_inBuffer from{input.data(), input.size(), 0};
    ZSTD_outBuffer to{output.data(), output.size(), 0};
    const size_t status = ZSTD_decompressStream(context_.get(), &to, &from);
    if (ZSTD_isError(status) != 0) return ZSTD_getErrorName(status);
    input = input.subspan(from.pos);
    output = output.subspan(to.pos);
    inside_frame_ = status != 0;
    return nullptr;
  }
  bool inside_frame() const override { return inside_frame_; }

  std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
  bool inside_frame_ = false;
};

class Utf16Source final : public CodecSource {
 public:
  explicit Utf16Source(std::unique_ptr<ByteSource> source) : CodecSource(std::move(source), "UTF-16") {
    if (reinterpret_cast<intptr_t>(converter_) == -1) {
      throw Error("this system cannot convert UTF-16. Save the log as UTF-8.");
    }
  }
  ~Utf16Source() override { iconv_close(converter_); }

 private:
  // iconv cannot write part of a character, so it writes to a buffer of our own.
  const char* convert(std::span<char>& input, std::span<char>& output) override {
    if (converted_.empty() && !input.empty()) {
      char* from = input.data();
      size_t from_left = input.size();
      char* to = storage_.data();
      size_t to_left = storage_.size();
      if (iconv(converter_, &from, &from_left, &to, &to_left) == static_cast<size_t>(-1) && errno == EILSEQ) {
        from_left -= 2;  // Half a surrogate pair.
      }
      input = input.last(from_left);
      converted_ = {storage_.data(), storage_.size() - to_left};
    }
    const size_t size = converted_.copy(output.data(), output.size());
    converted_.remove_prefix(size);
    output = output.subspan(size);
    return nullptr;
  }
  bool inside_frame() const override { return false; }

  iconv_t converter_ = iconv_open("UTF-8", "UTF-16");
  std::vector<char> storage_ = std::vector<char>(64 * kKiB);
  std::string_view converted_;
};

bool is_zstd(std::string_view magic) {
  const bool skippable_frame = magic.ends_with("\x2a\x4d\x18") && (magic[0] & 0xF0) == 0x50;
  return magic == "\x28\xb5\x2f\xfd" || skippable_frame;
}

}  // namespace

std::unique_ptr<PeekableSource> decode(std::unique_ptr<ByteSource> source) {
  auto decoded = std::make_unique<PeekableSource>(std::move(source));
  // A download may compress a compressed log again; a file that unpacks to itself must not loop.
  constexpr int kMaxLayers = 3;
  for (int layer = 0; layer < kMaxLayers; ++layer) {
    const std::string_view magic = decoded->peek(4);
    if (magic.starts_with("\x1f\x8b\x08") || magic == "\x1f\x8b") {
      source = std::make_unique<GzipSource>(std::move(decoded));
    } else if (is_zstd(magic)) {
      source = std::make_unique<ZstdSource>(std::move(decoded));
    } else if (magic.starts_with("\xff\xfe"sv) || magic.starts_with("\xfe\xff"sv)) {
      source = std::make_unique<Utf16Source>(std::move(decoded));
    } else {
      break;
    }
    decoded = std::make_unique<PeekableSource>(std::move(source));
  }
  return decoded;
}

}  // namespace mlog

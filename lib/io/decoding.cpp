#include "io/decoding.h"

#include <fmt/format.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <locale>
#include <utility>
#include <vector>

#include "base/sizes.h"
#include "io/output.h"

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
      } else if (input_.size() + output.size() == before) {
        if (is_live() && output.size() < buffer.size()) break;
        if (!refill()) end_at_last_byte();
      }
    }
    return buffer.size() - output.size();
  }

  bool is_live() const final { return source_->is_live(); }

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

// Not by iconv: that loads its converters from the system as it runs, which the static program cannot count on.
class Utf16Source final : public CodecSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> source, std::endian order)
      : CodecSource(std::move(source), "UTF-16"), order_(order) {}

 private:
  using Converter = std::codecvt<char16_t, char8_t, std::mbstate_t>;
  static constexpr size_t kUnitsAtOnce = 16 * kKiB;
  static constexpr size_t kMostBytesForEachUnit = 3;

  // `output` may have room for only part of a character, so they go through a buffer of our own.
  const char* convert(std::span<char>& input, std::span<char>& output) override {
    if (converted_.empty()) converted_ = take_characters(input);
    const size_t size = converted_.copy(output.data(), output.size());
    converted_.remove_prefix(size);
    output = output.subspan(size);
    return nullptr;
  }
  bool inside_frame() const override { return false; }

  std::string_view take_characters(std::span<char>& input) {
    const size_t count = std::min(input.size() / sizeof(char16_t), kUnitsAtOnce);
    if (count == 0) return {};
    if (order_ == std::endian::native) {
      std::memcpy(units_.data(), input.data(), count * sizeof(char16_t));
    } else {
      ::swab(input.data(), units_.data(), static_cast<ssize_t>(count * sizeof(char16_t)));
    }
    const char16_t* from = units_.data();
    const char16_t* const end = from + count;
    char8_t* to = storage_.data();
    if (std::exchange(at_byte_order_mark_, false)) ++from;
    std::mbstate_t state{};
    while (converter_.out(state, from, end, from, to, storage_.data() + storage_.size(), to) == Converter::error) {
      ++from;  // Half a surrogate pair.
    }
    input = input.subspan(static_cast<size_t>(from - units_.data()) * sizeof(char16_t));
    return {reinterpret_cast<const char*>(storage_.data()), static_cast<size_t>(to - storage_.data())};
  }

  const Converter& converter_ = std::use_facet<Converter>(std::locale::classic());
  std::endian order_;
  bool at_byte_order_mark_ = true;
  std::vector<char16_t> units_ = std::vector<char16_t>(kUnitsAtOnce);
  std::vector<char8_t> storage_ = std::vector<char8_t>(kUnitsAtOnce * kMostBytesForEachUnit);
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
    } else if (magic.starts_with("\xff\xfe"sv)) {
      source = std::make_unique<Utf16Source>(std::move(decoded), std::endian::little);
    } else if (magic.starts_with("\xfe\xff"sv)) {
      source = std::make_unique<Utf16Source>(std::move(decoded), std::endian::big);
    } else {
      break;
    }
    decoded = std::make_unique<PeekableSource>(std::move(source));
  }
  return decoded;
}

}  // namespace mlog

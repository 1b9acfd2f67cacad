#include "io/compressor.h"

#include <zlib.h>
#include <zstd.h>

#include <vector>

#include "base/error.h"
#include "base/sizes.h"
#include "base/unreachable.h"

namespace mlog {
namespace {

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

}  // namespace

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

}  // namespace mlog

#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace mlog {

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

}  // namespace mlog

#pragma once

#include <filesystem>
#include <string_view>

namespace mlog {

// A private folder, which goes away with all that is in it.
class TemporaryFolder {
 public:
  // `purpose` is part of its name. Throws Error, which offers `remedy` too, if it cannot be made.
  TemporaryFolder(std::string_view purpose, std::string_view remedy);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() { remove(); }

  void remove() const;
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace mlog

#include "record/temporary_folder.h"

#include <cstdlib>

#include "base/error.h"

namespace mlog {

TemporaryFolder::TemporaryFolder(std::string_view purpose, std::string_view remedy) {
  std::error_code error;
  std::string name =
      std::filesystem::absolute(std::filesystem::temp_directory_path(error) / fmt::format("memlog-{}-XXXXXX", purpose));
  if (error || ::mkdtemp(name.data()) == nullptr) {
    throw Error("cannot make a temporary folder for the {}: {}. Set TMPDIR to a folder that you can write to, or {}.",
                purpose, describe_errno(error ? error.value() : errno), remedy);
  }
  path_ = name;
}

void TemporaryFolder::remove() const {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace mlog

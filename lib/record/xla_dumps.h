#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "model/notice.h"
#include "record/temporary_folder.h"
#include "tf/logging.h"
#include "tf/xla.h"

namespace mlog {

// Has XLA dump the programs that it compiles, and reads them as they come.
class XlaDumps {
 public:
  // Throws Error if there is no place for them.
  explicit XlaDumps(const Environment& users);

  const std::optional<XlaDumpSetting>& setting() const { return setting_; }
  // For a job that outlives its recording. XLA makes the folder again for each program.
  void discard() const { own_folder_.remove(); }
  // XLA writes a program before it runs it, so its plans are known before the lines that tell of its block.
  std::vector<XlaPlan> take_new_plans();

 private:
  using FileState = std::pair<std::filesystem::file_time_type, uintmax_t>;

  bool may_have_changed();
  // Returns whether it has changed since the last time.
  bool note_state(const std::filesystem::directory_entry& file);
  // Returns whether the file was whole, and new.
  bool read(const std::filesystem::directory_entry& file, std::vector<XlaPlan>& plans);

  TemporaryFolder own_folder_;
  std::optional<XlaDumpSetting> setting_;
  std::filesystem::file_time_type last_look_ = std::filesystem::file_time_type::min();
  // Each file as it was when it was last read, or when the job began.
  std::map<std::filesystem::path, FileState> seen_;
};

}  // namespace mlog

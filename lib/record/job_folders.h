// The two folders that a job is given: one with the agent's files, and one into which XLA dumps its programs.
#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "model/notice.h"
#include "tf/logging.h"
#include "tf/xla.h"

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

// The agent's files, where the job's Python can import them. They go into the user's cache and stay there, so that the
// PYTHONPATH of a process which outlives the recording is still sound. A user without a cache gets a temporary folder.
class AgentFolder {
 public:
  // Throws Error if they cannot be written.
  AgentFolder();

  const std::filesystem::path& path() const { return path_; }
  // For LD_PRELOAD. Nothing where it might not load, since the loader would then complain in every process.
  std::optional<std::filesystem::path> preload() const;

 private:
  std::optional<TemporaryFolder> temporary_;
  std::filesystem::path path_;
};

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

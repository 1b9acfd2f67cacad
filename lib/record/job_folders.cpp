#include "record/job_folders.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>

#include "agent_files.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/xla/hlo_reader.h"
#include "io/output.h"

namespace mlog {
namespace {

// Empty if it cannot be read.
std::string bytes_in(const std::filesystem::path& file) {
  // Unlike an iterator, this does not throw if reading fails.
  std::ostringstream bytes;
  bytes << std::ifstream(file, std::ios::binary).rdbuf();
  return std::move(bytes).str();
}

// The folder may not be there yet, and files may go away at any time.
std::vector<std::filesystem::directory_entry> files_in(const std::string& folder) {
  std::vector<std::filesystem::directory_entry> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error); !error && file != end(file); file.increment(error)) {
    files.push_back(*file);
  }
  return files;
}

// Makes it if its parent is ours too. Under sudo, HOME may be another user's, whose files we must neither run nor own.
bool is_own_folder(const std::filesystem::path& path) {
  const auto is_ours = [](const std::filesystem::path& folder) {
    struct stat status {};
    return ::stat(folder.c_str(), &status) == 0 && status.st_uid == ::geteuid();
  };
  if (is_ours(path.parent_path())) ::mkdir(path.c_str(), S_IRWXU);
  return is_ours(path);
}

std::optional<std::filesystem::path> folder_in_cache() {
  std::filesystem::path cache = environment_variable("XDG_CACHE_HOME");
  if (!cache.is_absolute()) cache = std::filesystem::path(environment_variable("HOME")) / ".cache";
  // A colon would split PYTHONPATH.
  if (!cache.is_absolute() || contains(cache.native(), ":")) return std::nullopt;
  if (!is_own_folder(cache) || !is_own_folder(cache / "memlog")) return std::nullopt;
  return cache / "memlog" / fmt::format("agent-{}", kAgentVersion);
}

// Another recording may be using them, so each is replaced whole, and only if it has to be.
void write_agent_files(const std::filesystem::path& folder) {
  for (const AgentFile& file : kAgentFiles) {
    const std::filesystem::path path = folder / file.name;
    if (bytes_in(path) == file.text) continue;
    std::error_code told_by_the_write;
    std::filesystem::create_directories(path.parent_path(), told_by_the_write);
    write_file(path, [&](Output& output) { output << file.text; });
  }
}

}  // namespace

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

AgentFolder::AgentFolder() {
  if (const std::optional<std::filesystem::path> cached = folder_in_cache()) {
    try {
      write_agent_files(path_ = *cached);
      return;
    } catch (const Error&) {
      // A home folder may be full, or read-only.
    }
  }
  write_agent_files(path_ = temporary_.emplace("agent", "add --no-agent").path());
}

std::optional<std::filesystem::path> AgentFolder::preload() const {
  struct statvfs disk {};
  const bool allows_programs = ::statvfs(path_.c_str(), &disk) == 0 && (disk.f_flag & ST_NOEXEC) == 0;
  if (temporary_ || !allows_programs || contains(path_.native(), " ")) return std::nullopt;
  return path_ / "memlog_agent/preload.bin";
}

XlaDumps::XlaDumps(const Environment& users) : own_folder_("programs", "add --no-xla-dump") {
  const auto flags = users.find(std::string(kXlaFlagsVariable));
  setting_ = xla_dump_setting(flags == users.end() ? "" : flags->second, own_folder_.path());
  if (!setting_) return;
  for (const auto& file : files_in(setting_->folder)) note_state(file);
}

std::vector<XlaPlan> XlaDumps::take_new_plans() {
  std::vector<XlaPlan> plans;
  if (!setting_ || !may_have_changed()) return plans;
  for (const auto& file : files_in(setting_->folder)) {
    const bool is_done = !is_compiled_program_dump(file.path().native()) || read(file, plans);
    // Each program comes with hundreds of other files, which would fill the disk.
    std::error_code ignored;
    if (is_done && !setting_->is_users_folder) std::filesystem::remove(file.path(), ignored);
  }
  return plans;
}

// This is asked for every few lines of the job's, and a folder of the user's may hold thousands of files.
bool XlaDumps::may_have_changed() {
  constexpr std::chrono::seconds kTimeToWriteAFile(5);
  std::error_code error;
  const auto last_file_made = std::filesystem::last_write_time(setting_->folder, error);
  if (error || last_file_made + kTimeToWriteAFile < last_look_) return false;
  last_look_ = std::filesystem::file_time_type::clock::now();
  return true;
}

bool XlaDumps::note_state(const std::filesystem::directory_entry& file) {
  std::error_code ignored;
  const FileState state{file.last_write_time(ignored), file.file_size(ignored)};
  return std::exchange(seen_[file.path()], state) != state;
}

bool XlaDumps::read(const std::filesystem::directory_entry& file, std::vector<XlaPlan>& plans) {
  if (!note_state(file)) return false;
  std::optional<std::vector<XlaPlan>> found = plans_from_hlo(bytes_in(file.path()));
  if (!found) return false;
  std::ranges::move(*found, std::back_inserter(plans));
  return true;
}

}  // namespace mlog

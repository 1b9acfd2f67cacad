#include "record/xla_dumps.h"

#include <fstream>
#include <iterator>
#include <sstream>
#include <utility>

#include "base/text.h"
#include "formats/xla/hlo_reader.h"

namespace mlog {
namespace {

// The folder may not be there yet, and files may go away at any time.
std::vector<std::filesystem::directory_entry> files_in(const std::string& folder) {
  std::vector<std::filesystem::directory_entry> files;
  std::error_code error;
  for (std::filesystem::directory_iterator file(folder, error); !error && file != end(file); file.increment(error)) {
    files.push_back(*file);
  }
  return files;
}

}  // namespace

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
  // Unlike an iterator, this does not throw if reading fails.
  std::ostringstream bytes;
  bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
  std::optional<std::vector<XlaPlan>> found = plans_from_hlo(bytes.view());
  if (!found) return false;
  std::ranges::move(*found, std::back_inserter(plans));
  return true;
}

}  // namespace mlog

#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "io/input.h"
#include "model/notice.h"
#include "replay/replay.h"
#include "session/session.h"
#include "shared_options.h"

namespace mlog {

// What a command cannot do without.
enum class Needs : uint8_t { kRecords, kRecordsOrFailures, kAnyLog };

// A log named on the command line.
class LogFile {
 public:
  LogFile(const std::optional<std::string>& path, const LogOptions& options);

  const Input& input() const { return input_; }
  const Names& names() const { return *names_; }
  // Call before the first pass if there may be a second.
  void allow_rereading() { input_.allow_rereading(); }
  void keep_timestamps() { options_.read.timestamps = true; }
  void hide_progress() { show_progress_ = false; }
  // For logs read side by side: they share the threads, and the terminal has no room for their progress.
  void share_machine_with(size_t log_count);

  // Streams the records as they are, and returns what was wrong with them.
  Warnings read(RecordSink& sink);
  ReplayedLog replay(BookOptions books = {}, Needs needs = Needs::kRecords);
  // Every process of a recording in one pass, unless the options pick one.
  std::vector<ReplayedLog> replay_processes(const BooksForProcess& books_for, Needs needs);
  // Unless the options pick one. Among equals, it is the last.
  ReplayedLog replay_process_with_most(const std::function<Bytes(const Run&)>& measure);
  // The same run as `first`, with other observers or another peak window.
  ReplayedLog replay_again(const ReplayedLog& first, BookOptions books);

  // The path, or "-". Throws Error if that is this input.
  std::string output_path(const std::optional<std::string>& path) const;

 private:
  Run replay_run(const ReplayOptions& options);
  // One for each process.
  std::vector<Run> replay_runs(const BooksForProcess& books_for);
  ReplayedLog accept(Run run, Needs needs) const;
  void require(const ReadResult& result, Needs needs) const;
  void refuse_damage_if_strict(const Warnings& warnings) const;
  std::string arguments(const Run& run) const;

  std::string path_;
  Input input_;
  ReplayOptions options_;
  bool strict_;
  bool show_progress_ = true;
  std::shared_ptr<Names> names_ = std::make_shared<Names>();
};

// The paths as given, or standard input alone. Throws Error if standard input is named twice.
std::vector<std::optional<std::string>> paths_or_stdin(const std::vector<std::string>& paths);

}  // namespace mlog

// Options that mean the same are declared once, so that every command spells them the same.
#pragma once

#include "answer/answer.h"
#include "command.h"
#include "oom/words.h"
#include "render/document.h"
#include "session/selection.h"
#include "session/session.h"

namespace mlog {

// What `record` writes, and the other commands read, if they are given no file.
constexpr std::string_view kDefaultRecording = "run.pb";

// Whether standard input stands for the log, where none is named.
bool has_piped_input();
// Throws Error for "-" if that is a terminal.
void refuse_typed_input(const std::optional<std::string>& path);

// Which log, and how to read it.
class LogArguments {
 public:
  // How the bytes are read.
  void declare_reading(Options& options);
  // That, and how they are replayed.
  void declare(Options& options);
  // The same for a command that reads on one thread.
  void declare_without_threads(Options& options);
  unsigned thread_count() const;
  // As given, and for one thread.
  LogOptions options() const;

  // Without a path, it is what is piped in, or else run.pb. Logs that are read side by side share the threads, and the
  // terminal has no room for their progress.
  LogPtr open(const std::optional<std::string>& path, size_t side_by_side = 1) const;

 private:
  void declare_choice_of_run(Options& options);
  void declare_input(Options& options);

  LogOptions options_;
  std::optional<size_t> run_;
  std::optional<size_t> process_;
  std::optional<size_t> threads_;
};

// The paths as given, or standard input alone. Throws Error if standard input is named twice.
std::vector<std::optional<std::string>> paths_or_stdin(const std::vector<std::string>& paths);
// The path, or "-". Throws Error if that is the log itself.
std::string output_path(const std::optional<std::string>& path, const Log& log);

struct FormatOptions {
  std::optional<OutputFormat> chosen;

  void declare(Options& options);
  // The option, else MEMLOG_FORMAT, else a table.
  OutputFormat format() const;
  // The answer to standard output, and its warnings to standard error.
  void print(const Answer& answer) const;
};

void declare_file(Options& options, std::optional<std::string>& path);
void declare_files(Options& options, std::vector<std::string>& paths);
void declare_output(Options& options, std::optional<std::string>& path, std::string help);
// "unlimited" is kMaxBytes.
void declare_max_size(Options& options, std::optional<Bytes>& size, std::string help);
void declare_step_marker(Options& options, std::optional<Pattern>& marker);
void declare_step(Options& options, Filters& filters, const std::string& purpose);
void declare_filters(Options& options, Filters& filters);
void declare_allocator(Options& options, std::optional<std::string>& allocator);
void declare_kernel(Options& options, std::optional<Pattern>& kernel);
void declare_min_bytes(Options& options, std::optional<Bytes>& min_bytes);
void declare_rows(Options& options, RowOptions& rows);
void declare_failure_choice(Options& options, FailureChoice& choice, std::string number_help);

// A command that answers a question about one log.
class QueryCommand : public Command {
 public:
  void declare(Options& options) override;

 protected:
  virtual void declare_own(Options& /*options*/) {}

  std::optional<std::string> path_;
  LogArguments log_;
  Filters filters_;
  RowOptions rows_;
  FormatOptions format_;
};

}  // namespace mlog

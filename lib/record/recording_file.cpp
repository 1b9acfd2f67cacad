#include "record/recording_file.h"

#include <filesystem>

#include "base/variant.h"
#include "base/text.h"
#include "formats/stream/record_writer.h"
#include "record/secrets.h"
#include "tf/allocators.h"

namespace mlog {
namespace {

// An argument may hold a path among other things: `--config=run.yaml`, or the script of `sh -c`.
std::vector<std::string> possible_paths_in(const std::vector<std::string>& command) {
  std::vector<std::string> paths = command;
  for (size_t i = 0; i < command.size(); ++i) {
    for (std::string_view rest = command[i]; !rest.empty();) {
      const std::string_view word = rest.substr(0, rest.find_first_of(" \t\n=,;&|()<>'\""));
      if (!word.empty()) paths.emplace_back(word);
      rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    }
    if (i == 0 || command[i - 1] != "-m") continue;
    std::string module = command[i];
    std::ranges::replace(module, '.', '/');
    paths.push_back(module + ".py");
  }
  return paths;
}

// Returns whether there is a file to lose.
bool check_old_file(const RecordingOptions& options) {
  std::error_code error;
  if (is_standard_output(options.path) || !std::filesystem::is_regular_file(options.path, error)) return false;
  for (const std::string& path : possible_paths_in(options.command)) {
    if (!std::filesystem::equivalent(options.path, path, error)) continue;
    throw Error("{} is named in the command, and would be overwritten. Name another file with -o.", options.path);
  }
  return true;
}

// Its lists may be huge, and are already on their way to the file.
Failure enough_to_count(const Failure& failure) {
  Failure brief;
  brief.allocator = failure.allocator;
  brief.process = failure.process;
  brief.request = failure.request;
  return brief;
}

}  // namespace

RecordingFile::RecordingFile(const RecordingOptions& options, Recording& recording, RecordingListener& listener)
    : limit_(options.limit),
      recording_(recording),
      listener_(listener),
      had_old_file_(check_old_file(options)),
      output_(options.path, Output::Mode::kInPlace),
      writer_(make_record_writer(StreamFormat::kDelimited, output_)) {
  output_.hold_back(true);
  writer_->on_notice(CaptureStart{without_secrets(options.command)});
}

template <typename Write>
void RecordingFile::attempt(Write write) {
  if (!recording_.whole) return;
  try {
    output_.hold_back(must_keep_old_file());
    write();
  } catch (const Error& error) {
    recording_.whole = false;
    listener_.on_write_error(error);
  } catch (const PipeClosed&) {
    recording_.whole = false;
  }
  recording_.has_written = output_.has_written();
}

void RecordingFile::on_records(std::span<const Record> records) {
  if (limit_ != nullptr) records = records.first(limit_->admit(records));
  for (const Record& record : records) {
    if (family_of(record.kind) == RecordFamily::kMemory) ++recording_.records;
    if (family_of(record.kind) == RecordFamily::kTrace) ++recording_.trace_events;
    if (!recording_.saw_full_trace && family_of(record.kind) == RecordFamily::kTrace) {
      recording_.saw_full_trace = !allocator_traits(record.allocator).traces_only_large;
    }
    if (record.kind == RecordKind::kTraceAllocation) ++recording_.traced_allocations;
    if (record.kind == RecordKind::kOpEnd) ++recording_.ops;
    if (record.kind == RecordKind::kStepBoundary) ++recording_.steps;
  }
  failures_.on_records(records);
  attempt([&] { writer_->on_records(records); });
}

void RecordingFile::on_notice(Notice notice) {
  if (limit_ != nullptr && !limit_->admit(notice)) return;
  std::visit(Overloaded{
                 [&](const Failure& failure) { failures_.add(enough_to_count(failure)); },
                 [&](const RaisedError& error) { failures_.add(error); },
                 [&](const MemoryWarning& warning) { failures_.add(warning); },
                 [&](const AgentFact& fact) {
                   if (std::holds_alternative<fact::HostMemory>(fact)) ++recording_.host_samples;
                 },
                 [](const auto&) {},
             },
             notice);
  attempt([&] { writer_->on_notice(std::move(notice)); });
}

void RecordingFile::flush() {
  attempt([&] { output_.flush(); });
}

void RecordingFile::commit() {
  recording_.kept_old_file = must_keep_old_file();
  const FailureLog::Settled settled = failures_.settle(recording_.trace_events > 0, recording_.end.shell_status());
  recording_.failures = std::ssize(settled.failures);
  for (const auto& [kind, tally] : settled.shortages) recording_.memory_warnings += tally.count;
  if (recording_.kept_old_file) return;
  attempt([&] {
    writer_->on_notice(recording_.end);
    output_.commit();
  });
}

Defect went_on_too_long() {
  return {DefectKind::kTruncated, 1, "a process of the job went on after the recording had ended"};
}

void mark_as_cut_off(const std::string& path) {
  Output output(path, Output::Mode::kAppend);
  make_record_writer(StreamFormat::kDelimited, output)->on_notice(went_on_too_long());
  output.commit();
}

}  // namespace mlog

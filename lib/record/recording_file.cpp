#include "record/recording_file.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/pattern.h"
#include "base/text.h"
#include "base/variant.h"
#include "formats/messages/messages.h"
#include "formats/stream/record_writer.h"
#include "memlog.pb.h"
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

// The telling word ends the name or one of its parts, so `--tokenizer` and `--keypoints` are no secrets.
constexpr std::string_view kSecretName =
    R"((?:(?i:[\w.-]*(?:token|key|secret|pass(?:word|wd|phrase|code)?|pwd?|credential|auth(?:orization)?|signature)))"
    R"(|[\w.-]*[_-](?i:pat|sig)|\bsig)[sS]?(?:\d*|[A-Z_.-][\w.-]*))";
// As a shell or JSON would read it.
constexpr std::string_view kValue = R"((?:\[[^\]]*\]|"(?:[^"\\]|\\.)*"?|'[^']*'?|\\.|[^\s"'\\;&|])+)";

std::string hide_within(const std::string& word, bool is_script) {
  static const Pattern whole_word(fmt::format(R"((?s)^(\+*{}=).+)", kSecretName));
  static const Pattern header(R"((?i)\b(bearer|basic|authorization: *token) +[^\s"']+)");
  static const Pattern assignment(fmt::format(R"(({}\\?["']?\]? *[=:] *){})", kSecretName, kValue));
  static const Pattern option(fmt::format(R"(((?:^|[\s"'])-{}(?:["'],)?(?:\s|\\\n)+){})", kSecretName, kValue));
  static const Pattern password_in_url(R"((://[^\s:/]*:)[^\s]+@)");
  static const Pattern token_in_url(R"((https?://)[^\s:/@]+@)");
  // A value may have spaces, unless a shell is still to read the word.
  std::string text = is_script ? word : whole_word.replace_all(word, R"(\1***)");
  text = password_in_url.replace_all(text, R"(\1***@)");
  text = token_in_url.replace_all(text, R"(\1***@)");
  text = header.replace_all(text, R"(\1 ***)");
  text = assignment.replace_all(text, R"(\1***)");
  return option.replace_all(text, R"(\1***)");
}

// Its lists may be huge, and are already on their way to the file.
Failure enough_to_count(const Failure& failure) {
  Failure brief;
  brief.allocator = failure.allocator;
  brief.process = failure.process;
  brief.request = failure.request;
  return brief;
}

std::string stored_reason(NoRoom why) {
  switch (why) {
    case NoRoom::kOnDisk:
      return "the recording stopped before the job did, since its disk was nearly full";
    case NoRoom::kInBound:
      return "the recording stopped before the job did, since no more would fit into its --max-size";
    case NoRoom::kFoldFailed:
      return "the recording stopped before the job did, since it could not be folded";
  }
  unreachable();
}

std::unique_ptr<StepLimit> make_limit(const RecordingOptions& options) {
  if (!options.stop_after) return nullptr;
  return std::make_unique<StepLimit>(static_cast<int64_t>(*options.stop_after), options.step_marker.has_value());
}

}  // namespace

std::vector<std::string> without_secrets(std::vector<std::string> command) {
  static const Pattern secret_option(fmt::format("^-{}$", kSecretName));
  static const Pattern script_option("^-[a-z]*c$");
  bool follows_secret_option = false;
  bool follows_script_option = false;
  for (std::string& word : command) {
    const bool is_its_value = follows_secret_option && !word.starts_with("--");
    follows_secret_option = secret_option.found_in(word);
    const bool is_script = std::exchange(follows_script_option, script_option.found_in(word));
    word = is_its_value ? "***" : hide_within(valid_utf8(word), is_script);
  }
  return command;
}

RecordingFile::RecordingFile(const RecordingOptions& options, Recording& recording, RecordingListener& listener)
    : limit_(make_limit(options)),
      recording_(recording),
      listener_(listener),
      had_old_file_(check_old_file(options)),
      file_(options.path, options.max_size),
      writer_(make_record_writer(StreamFormat::kDelimited, file_.output())) {
  writer_->on_notice(CaptureStart{without_secrets(options.command)});
}

template <typename Write>
void RecordingFile::attempt(Write write) {
  if (!recording_.whole) return;
  try {
    write();
  } catch (const Error& error) {
    recording_.whole = false;
    listener_.on_write_error(error);
  } catch (const PipeClosed&) {
    recording_.whole = false;
  }
  recording_.has_written = file_.output().size() > 0;
}

void RecordingFile::write_waiting() {
  if (must_keep_old_file() || recording_.no_room) return;
  recording_.no_room = file_.write();
  if (!recording_.no_room) return;
  listener_.on_no_room(*recording_.no_room);
  // Where not even its start fits, an older recording stays as it is.
  if (file_.output().size() == 0) return;
  writer_->on_notice(Defect{DefectKind::kTruncated, 1, stored_reason(*recording_.no_room)});
  file_.output().flush();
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
    if (record.kind == RecordKind::kStepBoundary || record.kind == RecordKind::kStep) file_.count_step();
  }
  failures_.on_records(records);
  attempt([&] {
    for (size_t i = 0; i < records.size() && !recording_.no_room; ++i) {
      writer_->on_record(records[i]);
      if (file_.is_due()) write_waiting();
    }
  });
}

void RecordingFile::on_notice(Notice notice) {
  if (limit_ != nullptr && !limit_->admit(notice)) return;
  std::visit(Overloaded{
                 [&](const Failure& failure) { failures_.add(enough_to_count(failure)); },
                 [&](const RaisedError& error) { failures_.add(error); },
                 [&](const MemoryWarning& warning) { failures_.add(warning); },
                 [&](const AgentFact& fact) {
                   if (fact.message->has_host_memory() || fact.message->has_rss_rise()) ++recording_.host_samples;
                   if (fact.message->has_host_memory() || fact.message->has_iteration()) file_.count_step();
                 },
                 [](const auto&) {},
             },
             notice);
  if (recording_.no_room) return;
  // A dump lists every chunk of a leak. Its totals are worth more than nothing.
  if (auto* dump = std::get_if<Failure>(&notice);
      dump != nullptr && !file_.could_take(std::ssize(serialize_notice(notice))))
    dump->chunks.clear();
  attempt([&] {
    writer_->on_notice(std::move(notice));
    if (file_.is_due()) write_waiting();
  });
}

void RecordingFile::flush() {
  attempt([&] { write_waiting(); });
}

void RecordingFile::commit() {
  recording_.kept_old_file = must_keep_old_file();
  const FailureLog::Settled settled = failures_.settle(recording_.trace_events > 0, recording_.end.shell_status());
  recording_.failures = std::ssize(settled.failures);
  recording_.memory_warnings = count_memory_warnings(settled.shortages);
  if (recording_.kept_old_file) return;
  attempt([&] {
    write_waiting();
    if (recording_.no_room && file_.output().size() == 0) return;
    writer_->on_notice(recording_.end);
    if (std::optional<Input> input = file_.commit()) recording_.input = std::make_shared<Input>(std::move(*input));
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

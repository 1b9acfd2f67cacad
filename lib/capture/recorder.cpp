#include "capture/recorder.h"

#include <sys/stat.h>

#include "capture/child_process.h"
#include "capture/output_relay.h"
#include "read/text_reader.h"
#include "write/record_writer.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kRedrawEvery = 40ms;
constexpr auto kFlushEvery = 400ms;

// Counts and writes. Whatever goes wrong with the file must not reach the job.
class RecordingSink final : public RecordSink {
 public:
  RecordingSink(Output& output, Recording& recording, std::function<void(const std::string&)> complain)
      : output_(output),
        writer_(make_record_writer(StreamFormat::kDelimited, output)),
        recording_(recording),
        complain_(std::move(complain)) {}

  void on_records(std::span<const Record> records) override {
    for (const Record& record : records) {
      recording_.records += static_cast<int>(is_memory_record(record.kind));
      recording_.traced_allocations += static_cast<int>(record.kind == RecordKind::kTraceAllocation);
      recording_.steps += static_cast<int>(record.kind == RecordKind::kStepBoundary);
    }
    attempt([&] { writer_->on_records(records); });
  }

  void on_notice(Notice notice) override {
    recording_.failures += static_cast<int>(std::holds_alternative<Failure>(notice));
    attempt([&] { writer_->on_notice(std::move(notice)); });
  }

  void flush() {
    attempt([&] { output_.flush(); });
  }
  void commit() {
    attempt([&] { output_.commit(); });
  }

 private:
  template <typename Write>
  void attempt(Write write) {
    if (!recording_.whole) return;
    try {
      write();
    } catch (const Error& error) {
      recording_.whole = false;
      complain_(std::string(error.what()) + " The job goes on, unrecorded.");
    } catch (const PipeClosed&) {
      recording_.whole = false;
    }
  }

  Output& output_;
  std::unique_ptr<RecordSink> writer_;
  Recording& recording_;
  std::function<void(const std::string&)> complain_;
};

bool streams_share_a_destination() {
  struct stat out {};
  struct stat err {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

// Left alone, standard output stays a terminal for the child, and costs nothing.
StdoutMode choose_stdout_mode(const RecordingOptions& options) {
  if (options.path == "-" || options.path == "/dev/stdout") return StdoutMode::kMerged;
  if (!options.step_marker) return StdoutMode::kInherited;
  return streams_share_a_destination() ? StdoutMode::kMerged : StdoutMode::kApart;
}

}  // namespace

Recording record_job(const RecordingOptions& options, const std::function<void(const std::string&)>& complain) {
  Output output(options.path, Output::Mode::kInPlace);
  const Environment environment = current_environment();
  ChildProcess child(options.command, with_memory_logging(environment, options.logging), choose_stdout_mode(options));

  Recording recording;
  RecordingSink sink(output, recording, complain);
  sink.on_notice(CaptureStart{options.command});
  sink.flush();
  const ReadOptions reading{.step_marker = options.step_marker, .timestamps = true};
  TextSequencer sequencer(reading, sink);
  TextBatch batch;
  bool last_line_open = false;
  const auto read_lines = [&](std::string_view lines) {
    batch.clear();
    sequencer.deliver(batch, LineScanner(reading, batch).scan(lines));
    last_line_open = !lines.ends_with('\n');
  };
  OutputRelay err(STDERR_FILENO, quiet_level(environment), read_lines);
  OutputRelay out(STDOUT_FILENO, 0, read_lines);
  const ChildProcess::OutputHandler relay = [&](Channel channel, std::string_view bytes) {
    (channel == Channel::kStdout ? out : err).add(bytes);
  };

  std::optional<CaptureEnd> end;
  for (auto redraw_at = Clock::now(), flush_at = redraw_at; !end;) {
    end = child.pump(kRedrawEvery, relay);
    if (out.reader_is_gone()) child.stop_reading(Channel::kStdout);
    const auto now = Clock::now();
    if (now >= redraw_at) {
      out.show_unfinished_line();
      err.show_unfinished_line();
      redraw_at = now + kRedrawEvery;
    }
    if (now >= flush_at) {
      sequencer.deliver_complete_dumps();
      sink.flush();
      flush_at = now + kFlushEvery;
    }
  }
  out.finish();
  err.finish();
  sequencer.finish(last_line_open);
  recording.end = *end;
  sink.on_notice(recording.end);
  sink.commit();
  return recording;
}

}  // namespace mlog

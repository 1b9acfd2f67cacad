#include "capture/recorder.h"

#include <sys/stat.h>

#include "capture/child_process.h"
#include "capture/output_relay.h"
#include "read/text/text_sequencer.h"
#include "write/record_writer.h"

namespace mlog {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// Often enough for a progress bar to look alive, and for a killed job to lose under a second.
constexpr auto kRedrawEvery = 40ms;
constexpr auto kFlushEvery = 400ms;

// Counts and writes. Whatever goes wrong with the file must not reach the job.
class RecordingSink final : public RecordSink {
 public:
  RecordingSink(Output& output, Recording& recording, const WriteErrorHandler& on_write_error)
      : output_(output),
        writer_(make_record_writer(StreamFormat::kDelimited, output)),
        recording_(recording),
        on_write_error_(on_write_error) {}

  void on_records(std::span<const Record> records) override {
    for (const Record& record : records) {
      if (family_of(record.kind) == RecordFamily::kMemory) ++recording_.records;
      if (record.kind == RecordKind::kTraceAllocation) ++recording_.traced_allocations;
      if (record.kind == RecordKind::kStepBoundary) ++recording_.steps;
    }
    attempt([&] { writer_->on_records(records); });
  }

  void on_notice(Notice notice) override {
    if (std::holds_alternative<Failure>(notice)) ++recording_.failures;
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
      on_write_error_(error);
    } catch (const PipeClosed&) {
      recording_.whole = false;
    }
  }

  Output& output_;
  std::unique_ptr<RecordSink> writer_;
  Recording& recording_;
  const WriteErrorHandler& on_write_error_;
};

bool streams_share_a_destination() {
  struct stat out {};
  struct stat err {};
  return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 && out.st_dev == err.st_dev &&
         out.st_ino == err.st_ino;
}

// Left alone, standard output stays a terminal for the child, and costs nothing.
StdoutMode choose_stdout_mode(const RecordingOptions& options) {
  if (is_standard_output(options.path)) return StdoutMode::kMerged;
  if (!options.step_marker) return StdoutMode::kInherited;
  if (streams_share_a_destination()) return StdoutMode::kMerged;
  return StdoutMode::kApart;
}

Environment job_environment(const Environment& own, const LoggingOptions& logging) {
  Environment environment = with_memory_logging(own, logging);
  // A step marker that waits in Python's buffer would arrive after the records of its step.
  environment["PYTHONUNBUFFERED"] = "1";
  return environment;
}

}  // namespace

Recording record_job(const RecordingOptions& options, const WriteErrorHandler& on_write_error) {
  Output output(options.path, Output::Mode::kInPlace);
  const Environment environment = current_environment();
  ChildProcess child(options.command, job_environment(environment, options.logging), choose_stdout_mode(options));

  Recording recording;
  RecordingSink sink(output, recording, on_write_error);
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
    if (channel == Channel::kStdout) {
      out.add(bytes);
    } else {
      err.add(bytes);
    }
  };

  std::optional<CaptureEnd> end;
  auto redraw_at = Clock::now();
  auto flush_at = redraw_at;
  while (!end) {
    end = child.pump(kRedrawEvery, relay);
    if (out.reader_is_gone()) child.stop_reading(Channel::kStdout);
    const auto now = Clock::now();
    if (now >= redraw_at) {
      out.show_unfinished_line();
      err.show_unfinished_line();
      redraw_at = now + kRedrawEvery;
    }
    if (now >= flush_at) {
      sequencer.deliver_complete_failures();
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

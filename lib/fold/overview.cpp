#include "fold/overview.h"

#include <algorithm>
#include <deque>
#include <exception>
#include <memory>
#include <span>
#include <utility>
#include <variant>
#include <vector>

#include "fold/capture.h"
#include "formats/read_log.h"
#include "formats/stream/overview_record.h"
#include "formats/stream/record_writer.h"
#include "memlog.pb.h"
#include "replay/events/run_replay.h"
#include "replay/fold/fold_format.h"

namespace mlog {
namespace {

// A smaller one is replayed in a hundredth of a second.
constexpr Bytes kLeastWithOverview = 8 * kMiB;
// Spans, live buffers, facts and other notices. With more, writing would take much memory, and reading save little
// time.
constexpr int64_t kMostItemsOfOverview = 500'000;

class NoOverview : public std::exception {};

// Folds all of one process.
class WholeRunCapture final : public ReplayWatcher {
 public:
  WholeRunCapture(const Names& names, int64_t& items) : recorder_(names), items_(items) {}

  BookOptions books() { return {.observers = recorder_.observers(), .watcher = this}; }
  Fold& fold() { return fold_; }

  RecordCounts counts;

 private:
  void on_run_begin(RunReplay& run) override {
    if (std::exchange(has_begun_, true)) throw NoOverview();
    fold_.steps.is_beside_its_records = true;
    recorder_.begin(fold_, run, {});
  }

  void before(int64_t /*stamp*/, RunReplay& run) override {
    const int64_t own = int64_t{run.span()} + run.live_buffers() + std::ssize(fold_.agent.facts);
    items_ += own - std::exchange(own_items_, own);
    if (items_ > kMostItemsOfOverview) throw NoOverview();
  }

  void on_fact(const PlacedFact& placed) override { FoldRecorder::add(placed, fold_); }
  void on_run_end(RunReplay& run) override { recorder_.end(fold_, run, {}); }

  FoldRecorder recorder_;
  Fold fold_;
  int64_t& items_;  // Of all processes.
  int64_t own_items_ = 0;
  bool has_begun_ = false;
};

// Enough of each process's figures to show that a fold has lost something, as it does of a blend of processes.
std::vector<int64_t> main_figures(std::span<const Run> runs) {
  std::vector<int64_t> figures;
  for (const Run& run : runs) {
    figures.insert(figures.end(), {run.input.all_records(), run.steps.count(), run.steps.end_time});
    for (const AllocatorId allocator : run.accounts.reported) figures.push_back(run.accounts[allocator].peak.bytes);
    for (const Warning& warning : run.warnings) figures.push_back(warning.count);
  }
  return figures;
}

// What a failure was is told from the records around it.
bool needs_its_records(const Notice& notice) {
  if (const auto* end = std::get_if<CaptureEnd>(&notice))
    return end->shell_status() != 0 && end->stopped_after_steps == 0;
  return std::holds_alternative<Failure>(notice) || std::holds_alternative<RaisedError>(notice);
}

class OverviewMaker final : public RecordSink {
 public:
  void on_records(std::span<const Record> records) override {
    RecordCounts& counts = processes_[replay_.current_process()].counts;
    for (const Record& record : records) counts.add(record);
    replay_.on_records(records);
  }

  void on_notice(Notice notice) override {
    if (needs_its_records(notice)) throw NoOverview();
    const size_t known = processes_.size();
    replay_.on_notice(notice);
    const auto* fact = std::get_if<AgentFact>(&notice);
    if (fact != nullptr && fact->message->has_left_out())
      processes_[replay_.current_process()].counts.add(counts_in(fact->message->left_out()));
    if (std::holds_alternative<CaptureStart>(notice)) written_process_ = 0;
    if (processes_.size() > known) enter(known);
    if (is_folded_away(notice) || std::holds_alternative<ProcessSwitch>(notice)) return;
    enter(replay_.current_process());
    writer_->on_notice(std::move(notice));
    if (++items_ > kMostItemsOfOverview || output_.size() > Bytes{kMaxRecordBytes}) throw NoOverview();
  }

  std::string finish() && {
    const std::vector<int64_t> by_records = main_figures(replay_.snapshot());
    std::move(replay_).finish({});
    for (size_t process = 0; process < processes_.size(); ++process) {
      enter(process);
      writer_->on_notice(left_out_record(processes_[process].counts, false));
      const std::vector<AgentFact> parts = FoldWriter(*names_).write(processes_[process].fold());
      if (parts.empty()) throw NoOverview();
      for (const AgentFact& part : parts) writer_->on_notice(part);
    }
    output_.commit();
    const auto plain_books = [](int64_t /*process*/) { return BookOptions{}; };
    if (main_figures(replay_processes(std::make_unique<MemorySource>(stream_), "", {}, names_, plain_books)) !=
        by_records)
      throw NoOverview();
    return std::move(stream_);
  }

 private:
  void enter(size_t process) {
    if (std::exchange(written_process_, process) != process)
      writer_->on_notice(ProcessSwitch{static_cast<uint32_t>(process + 1)});
  }

  std::string stream_;
  Output output_{&stream_, Compression::kNone};
  std::unique_ptr<RecordSink> writer_ = make_record_writer(StreamFormat::kDelimited, output_);
  size_t written_process_ = 0;
  int64_t items_ = 0;
  std::shared_ptr<Names> names_ = std::make_shared<Names>();
  std::deque<WholeRunCapture> processes_;
  Replay replay_{{}, names_, [this](int64_t /*process*/) { return processes_.emplace_back(*names_, items_).books(); }};
};

}  // namespace

std::optional<std::string> make_overview(const Input& file) try {
  OverviewMaker maker;
  if (!read_log(file.open(), file.name(), {.threads = 2}, maker).shows_memory()) return std::nullopt;
  return overview_record(file, std::move(maker).finish());
} catch (const std::exception&) {
  return std::nullopt;  // Whatever the reason, the file must be finished. Its reader is told of any damage.
}

void add_overview(Output& stream, Bytes most) {
  // Beyond this share of the file, it saves too little.
  constexpr Bytes kFilesForEachOverview = 8;
  if (stream.is_compressed() || stream.size() + stream.waiting() < kLeastWithOverview) return;
  stream.flush();
  const std::optional<Input> file = Input::of_regular_file(stream.descriptor());
  if (!file || file->size() != stream.size()) return;
  const std::optional<std::string> overview = make_overview(*file);
  if (overview && std::ssize(*overview) <= std::min(most - stream.size(), stream.size() / kFilesForEachOverview))
    stream << *overview;
}

}  // namespace mlog

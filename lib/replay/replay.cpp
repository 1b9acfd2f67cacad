#include "replay/replay.h"

#include "replay/runs/process_splitter.h"

namespace mlog {

Run replay(std::unique_ptr<ByteSource> source, const std::string& name, const ReplayOptions& options,
           std::shared_ptr<Names> names) {
  ProcessSplitter splitter(std::move(names), ProcessSplitter::Keep::kOnlyLast,
                           [&](int64_t process) -> std::optional<ReplayOptions> {
                             if (options.process && process != options.process) return std::nullopt;
                             if (options.process || !options.run || process == 1) return options;
                             // Programs that ran one after another are processes in a recording, and --run picks among
                             // those too.
                             if (process != options.run) return std::nullopt;
                             ReplayOptions own = options;
                             own.run.reset();
                             return own;
                           });
  std::vector<Run> runs = splitter.read(std::move(source), name, options.read);
  if (runs.empty()) {
    Run none;
    none.process_count = splitter.process_count();
    return none;
  }
  Run run = std::move(runs.back());
  if (run.process_count > 1 && !options.process && !options.run) {
    run.warnings.insert(run.warnings.begin(), {Anomaly::kOtherProcesses, run.process_count});
  }
  return run;
}

std::vector<Run> replay_processes(std::unique_ptr<ByteSource> source, const std::string& name,
                                  const ReplayOptions& options, const std::shared_ptr<Names>& names,
                                  const BooksForProcess& books_for) {
  ProcessSplitter splitter(names, ProcessSplitter::Keep::kAll, [&](int64_t process) {
    ReplayOptions own = options;
    own.books = books_for(process);
    return own;
  });
  return splitter.read(std::move(source), name, options.read);
}

}  // namespace mlog

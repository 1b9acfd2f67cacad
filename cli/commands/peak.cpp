#include "commands/commands.h"
#include "peak/words.h"
#include "shared_options.h"

namespace mlog {
namespace {

class PeakCommand final : public QueryCommand {
 public:
  CommandInfo info() const override {
    return {"peak",
            "[FILE]",
            "what the peak is made of",
            "Splits each allocator's peak into weights, optimizer, activations, gradients, inputs, scratch, leaked and "
            "padding, and by layer. Then it lists what was live, with the inside of XLA's block.",
            {{"The peak of the whole run", "memlog peak run.pb"},
             {"The peak of one step, buffer by buffer", "memlog peak run.pb --step 10 --buffers"}}};
  }

  int run() override {
    const SessionPtr session = Session::open(log_.open(path_), {filters_});
    format_.print(peak_answer(*session, rows_, buffers_));
    return kExitOk;
  }

 private:
  void declare_own(Options& options) override {
    options.flag("--buffers", buffers_, "Show single buffers in the table, as JSON and CSV always do");
  }

  bool buffers_ = false;
};

}  // namespace

std::unique_ptr<Command> make_peak_command() { return std::make_unique<PeakCommand>(); }

}  // namespace mlog

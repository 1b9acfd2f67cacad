#include "support/long_jobs.h"

#include <fmt/format.h>

#include <array>
#include <deque>
#include <vector>

#include "base/text.h"
#include "formats/stream/record_writer.h"
#include "support/agent_job.h"
#include "support/exercise.h"
#include "support/made_up_jobs.h"

namespace mlog {
namespace {

enum class Style : uint8_t { kSessions, kCalls, kMarkers, kLoop, kEpochs };

class LongJobMaker {
 public:
  explicit LongJobMaker(unsigned seed)
      : dice_(seed),
        style_(
            std::array{Style::kSessions, Style::kCalls, Style::kMarkers, Style::kLoop, Style::kEpochs}.at(seed % 5)) {}

  // Each step replaces the state, and fills a cache and a queue. Some leak, one spikes, and the last may fail.
  const std::string& make() {
    const LoopId epochs = style_ == Style::kEpochs ? agent_.loop() : kNoLoop;
    const LoopId batches = has_agent() ? agent_.loop(epochs) : kNoLoop;
    const LoopId validation = style_ == Style::kEpochs ? agent_.loop(epochs) : kNoLoop;
    log().in_step(-6);
    for (int64_t i = dice_.between(1, 4); i > 0; --i) state_.push_back(keep("Init", 10, 1000 * i));
    for (step_ = 1; step_ <= steps_; ++step_) {
      if (epochs != kNoLoop && step_ % epoch_ == 1) agent_.iterate(epochs);
      begin_step(batches);
      do_step();
      if (validation != kNoLoop && step_ % epoch_ == 0) validate(validation);
    }
    if (dice_.one_in(4)) {
      log().line(fmt::format(
          "W bfc_allocator.cc:1] Allocator ({}) ran out of memory trying to allocate 1.00MiB (rounded to 1048576)",
          has_agent() ? "GPU_0_bfc" : "cpu"));
    }
    return log().text();
  }

  bool leaks() const { return leak_period_ > 0; }
  std::string describe() const {
    return fmt::format("style {}, {} steps, epochs of {}, a leak each {}, a cache of {}, a spike at {}",
                       static_cast<int>(style_), steps_, epoch_, leak_period_, cache_size_, spike_);
  }

 private:
  using Tensor = AgentJob::Tensor;

  bool has_agent() const { return style_ == Style::kLoop || style_ == Style::kEpochs; }
  LogBuilder& log() { return has_agent() ? agent_.log() : plain_; }

  Tensor keep(const std::string& op, int line, Bytes bytes) {
    if (has_agent()) return agent_.keep(op, fmt::format("job.py:{}", line), bytes);
    ++last_id_;
    plain_.allocate(op, last_id_, bytes).output(op, last_id_, bytes);
    return {last_id_, bytes, 0};
  }

  void release(const Tensor& tensor) {
    if (has_agent()) {
      agent_.release(tensor);
    } else {
      plain_.free(tensor.id);
    }
  }

  void begin_step(LoopId loop) {
    if (style_ == Style::kSessions) plain_.step(step_);
    if (style_ == Style::kCalls) plain_.in_step(-1'000'000 - 977 * step_ - dice_.between(0, 900));
    if (style_ == Style::kMarkers) plain_.line(fmt::format("step {}", step_));
    if (has_agent())
      agent_.iterate(loop, true).rss(500 * kMiB + step_ * host_leak_ + dice_.between(0, 3) * 4 * kKiB).train();
  }

  void do_step() {
    for (int64_t i = dice_.between(0, 2); i > 0 && queue_.size() < 4; --i) queue_.push_back(keep("Read", 20, 5000));
    std::vector<Tensor> temporaries{keep("forward", 30, 64 * kKiB + 256 * dice_.between(0, noise_))};
    temporaries.push_back(keep("gradients/backward", 31, 32 * kKiB));
    if (step_ == spike_) temporaries.push_back(keep("Spike", 32, 64 * kMiB));
    for (Tensor& each : state_) release(std::exchange(each, keep("Update", 33, each.bytes)));
    for (const Tensor& each : temporaries) release(each);
    if (!queue_.empty()) release(take_oldest(queue_));
    if (cache_size_ > 0) cache_.push_back(keep("Cached", 40, 7000));
    if (std::ssize(cache_) > cache_size_) release(take_oldest(cache_));
    if (leaks() && step_ % leak_period_ == 0) leaked_.push_back(keep("Leaked", 50, 9000));
    if (has_agent() && (step_ & (step_ - 1)) == 0)
      agent_.holder(static_cast<int>(step_), "history", {leaked_.begin(), leaked_.end()});
  }

  void validate(LoopId loop) {
    for (int batch = 0; batch < 3; ++batch) agent_.iterate(loop, true).run("Evaluate", 200 * kKiB, R"(layer: "dense")");
  }

  static Tensor take_oldest(std::deque<Tensor>& tensors) {
    const Tensor oldest = tensors.front();
    tensors.pop_front();
    return oldest;
  }

  Dice dice_;
  Style style_;
  int64_t steps_ = dice_.between(300, 1500);
  int64_t epoch_ = dice_.pick(std::array{5, 40, 100});
  int64_t spike_ = dice_.one_in(3) ? 0 : dice_.between(1, steps_);
  int64_t leak_period_ = dice_.pick(std::array{0, 0, 1, 1, 4, 25});
  int64_t cache_size_ = dice_.one_in(2) ? 0 : dice_.between(1, steps_ / 5);
  int64_t noise_ = dice_.pick(std::array{0, 3, 200});
  Bytes host_leak_ = dice_.one_in(3) ? 100 * kKiB : 0;
  int64_t step_ = 0;
  int64_t last_id_ = 0;
  AgentJob agent_;
  LogBuilder plain_;
  std::vector<Tensor> state_;
  std::deque<Tensor> queue_;
  std::deque<Tensor> cache_;
  std::vector<Tensor> leaked_;
};

}  // namespace

std::string as_stream(const std::string& text) {
  std::string stream;
  Output output(&stream, Compression::kNone);
  ReadOptions options;
  if (contains(text, "step 1\n")) options.step_marker = Pattern(R"(^step (\d+))");
  copy_records(*log_in_memory(text, options), *make_record_writer(StreamFormat::kDelimited, output));
  output.commit();
  return stream;
}

LongJob make_up_long_job(unsigned seed) {
  LongJobMaker maker(seed);
  return {as_stream(maker.make()), maker.describe(), maker.leaks()};
}

}  // namespace mlog

#include "record/rss_watch.h"

#include <memory>
#include <utility>

#include "memlog.pb.h"

namespace mlog {
namespace {

constexpr std::chrono::milliseconds kLookAtRssEvery{100};
// A rise may pause, as between two files.
constexpr std::chrono::seconds kLongestPause{2};
constexpr Bytes kLeastToldRise = 64 * kMiB;
constexpr Bytes kLeastMove = kMiB;

AgentFact rss_rise(const Rss& rss, Bytes gain) {
  auto message = std::make_shared<::memlog::Record>();
  message->mutable_rss_rise()->set_resident_bytes(rss.resident);
  message->mutable_rss_rise()->set_gain(gain);
  return {std::move(message)};
}

}  // namespace

void RssWatch::on_agents_sample(Bytes own, Clock::time_point now) {
  begin_at(own, now);
  due_ = now + kLookAtRssEvery;
}

std::optional<AgentFact> RssWatch::look(const Rss& rss, Clock::time_point now) {
  due_ = now + kLookAtRssEvery;
  if (rss.resident == 0) return std::nullopt;  // It has ended.
  if (!start_) begin_at(rss.own, now);
  if (rss.own >= highest_ + kLeastMove) {
    highest_ = rss.own;
    rose_at_ = now;
    const Bytes gain = rss.own - start_.value_or(0);
    is_rising_ = gain >= kLeastToldRise;
    return is_rising_ ? std::optional(rss_rise(rss, gain)) : std::nullopt;
  }
  const bool has_fallen_back = is_rising_ && rss.own - start_.value_or(0) < kLeastToldRise;
  if (now - rose_at_ < kLongestPause && !has_fallen_back) return std::nullopt;
  const bool was_rising = is_rising_;
  begin_at(rss.own, now);
  return was_rising ? std::optional(rss_rise(rss, 0)) : std::nullopt;
}

void RssWatch::begin_at(Bytes own, Clock::time_point now) {
  start_ = highest_ = own;
  rose_at_ = now;
  is_rising_ = false;
}

}  // namespace mlog

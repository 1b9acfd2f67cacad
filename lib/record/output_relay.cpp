#include "record/output_relay.h"

#include <algorithm>
#include <utility>

#include "base/sizes.h"
#include "base/text.h"
#include "io/file_descriptor.h"

namespace mlog {
namespace {

// Longer than any record. Binary output may never end a line.
constexpr size_t kLongestLine = 4 * kMiB;

}  // namespace

void OutputRelay::add(std::string_view bytes) {
  // A carriage return ends a line too: a progress bar may be a step marker, and may never print a line feed.
  size_t whole = 0;
  if (const size_t end = bytes.find_last_of("\r\n"); end != kNotFound) whole = pending_.size() + end + 1;
  pending_.append(bytes);
  if (pending_.size() - whole > kLongestLine) whole = pending_.size();
  if (whole == 0) return;
  relay(std::string_view(pending_).substr(0, whole));
  pending_.erase(0, whole);
  write();
}

void OutputRelay::relay(std::string_view lines) {
  on_lines_(lines);
  while (!lines.empty()) {
    const std::string_view line = lines.substr(0, std::min(lines.find('\n'), lines.size() - 1) + 1);
    lines.remove_prefix(line.size());
    filter_.add(line, std::exchange(shown_, 0), outgoing_);
  }
  settled_ = 0;
}

void OutputRelay::show_unfinished_line() {
  const size_t settled = std::exchange(settled_, pending_.size());
  if (shown_ >= settled) return;
  const size_t end =
      std::min(settled, shown_ + LineFilter::start_of_possible_noise(std::string_view(pending_).substr(shown_)));
  outgoing_.append(pending_, shown_, end - shown_);
  shown_ = end;
  write();
}

void OutputRelay::finish(bool job_failed) {
  if (!pending_.empty()) relay(pending_);
  pending_.clear();
  filter_.finish(job_failed, outgoing_);
  write();
}

void OutputRelay::write() {
  if (write_fully(descriptor_, outgoing_) == EPIPE) reader_is_gone_ = true;
  outgoing_.clear();
}

}  // namespace mlog

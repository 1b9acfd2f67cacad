// Decides, inside the job, which of the C++ log's messages the user sees: those that an unrecorded run would print.
#pragma once

#include <atomic>
#include <chrono>
#include <string_view>

#include "record/tap/bare_text.h"
#include "tf/log_topics.h"

namespace mlog {

struct LogMessage {
  std::string_view whole;
  char severity = 0;  // 0: no logger wrote it.
  bool is_from_absl = false;
  std::string_view file{};   // Without its folder.
  std::string_view place{};  // From the file's name on.
  std::string_view text{};

  // It may be only the first part of a message.
  explicit constexpr LogMessage(std::string_view written) : whole(written) {
    constexpr size_t kAfterTime = std::string_view("2025-01-01 00:00:00.000001: ").size();
    if (whole.size() <= kAfterTime) return;
    is_from_absl = whole[5] == ' ' && whole[8] == ':' && whole[11] == ':';
    const bool is_from_tensorflow = whole[4] == '-' && whole[13] == ':' && whole[kAfterTime - 2] == ':';
    const char letter = whole[is_from_absl ? 0 : kAfterTime];
    if ((!is_from_absl && !is_from_tensorflow) || kSeverityLetters.find(letter) == std::string_view::npos) return;
    severity = letter;
    const size_t bracket = whole.find(']');
    if (bracket == std::string_view::npos) return;
    size_t start = bracket;
    while (start > 0 && whole[start - 1] != '/' && whole[start - 1] != ' ') --start;
    place = tail_of(whole, start);
    file = head_of(place, place.find(':'));
    text = tail_of(whole, bracket + 2);
  }

  constexpr bool says(std::string_view words) const { return text.find(words) != std::string_view::npos; }
};

// With its trace on, the allocator also prints its dump for scratch memory that a kernel can do without. What it does
// on the same thread tells the two apart.
struct AllocatorThread {
  std::chrono::microseconds requested_at{};
  bool is_in_dump = false;
  bool has_waited = false;
  HeldText dump;
};

// What is worth recording of a message: nothing, or all of it, or what comes before and after a part that is left out.
struct KeptText {
  std::string_view start{};
  std::string_view end{};
};

class MessageGate {
 public:
  // `topics` are those that the user has not asked for. The level is fixed by the first message, as TensorFlow's is.
  void hide(unsigned topics, int quiet_level) {
    hidden_topics_ = topics;
    if (!is_level_fixed_) quiet_level_ = quiet_level;
  }

  // Calls `show` with what the user is to see now.
  template <typename Show>
  KeptText pass(const LogMessage& message, std::chrono::microseconds now, AllocatorThread& thread, Show show) {
    if (message.severity == 0) {
      if (!message.whole.starts_with(kAbslNotice) || !absl_notice_.append(message.whole)) show(message.whole);
      return {message.whole};
    }
    if (!message.is_from_absl) has_own_logger_ = true;
    const LogTopic topic = topic_of(message.file, message.severity, message.text);
    const bool is_ours = (hidden_topics_ & topic) != 0;
    if (!is_ours) is_level_fixed_ = true;
    // Beside TensorFlow's own logger, absl's does not know of the level.
    const bool is_quiet = is_hidden_at(quiet_level_, message.severity) && !(message.is_from_absl && has_own_logger_);
    const auto show_after_notice = [&](std::string_view text) {
      if (message.is_from_absl && !absl_notice_.empty()) {
        show(absl_notice_.view());
        absl_notice_.clear();
      }
      show(text);
    };
    if (follow_dump(message, now, thread, show_after_notice)) {
      if (!is_quiet && (thread.has_waited || !thread.dump.append(message.whole))) show_after_notice(message.whole);
      return {message.place};
    }
    if (!is_ours && !is_quiet) show_after_notice(message.whole);
    return worth_recording(message, topic);
  }

 private:
  // Each request is logged twice, and only the second line ends in an address.
  static bool is_request(const LogMessage& message) {
    if (!message.text.starts_with("AllocateRaw ")) return false;
    const std::string_view last = tail_of(message.text, message.text.rfind(' ') + 1);
    return !last.starts_with('0') && !last.starts_with('(');
  }

  static KeptText worth_recording(const LogMessage& message, LogTopic topic) {
    if (topic == kTraceTopic && is_request(message)) return {};
    if (topic != kKernelsTopic) return {message.place};
    if (!message.text.starts_with(kKernelLineStart)) return {};
    // The attributes, between the node's name and its inputs, can be a whole tensor.
    const size_t name_end = message.place.find(" = ");
    const std::string_view rest = tail_of(message.place, name_end);
    const std::string_view inputs = tail_of(rest, rest.rfind(kKernelInputsStart));
    return {head_of(message.place, name_end), head_of(inputs, inputs.find(')'))};
  }

  // Returns whether the message is part of a dump.
  template <typename Show>
  bool follow_dump(const LogMessage& message, std::chrono::microseconds now, AllocatorThread& thread, Show show) const {
    if ((hidden_topics_ & kTraceTopic) == 0) return false;
    const bool is_allocators = message.file == kBfcSourceFile;
    const bool is_refusal = is_allocators && message.severity == 'W' && message.says("ran out of memory");
    if (is_refusal && !message.says("freed_by_count")) {
      thread.is_in_dump = true;
      thread.has_waited = now - thread.requested_at >= kWaitOfRealFailure;
      return true;
    }
    if (is_allocators && is_request(message)) thread.requested_at = now;
    if (!thread.is_in_dump) return false;
    if (is_allocators && !is_refusal && !message.text.starts_with("AllocateRaw ")) return true;
    // An allocator that is set never to wait says afterwards whether the request mattered.
    if (is_refusal && !message.says("not a failure") && !thread.dump.empty()) show(thread.dump.view());
    thread.dump.clear();
    thread.is_in_dump = false;
    return false;
  }

  // The agent sets these while other threads log.
  std::atomic<unsigned> hidden_topics_ = 0;
  std::atomic<int> quiet_level_ = 0;
  std::atomic<bool> is_level_fixed_ = false;
  bool has_own_logger_ = false;
  HeldText absl_notice_;  // Until one of absl's messages is shown.
};

}  // namespace mlog

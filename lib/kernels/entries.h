// What each event of a replay does to the totals, whichever way they are grouped.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "attribution/attribution.h"
#include "session/selection.h"
#include "tf/xla.h"

namespace mlog {

// What an event does to the row of a buffer.
struct Entry {
  int count = 0;  // 1 counts the buffer in, and -1 takes it out again.
  int level = 0;  // 1 adds its bytes to what is live, and -1 takes them off.
  bool is_temporary = false;
  Time time = 0;
};

// Whether it is freed before the next step or call has begun.
inline bool was_temporary(const Buffer& freed, const Moment& moment) {
  return freed.owner >= moment.last_possible_step && freed.origin != Origin::kInferred;
}

// Turns a replay's events into entries. XLA's block counts as its parts.
class EntryMaker : public BufferObserver {
 public:
  EntryMaker(const Names& names, std::optional<Pattern> kernels) : names_(names), kernels_(std::move(kernels), names) {}

  void on_allocate(const Buffer& buffer, const Moment& moment) override {
    enter(buffer, block_by_size_of(buffer, names_), {1, 1, false, moment.time});
  }

  void on_free(const Buffer& buffer, const Moment& moment) override {
    const XlaBlock* block = block_of(buffer, names_);
    // Only its end has shown that it was a block.
    if (block != nullptr && block->shares_size) {
      enter(buffer, nullptr, {-1, -1, false, moment.time});
      enter(buffer, block, {1, 1, false, moment.time});
    }
    enter(buffer, block, {0, -1, was_temporary(buffer, moment), moment.time});
  }

  void on_amend(const Buffer& before, const Buffer& after, const Moment& moment) override {
    enter(before, block_by_size_of(before, names_), {-1, -1, false, moment.time});
    on_allocate(after, moment);
  }

  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& moment) override {
    enter(freed, block_by_size_of(freed, names_), {0, -1, false, moment.time});
    enter(survivor, block_by_size_of(survivor, names_), {0, 1, false, moment.time});
  }

  // The new name may bring the buffer into the filter, or take it out.
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& moment) override {
    if (!kernels_.active() || kernels_.matches(buffer) == kernels_.matches(buffer.kernel, name)) return;
    Buffer renamed = buffer;
    renamed.later_name = name;
    on_amend(buffer, renamed, moment);
  }

  void on_untracked(const Buffer& buffer) override { enter(buffer, nullptr, {1}); }

  void on_folded_total(const FoldedTotal& total) override {
    const Buffer& example = total.example;
    const XlaBlock* block = block_of(example, names_);
    if (block == nullptr) {
      if (kernels_.matches(example)) post(total);
      return;
    }
    // Each of these has the example's size.
    const int64_t count = total.bytes / std::max<Bytes>(example.bytes, 1);
    const int64_t temporaries = total.temporary / std::max<Bytes>(example.bytes, 1);
    for (const Buffer& part : split_block(example, *block)) {
      if (kernels_.matches(part))
        post({part, count, count * part.bytes, count * part.requested, temporaries * part.bytes});
    }
  }

 protected:
  virtual void post(const Buffer& buffer, const Entry& entry) = 0;
  virtual void post(const FoldedTotal& total) = 0;
  const KernelFilter& kernels() const { return kernels_; }

  const Names& names_;

 private:
  void enter(const Buffer& buffer, const XlaBlock* block, const Entry& entry) {
    if (block != nullptr) return enter_parts(buffer, *block, entry);
    if (kernels_.matches(buffer)) post(buffer, entry);
  }

  [[gnu::noinline]] void enter_parts(const Buffer& buffer, const XlaBlock& block, const Entry& entry) {
    for (const Buffer& part : split_block(buffer, block)) {
      if (kernels_.matches(part)) post(part, entry);
    }
  }

  KernelFilter kernels_;
};

}  // namespace mlog

#pragma once

#include <vector>

#include "analyze/roles/composition.h"
#include "model/buffer_observer.h"

namespace mlog {

// The role of every buffer of a run. A role depends on how the buffer ends, so this follows one pass over the log, for
// a later one to ask.
class RoleLog final : public BufferObserver {
 public:
  explicit RoleLog(const RoleJudge& judge) : judge_(judge) {}

  void on_allocate(const Buffer& buffer, const Moment& /*moment*/) override { note(buffer); }
  void on_free(const Buffer& buffer, const Moment& /*moment*/) override { note(buffer); }
  void on_amend(const Buffer& /*before*/, const Buffer& after, const Moment& /*moment*/) override { note(after); }
  void on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) override;
  void on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) override;
  void on_untracked(const Buffer& buffer) override { note(buffer); }

  // Variables are told only among the buffers of a peak.
  void adopt(const Composition& composition);
  Role role_of(const Buffer& buffer) const;

 private:
  void note(const Buffer& buffer);

  const RoleJudge& judge_;
  std::vector<Role> by_birth_;
};

}  // namespace mlog

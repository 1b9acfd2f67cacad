#include "analyze/roles/role_log.h"

namespace mlog {

void RoleLog::on_wrong_guess(const Buffer& freed, const Buffer& survivor, const Moment& /*moment*/) {
  note(freed);
  note(survivor);
}

void RoleLog::on_later_name(const Buffer& buffer, KernelId name, const Moment& /*moment*/) {
  Buffer renamed = buffer;
  renamed.later_name = name;
  note(renamed);
}

void RoleLog::adopt(const Composition& composition) {
  for (const Piece& piece : composition.pieces) {
    if (!piece.buffer->is_in_block()) by_birth_.at(static_cast<size_t>(piece.buffer->born)) = piece.role;
  }
}

Role RoleLog::role_of(const Buffer& buffer) const {
  if (buffer.is_in_block()) return judge_.role_of(buffer);
  const auto birth = static_cast<size_t>(buffer.born);
  if (birth >= by_birth_.size()) return Role::kOther;
  return by_birth_[birth];
}

void RoleLog::note(const Buffer& buffer) {
  const auto birth = static_cast<size_t>(buffer.born);
  if (birth >= by_birth_.size()) by_birth_.resize(birth + 1, Role::kOther);
  by_birth_[birth] = judge_.role_of(buffer);
}

}  // namespace mlog

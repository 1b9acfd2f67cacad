// Of several logs or processes, the ones that an answer about them all rests on.
#pragma once

#include <optional>
#include <span>

#include "leaks/leaks.h"
#include "session/session.h"

namespace mlog {

std::optional<Bytes> highest_peak_of(const Session& session);
// Of tensors or of the process's other memory, in the whole run. 0 if nothing grows.
Bytes largest_leak_of(const Session& session);

struct Worst {
  const Session& highest;
  const Session& leakiest;
  const Session& on_host;
  const Session* failed;  // The first that ran out of memory, if any did.
  Verdict verdict;

  bool host_leads() const { return leaks_of(on_host).leaked_on_host() > leaks_of(leakiest).leaked_bytes.value_or(0); }
  // The one with the larger growth, of tensors or of other memory.
  const Session& leader() const { return host_leads() ? on_host : leakiest; }
  std::optional<Cause> cause() const;
};

// There must be at least one.
Worst find_worst(std::span<const Session* const> sessions);
// One whose own verdict is that of all.
const Session& session_behind_verdict(std::span<const Session* const> sessions, const Worst& worst);

}  // namespace mlog

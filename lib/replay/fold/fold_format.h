// Folds as records of the stream, and back. Most columns count up evenly or repeat with each step, so they are stored
// as runs of equal differences: a steady step then takes a few bytes, and an even pile of buffers no more than one
// does.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/containers.h"
#include "model/names.h"
#include "model/notice.h"
#include "replay/fold/fold.h"

namespace memlog {
class LeftOut;
}

namespace mlog {

// Of all the lists of one fold. A few bytes can claim any number, and each item takes memory.
constexpr int64_t kMostItemsInFold = int64_t{1} << 24;

// As the differences from the values `lag` places before, with runs of equal ones shortened. They wrap around.
std::vector<int64_t> pack_column(std::span<const int64_t> values, size_t lag);
// Nothing if they are more than `most`.
std::optional<std::vector<int64_t>> unpack_column(std::span<const int64_t> packed, size_t lag, size_t most);

// For the folds of one process, in their order, since they share their texts.
class FoldWriter {
 public:
  explicit FoldWriter(const Names& names) : names_(names) {}

  // Its parts. None if it has too many items. It leaves the fold as it is.
  std::vector<AgentFact> write(Fold& fold);

 private:
  const Names& names_;
  StringTable texts_;
};

class FoldReader {
 public:
  // Returns whether that was the fold's last part.
  bool add(AgentFact part);
  bool waits() const { return !parts_.empty(); }
  // Nothing if it is damaged. Its times and spans are unchecked.
  std::optional<Fold> take(Names& names);

 private:
  std::vector<AgentFact> parts_;
  std::vector<std::string> texts_{""};
  std::map<std::string, Bytes> sums_;  // By column. With these bounded, no question's sum can overflow.
};

AgentFact left_out_record(const RecordCounts& counts, bool begins_run);
RecordCounts counts_in(const ::memlog::LeftOut& left_out);

}  // namespace mlog

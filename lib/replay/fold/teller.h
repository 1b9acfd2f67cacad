// Tells a replay's observers of a fold, in the order of time.
#pragma once

#include <span>

#include "replay/events/books.h"
#include "replay/fold/fold.h"

namespace mlog {

// `before` were live as it began.
void tell_of_fold(const Fold& fold, std::span<const Buffer> before, const Position& start,
                  std::span<BufferObserver* const> observers);

}  // namespace mlog

// Only changes are kept in a history, and a long one is made coarser, so memory does not grow with sites times steps.
#pragma once

#include "model/buffer.h"

namespace mlog {

// A point replaces one at the same place. When the history is full, it is thinned to the lowest level of every few
// steps.
void record_level(History& history, const LevelPoint& point);
// Makes the recent part of a thinned history as coarse as the rest, so that its noise is not mistaken for a rise.
void even_out(History& history, uint32_t last_tick);
// Joins each two neighbouring places into one, with the lower level.
void join_pairs(History& history);

}  // namespace mlog

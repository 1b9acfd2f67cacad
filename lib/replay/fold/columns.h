// The columns of a fold. One walk over it names each value's column, and serves to write it, to read it, and to give
// its times and spans other numbers.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

#include "replay/fold/fold.h"

namespace mlog {

// Each function may change the value that it is shown. As it is here, none does.
class ColumnVisitor {
 public:
  // A literal.
  using Name = const char*;

  virtual ~ColumnVisitor() = default;
  virtual void number(Name /*column*/, int64_t& /*value*/) {}
  // A size or a count, which questions add up.
  virtual void amount(Name column, int64_t& value) { number(column, value); }
  virtual void time(Name column, Time& value) { number(column, value); }
  // A time that some buffer is known by.
  virtual void birth(Name column, Time& value) { time(column, value); }
  virtual void span(Name column, int64_t& value) { number(column, value); }
  // Of a list, whose items follow.
  virtual void length(Name column, int64_t& value) { number(column, value); }

  virtual void text(Name /*column*/, std::string& /*value*/) {}
  virtual void name(Name /*column*/, KernelId& /*value*/) {}
  virtual void name(Name /*column*/, AllocatorId& /*value*/) {}
  virtual void name(Name /*column*/, ShapeId& /*value*/) {}
  virtual void name(Name /*column*/, PlaceId& /*value*/) {}
  virtual void name(Name /*column*/, CallersId& /*value*/) {}
};

void visit_columns(ColumnVisitor& visitor, Fold& fold);

struct Renumbering {
  std::function<Time(Time)> time;
  std::function<Time(Time)> birth;
  std::function<int64_t(int64_t)> span;
};

// It leaves the fold's start and end as they are.
void renumber(Fold& fold, const Renumbering& to);

}  // namespace mlog

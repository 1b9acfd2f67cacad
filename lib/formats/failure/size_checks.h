// Each of these hands a notice on without the sizes that are negative or absurd, so that no later sum can overflow.
#pragma once

#include "model/notice.h"

namespace mlog {

void deliver_failure(Failure failure, RecordSink& sink);
void deliver_error(RaisedError error, RecordSink& sink);
void deliver_warning(MemoryWarning warning, RecordSink& sink);

}  // namespace mlog

// Records and notices as memlog.Record messages.
#pragma once

#include "memlog.pb.h"
#include "model/notice.h"
#include "model/record.h"

namespace mlog {

void fill_message(const Record& record, ::memlog::Record& message);
void fill_message(const Notice& notice, ::memlog::Record& message);

}  // namespace mlog

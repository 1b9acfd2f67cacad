#include "model/notice.h"

namespace mlog {

template struct CompiledOnce<AnyNotice>;

}  // namespace mlog

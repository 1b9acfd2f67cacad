#pragma once

#include <string_view>

#include "formats/sniffing.h"

namespace mlog {

Likeness sniff_delimited(std::string_view head);
Likeness sniff_bare(std::string_view head);

}  // namespace mlog

// Long jobs made up from a seed, with every way of having steps, for the tests of folding.
#pragma once

#include <string>

namespace mlog {

struct LongJob {
  std::string stream;
  std::string description;
  bool leaks = false;
};

LongJob make_up_long_job(unsigned seed);

// A text log as a record stream, with its markers.
std::string as_stream(const std::string& text);

}  // namespace mlog

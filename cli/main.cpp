#include <csignal>

#include "base/error.h"
#include "command.h"
#include "console.h"
#include "dispatch.h"
#include "formats/stream/messages.h"

int main(int argc, char** argv) {
  // Both then show as errors from write(), and are handled there.
  static_cast<void>(std::signal(SIGPIPE, SIG_IGN));
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  try {
    mlog::silence_protobuf();
    return mlog::dispatch({argv + 1, argv + argc});
  } catch (const mlog::PipeClosed&) {
    return mlog::kExitOk;
  } catch (const std::bad_alloc&) {
    mlog::tell_user("out of memory. Analyse a part of the log, or use a machine with more.");
  } catch (const std::exception& error) {
    mlog::tell_user(error.what());
  }
  return mlog::kExitUnusable;
}

#include "io/removal_on_signal.h"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace mlog {
namespace {

// A signal handler can be given nothing in any other way.
std::atomic<const char*> path_to_remove;  // NOLINT(cppcoreguidelines-avoid-non-const-global-variables)

extern "C" void remove_and_end(int signal) {
  if (const char* path = path_to_remove.load()) ::unlink(path);
  static_cast<void>(std::signal(signal, SIG_DFL));
  static_cast<void>(std::raise(signal));
}

}  // namespace

RemovalOnSignal::RemovalOnSignal(std::string path) : path_(std::move(path)) {
  path_to_remove = path_.c_str();
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT}) {
    // Under nohup, one that is ignored stays so.
    if (std::signal(signal, remove_and_end) == SIG_IGN) static_cast<void>(std::signal(signal, SIG_IGN));
  }
}

RemovalOnSignal::~RemovalOnSignal() {
  const char* own = path_.c_str();
  path_to_remove.compare_exchange_strong(own, nullptr);
}

}  // namespace mlog

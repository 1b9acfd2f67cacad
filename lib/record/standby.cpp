#include "record/standby.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "base/error.h"
#include "record/proc_files.h"

namespace mlog {

Standby::Standby(const std::function<void(int)>& prepare, const std::function<void()>& take_over) {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
  const FileDescriptor watched(ends[0]);
  life_sign_ = FileDescriptor(ends[1]);
  copy_ = run_in_background([&] {
    life_sign_.close();
    prepare(watched.get());
    char ignored = 0;
    while (::read(watched.get(), &ignored, 1) < 0 && errno == EINTR) {
    }
    take_over();
  });
}

Standby::~Standby() {
  if (copy_ < 0) return;
  ::kill(copy_, SIGKILL);
  ::waitpid(copy_, nullptr, 0);
}

pid_t run_in_background(const std::function<void()>& work) {
  const pid_t copy = ::fork();
  if (copy != 0) return copy;
  // What is sent to the job's group, or comes from its terminal, is not meant for the copy.
  ::setsid();
  try {
    work();
  } catch (const Error&) {
    ::_exit(EXIT_FAILURE);
  }
  ::_exit(EXIT_SUCCESS);
}

void keep_only_descriptors(std::span<const int> kept) {
  // The numbers stay taken, because objects still own them.
  const FileDescriptor nothing(::open("/dev/null", O_RDWR | O_CLOEXEC));
  for (const int descriptor : own_descriptors()) {
    if (std::ranges::count(kept, descriptor) == 0) ::dup2(nothing.get(), descriptor);
  }
}

}  // namespace mlog

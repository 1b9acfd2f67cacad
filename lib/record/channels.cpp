#include "record/channels.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <random>

#include "base/error.h"
#include "base/text.h"
#include "model/record.h"
#include "record/processes.h"

namespace mlog {

void Channels::Unmap::operator()(Ring* ring) const { ::munmap(ring, sizeof(Ring)); }

Channels::Channels(ChannelListener& listener)
    : listener_(listener), socket_(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) {
  std::random_device random;
  name_ = fmt::format("memlog-{:08x}{:08x}", random(), random());
  const SocketAddress address(name_);
  if (!socket_.is_open() || ::bind(socket_.get(), address.get(), address.size) != 0 ||
      ::listen(socket_.get(), SOMAXCONN) != 0) {
    throw Error("cannot open a socket for the job: {}. Add --no-agent to record without one.", describe_errno(errno));
  }
}

std::optional<ChannelId> Channels::channel_of(pid_t process) const {
  for (const auto& [id, channel] : open_) {
    if (channel.process == process) return id;
  }
  return std::nullopt;
}

void Channels::pump() {
  accept_waiting();
  for (auto& [id, channel] : open_) read(id, channel, channel.ring->released.load(std::memory_order_acquire));
}

void Channels::read_up_to(std::string_view place) {
  const pid_t process = parse_integer<pid_t>(take_until(place, ' ')).value_or(0);
  if (!channel_of(process)) accept_waiting();
  if (const std::optional<ChannelId> id = channel_of(process)) {
    read(*id, open_.at(*id), parse_integer<uint64_t>(trim(place)).value_or(0));
  }
}

void Channels::accept_waiting() {
  // Another user must not be able to keep us here.
  for (int count = 0; count < SOMAXCONN; ++count) {
    FileDescriptor connection(::accept4(socket_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!connection.is_open()) break;
    const ucred peer = peer_of(connection.get());
    const bool is_stranger = peer.uid != ::geteuid() && !listener_.is_of_job(peer.pid);
    if (!is_stranger && !answer(connection)) connections_.push_back(std::move(connection));
  }
  std::erase_if(connections_, [this](const FileDescriptor& connection) { return answer(connection); });
}

bool Channels::answer(const FileDescriptor& connection) {
  Parcel parcel;
  const ssize_t size = parcel.receive(connection.get());
  // A process that only looks whether we are still here says nothing.
  if (size <= 0) return size == 0 || errno != EAGAIN;
  const FileDescriptor memory(parcel.descriptor());
  const ucred peer = peer_of(connection.get());
  if (peer.uid != ::geteuid() || parcel.letter() == kHasNoRing) {
    listener_.on_lost_lines(peer.pid);
  } else if (parcel.letter() == kOffersRing) {
    take_ring(peer.pid, memory);
  } else if (parcel.letter() == kWantsStandardError) {
    Parcel().send(connection.get(), kWantsStandardError, STDERR_FILENO);
  } else if (pid_t worker = 0;
             parcel.letter() == kDismisses || parcel.letter() == kHasLost || parcel.letter() == kHasLostToSigkill) {
    ::recv(connection.get(), &worker, sizeof worker, MSG_DONTWAIT);
    if (parcel.letter() == kDismisses) dismissed_.insert(worker);
    if (parcel.letter() == kHasLostToSigkill) sigkilled_.insert(worker);
    if (!dismissed_.contains(worker)) listener_.on_lost_worker(worker);
  }
  return true;
}

void Channels::take_ring(pid_t process, const FileDescriptor& memory) {
  struct stat file {};
  if (::fstat(memory.get(), &file) != 0 || file.st_size != sizeof(Ring)) return listener_.on_lost_lines(process);
  void* mapped = ::mmap(nullptr, sizeof(Ring), PROT_READ | PROT_WRITE, MAP_SHARED, memory.get(), 0);
  if (mapped == MAP_FAILED) return listener_.on_lost_lines(process);  // NOLINT(performance-no-int-to-ptr)
  if (const std::optional<ChannelId> earlier = channel_of(process)) close(*earlier, false);
  std::unique_ptr<Ring, Unmap> ring(static_cast<Ring*>(mapped));
  ring->has_reader = true;
  if (ring->lacks_start) listener_.on_lost_lines(process);
  open_.emplace(++last_id_, Open{process, std::move(ring)});
  listener_.on_open(last_id_, process);
}

void Channels::read(ChannelId id, Open& channel, uint64_t end) {
  end = std::min(end, channel.ring->written.load(std::memory_order_acquire));
  if (end <= channel.position || end - channel.position > Ring::kSize) return;
  std::string& text = channel.unfinished;
  for (const std::string_view part : channel.ring->get(channel.position, end)) text.append(part);
  channel.position = end;
  channel.ring->read.store(end, std::memory_order_release);
  const size_t whole = text.size() > kMaxRecordBytes ? text.size() : text.rfind('\n') + 1;
  if (whole > 0) listener_.on_lines(id, std::string_view(text).substr(0, whole));
  text.erase(0, whole);
}

void Channels::tell_steps_left(ChannelId channel, int64_t steps) {
  const auto found = open_.find(channel);
  if (found == open_.end()) return;
  found->second.ring->steps_left = steps;
  found->second.ring->answers.fetch_add(1, std::memory_order_release);
}

void Channels::close(ChannelId id, bool has_ended) {
  Open& channel = open_.at(id);
  read(id, channel, UINT64_MAX);
  if (!channel.unfinished.empty()) listener_.on_lines(id, channel.unfinished);
  const pid_t process = channel.process;
  std::optional<ProcessEnd> end;
  if (has_ended && channel.ring->has_exited) {
    end = {channel.ring->exit_code};
  } else if (has_ended && !dismissed_.contains(process)) {
    end = {std::nullopt, sigkilled_.contains(process)};
  }
  open_.erase(id);
  listener_.on_close(id, process, end);
}

void Channels::close_those_that_have_ended() {
  std::vector<ChannelId> ended;
  for (const auto& [id, channel] : open_) {
    // Place markers may still be on their way.
    if (!is_running(channel.process) && channel.position == channel.ring->written) ended.push_back(id);
  }
  accept_waiting();  // Word of a dismissal comes before its signal.
  for (const ChannelId id : ended) {
    if (open_.contains(id)) close(id, true);
  }
}

void Channels::read_rest() {
  accept_waiting();
  for (auto& [id, channel] : open_) read(id, channel, UINT64_MAX);
  close_those_that_have_ended();
}

void Channels::close_all() {
  stop_listening();
  connections_.clear();
  open_.clear();
}

}  // namespace mlog

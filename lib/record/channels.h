// The recorder's end of the job's private channels. Each process that loads the tap connects to our socket and hands
// over a ring of its own, so a channel says which process a line is from.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_descriptor.h"
#include "model/notice.h"
#include "record/tap/ring.h"

namespace mlog {

// They count from 1. A process that runs another program in its place gets a new one.
using ChannelId = uint32_t;

class ChannelListener {
 public:
  virtual ~ChannelListener() = default;
  virtual void on_open(ChannelId channel, pid_t process) = 0;
  // Whole lines, but for the last of a process that was killed.
  virtual void on_lines(ChannelId channel, std::string_view lines) = 0;
  // `end` is absent if the process goes on as another program, or was dismissed by its pool.
  virtual void on_close(ChannelId channel, pid_t process, std::optional<ProcessEnd> end) = 0;
  virtual bool is_of_job(pid_t process) const = 0;
  // Not all its lines can reach us, as when it runs as another user.
  virtual void on_lost_lines(pid_t process) = 0;
  // Its parent says that it failed or was killed. It may have had no channel.
  virtual void on_lost_worker(pid_t process) = 0;
};

class Channels {
 public:
  // Throws Error if there can be no socket.
  explicit Channels(ChannelListener& listener);

  // No one can guess it beforehand.
  const std::string& name() const { return name_; }
  // It becomes readable when a process connects.
  int descriptor() const { return socket_.get(); }
  bool has_open() const { return !open_.empty(); }
  std::optional<ChannelId> channel_of(pid_t process) const;

  // Takes in new processes, and reads all that need not wait for a place marker.
  void pump();
  // `place` is what follows kPlaceMarker.
  void read_up_to(std::string_view place);
  void tell_steps_left(ChannelId channel, int64_t steps);
  void close_those_that_have_ended();
  void read_rest();
  // To the agent, the recording is then over.
  void stop_listening() { socket_.close(); }
  // The processes notice, and fall silent.
  void close_all();

 private:
  struct Unmap {
    void operator()(Ring* ring) const;
  };
  struct Open {
    pid_t process;
    std::unique_ptr<Ring, Unmap> ring;
    uint64_t position = 0;
    std::string unfinished{};
  };

  void accept_waiting();
  // Returns false if it has not spoken yet.
  bool answer(const FileDescriptor& connection);
  void take_ring(pid_t process, const FileDescriptor& memory);
  void read(ChannelId id, Open& channel, uint64_t end);
  void close(ChannelId id, bool has_ended);

  ChannelListener& listener_;
  std::string name_;
  FileDescriptor socket_;
  std::vector<FileDescriptor> connections_;
  std::map<ChannelId, Open> open_;
  std::set<pid_t> dismissed_;
  std::set<pid_t> sigkilled_;
  ChannelId last_id_ = 0;
};

}  // namespace mlog

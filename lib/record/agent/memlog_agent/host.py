"""Samples the process's memory."""

from __future__ import annotations

from .channel import Channel, message
from .patching import Switch
from .system import System, read_file

# Between steps, and for the peak, which costs ten times as much to read.
SECONDS_BETWEEN_SAMPLES = 0.05


class HostMemory:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._page = System.sysconf("SC_PAGE_SIZE")
        self._switch = Switch("host memory", channel)
        self.due = 0.0

    def sample(self) -> None:
        self._switch.run(self._sample)

    def report_peak(self) -> None:
        self._switch.run(lambda: self._channel.send(message("host_memory", peak_bytes=_peak())))

    def _sample(self) -> None:
        _, resident, shared = (int(pages) * self._page for pages in read_file("/proc/self/statm").split()[:3])
        peak = 0
        if System.monotonic() >= self.due:
            peak = _peak()
            self.due = System.monotonic() + SECONDS_BETWEEN_SAMPLES
        self._channel.send(message("host_memory", resident_bytes=resident, anonymous_bytes=resident - shared,
                                   peak_bytes=peak))


def _peak() -> int:
    """getrusage would count the memory of the process that started this one."""
    kibibytes = read_file("/proc/self/status").partition(b"VmHWM:")[2].split()[:1]
    return int(kibibytes[0]) * 1024 if kibibytes else 0

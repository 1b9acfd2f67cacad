"""Samples the process's memory."""

from __future__ import annotations

import os
import time

from .channel import Channel, message
from .patching import Switch

# Between steps, and for the peak, which costs ten times as much to read.
SECONDS_BETWEEN_SAMPLES = 0.05


class HostMemory:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._page = os.sysconf("SC_PAGE_SIZE")
        self._switch = Switch("host memory", channel)
        self.due = 0.0

    def sample(self) -> None:
        self._switch.run(self._sample)

    def report_peak(self) -> None:
        self._switch.run(lambda: self._channel.send(message("host_memory", peak_bytes=_peak())))

    def _sample(self) -> None:
        _, resident, shared = (int(pages) * self._page for pages in _read("/proc/self/statm").split()[:3])
        peak = 0
        if time.monotonic() >= self.due:
            peak = _peak()
            self.due = time.monotonic() + SECONDS_BETWEEN_SAMPLES
        self._channel.send(message("host_memory", resident_bytes=resident, anonymous_bytes=resident - shared,
                                   peak_bytes=peak))


def _read(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | os.O_CLOEXEC)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def _peak() -> int:
    """getrusage would count the memory of the process that started this one."""
    kibibytes = _read("/proc/self/status").partition(b"VmHWM:")[2].split()[:1]
    return int(kibibytes[0]) * 1024 if kibibytes else 0

"""Reports on the process as a whole: its memory, and the error that ends it."""

from __future__ import annotations

import sys

from .budget import Budget
from .channel import Channel, message
from .malloc import Malloc, MallocFigures
from .patching import Hook, Hooks, Switch
from .system import System, read_file, to_text

# Between steps, and for the peak, which costs ten times as much to read.
SECONDS_BETWEEN_SAMPLES = 0.05
# Half of it is for malloc's figures by the clock, and half for those after the RSS has moved.
SHARE_OF_TIME_FOR_MALLOC = 0.004
MOVE = 4 << 20

MOST_CHAINED_ERRORS = 8
# XLA's message lists its largest buffers, and is still far shorter.
LONGEST_MESSAGE = 1 << 20


class HostMemory:
    def __init__(self, channel: Channel) -> None:
        self.malloc = Malloc()
        self.level = 0  # What the job's RAM is judged by, as of the latest sample.
        self.due = 0.0
        self._channel = channel
        self._page = System.sysconf("SC_PAGE_SIZE")
        self._switch = Switch("host memory", channel)
        self._budget = Budget(SHARE_OF_TIME_FOR_MALLOC)
        self._malloc_due = 0.0
        self._mapped = self._shared = self._level_at_malloc = 0
        self._peak = self._agents_peak = 0

    def restart_after_fork(self) -> None:
        self._mapped = self._peak = self._agents_peak = 0

    def sample(self, with_malloc: bool = False) -> None:
        self._switch.run(lambda: self._sample(with_malloc))

    def report_peak(self) -> None:
        self._switch.run(lambda: self._channel.send(message("host_memory", peak_bytes=self._read_status())))

    def leave_out_of_peak(self) -> None:
        """After a probe that has taken memory for a moment, and that followed a sample with malloc's figures."""
        self._agents_peak = _kibibytes(read_file("/proc/self/status"), b"VmHWM:")
        self._channel.send(message("host_memory", probes_peak_bytes=self._agents_peak))

    def _sample(self, with_malloc: bool) -> None:
        _, resident, mapped = (int(pages) * self._page for pages in read_file("/proc/self/statm").split()[:3])
        now, peak, malloc = System.monotonic(), 0, MallocFigures()
        self._peak = max(self._peak, resident)
        if with_malloc or now >= self.due or mapped != self._mapped:
            peak, self._mapped = self._read_status(), mapped
            self.due = now + SECONDS_BETWEEN_SAMPLES
        self.level = resident - mapped + self._shared
        has_moved = abs(self.level - self._level_at_malloc) >= MOVE and self._budget.allows(0)
        if self.malloc.is_known and (with_malloc or has_moved or now >= self._malloc_due):
            malloc, self._level_at_malloc = self._budget.pay_for(self.malloc.read), self.level
            self._malloc_due = now + max(SECONDS_BETWEEN_SAMPLES, 2 * self._budget.last_cost / SHARE_OF_TIME_FOR_MALLOC)
        self._channel.send(message("host_memory", resident_bytes=resident, anonymous_bytes=resident - mapped,
                                   shared_bytes=self._shared, peak_bytes=peak, malloc_free_bytes=malloc.free,
                                   threads_arenas_bytes=malloc.in_threads_arenas))

    def _read_status(self) -> int:
        """Returns the peak. getrusage would count the memory of the process that started this one."""
        status = read_file("/proc/self/status")
        self._shared = _kibibytes(status, b"RssShmem:")
        if (peak := _kibibytes(status, b"VmHWM:")) > self._agents_peak:
            self._peak = max(self._peak, peak)
        return self._peak


def _kibibytes(status: bytes, field: bytes) -> int:
    words = status.partition(field)[2].split(maxsplit=1)
    return int(words[0]) * 1024 if words else 0


def machine_memory(root: str = "") -> int:
    """Or the least that a container or a scheduler allows. Each group above the process's own may have a limit."""
    files = ["/memory.max", "/memory/memory.limit_in_bytes"]
    for entry in _read_if_there(root + "/proc/self/cgroup").splitlines():
        _, controllers, group = to_text(entry).split(":", 2)
        while group.strip("/") and controllers in ("", "memory"):
            files.append(f"/memory{group}/memory.limit_in_bytes" if controllers else f"{group}/memory.max")
            group = group.rpartition("/")[0]
    limits = (word for file in files for word in _read_if_there(f"{root}/sys/fs/cgroup{file}").split())
    physical = System.sysconf("SC_PHYS_PAGES") * System.sysconf("SC_PAGE_SIZE")
    return min([physical, *map(int, filter(bytes.isdigit, limits))])


def _read_if_there(path: str) -> bytes:
    try:
        return read_file(path)
    except OSError:
        return b""


def _describe(error: BaseException) -> str:
    """As Python prints it, but without the lines of code: reading those would open files."""
    chain = [error]
    while len(chain) < MOST_CHAINED_ERRORS:
        earlier = chain[-1].__cause__ or (None if chain[-1].__suppress_context__ else chain[-1].__context__)
        if earlier is None:
            break
        chain.append(earlier)
    lines = []
    for each in reversed(chain):
        lines.append("Traceback (most recent call last):")
        entry = each.__traceback__
        while entry is not None:
            code = entry.tb_frame.f_code
            lines.append(f'  File "{code.co_filename}", line {entry.tb_lineno}, in {code.co_name}')
            entry = entry.tb_next
        kind = type(each)
        name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
        lines.append(f"{name}: {str(each)[:LONGEST_MESSAGE]}")
    return "\n".join(lines) + "\n"


def report_uncaught_errors(channel: Channel, hooks: Hooks) -> None:
    """The recorder does not see what Python prints."""
    def report(error: object) -> None:
        if isinstance(error, Exception):
            channel.send_text(_describe(error))

    System.at_exit(Switch("uncaught errors", channel).run, lambda: report(vars(sys).get("last_value")))
    # A worker prints its error itself, and ends without running what is registered for the exit.
    hooks.add(Hook("workers' errors", "multiprocessing.process", "BaseProcess.run", lambda caller, given: None,
                   lambda noted, outcome: report(outcome), is_optional=True))

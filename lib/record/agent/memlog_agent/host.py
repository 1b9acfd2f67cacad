"""Reports on the process as a whole: its memory, and the error that ends it."""

from __future__ import annotations

import sys

from .channel import Channel, message
from .patching import Hook, Hooks, Switch
from .system import System, read_file

# Between steps, and for the peak, which costs ten times as much to read.
SECONDS_BETWEEN_SAMPLES = 0.05

MOST_CHAINED_ERRORS = 8
# XLA's message lists its largest buffers, and is still far shorter.
LONGEST_MESSAGE = 1 << 20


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


def machine_memory() -> int:
    """Or its container's, if that is less."""
    limits = [System.sysconf("SC_PHYS_PAGES") * System.sysconf("SC_PAGE_SIZE")]
    for file in "memory.max", "memory/memory.limit_in_bytes":
        try:
            limits += map(int, filter(bytes.isdigit, read_file("/sys/fs/cgroup/" + file).split()))
        except OSError:
            pass  # Each version of cgroups has one of them.
    return min(limits)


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

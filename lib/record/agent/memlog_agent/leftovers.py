"""Measures what the job's calls and lines leave behind in malloc, where no walk of Python's objects can see it.

It is on only while RAM grows.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from types import CodeType, FrameType
from typing import Any, Callable, Iterable, NamedTuple

from .budget import Budget
from .heap import Weight
from .malloc import Malloc
from .patching import Switch
from .system import System
from .weak_notes import WeakNotes

# For each of graphs, calls and lines, so that none uses up the others' time.
SHARE_OF_TIME = 0.003
LEAST_SECONDS = 0.03
# A result's handle, or a tape's note of an op, takes less. It is freed after the call.
LEAST_LEFTOVER = 4 << 10
# The middle one counts, since other threads allocate too, and a pool may grow.
SAMPLES_OF_A_CALL = 9
SAMPLES_THAT_CLEAR_A_CALL = 3
SAMPLES_OF_LINES = 5
# Those within one line, and those of other threads, need no reading and yet cost time.
MOST_IDLE_EVENTS = 10_000
# The two numbers that Python has set aside for no kind of tool.
TOOLS = (4, 3)


class Leftover(NamedTuple):
    source: str
    op: str  # Empty for a line of Python.
    size: int
    is_kernel: bool = False
    is_by_keras: bool = False


def _median(samples: list[int]) -> int:
    return sorted(samples)[(len(samples) - 1) // 2] if samples else 0


class Meter:
    def __init__(self, malloc: Malloc) -> None:
        self._malloc = malloc
        self._budget = Budget(SHARE_OF_TIME, LEAST_SECONDS)

    def read(self) -> int | None:
        """The bytes in use, unless that would take too long."""
        return self._budget.pay_for(self._malloc.read).used if self._budget.allows(0) else None

    def gain_since(self, before: int | None) -> int | None:
        return None if before is None else self._budget.pay_for(self._malloc.read).used - before


class Weights:
    """Memory that is known to go with an object, as TensorFlow's part of a graph does."""

    def __init__(self, malloc: Malloc) -> None:
        self.meter = Meter(malloc)
        self._known: WeakNotes[Weight] = WeakNotes()

    def add(self, owner: object, size: int, source: str, function: str = "") -> None:
        weight = self._known.get(owner) or Weight(id(owner), 0, source, function)
        self._known.set(owner, weight._replace(size=weight.size + max(size, 0)))

    def of_living(self) -> list[Weight]:
        return self._known.all()


class Call:
    def __init__(self) -> None:
        self.count = 0
        self.due: float = 0
        self.samples: list[int] = []
        self.leftover = Leftover("", "", 0)

    def add(self, leftover: Leftover) -> None:
        self.leftover = leftover
        self.samples.append(leftover.size)
        taken = len(self.samples)
        is_clear = taken >= SAMPLES_THAT_CLEAR_A_CALL and _median(self.samples) < LEAST_LEFTOVER
        # Ever further apart, so that they are not all from one moment.
        self.due = float("inf") if is_clear or taken >= SAMPLES_OF_A_CALL else taken ** 2 // 2


class Calls:
    """Each place at which an op runs is counted, and a few of its calls are measured."""

    def __init__(self, malloc: Malloc) -> None:
        self.meter = Meter(malloc)
        self._calls: dict[bytes, Call] = defaultdict(Call)

    def begin(self, site: bytes) -> int | None:
        call = self._calls[site]
        call.count += 1
        return self.meter.read() if call.count >= call.due else None

    def end(self, site: bytes, leftover: Leftover) -> None:
        self._calls[site].add(leftover)

    def take(self) -> list[Leftover]:
        calls, self._calls = self._calls, defaultdict(Call)
        sizes: dict[Leftover, int] = defaultdict(int)
        for call in list(calls.values()):
            if len(call.samples) > 1 and _median(call.samples) >= LEAST_LEFTOVER:
                sizes[call.leftover._replace(size=0)] += _median(call.samples) * call.count
        return [leftover._replace(size=size) for leftover, size in sizes.items()]


class Lines:
    """Follows a few whole iterations line by line, through the user's code alone. Before Python 3.12 that would take
    the tracing hook, which slows every library down, so then it does nothing."""

    def __init__(self, malloc: Malloc, switch: Switch) -> None:
        self._meter = Meter(malloc)
        self._switch = switch
        self._monitoring: Any = getattr(sys, "monitoring", None)
        self._tool: int | None = None
        self._codes: dict[int, CodeType] = {}  # By identity, since hashing one is slow.
        self._thread = 0
        self._line: tuple[str, int] | None = None
        self._used: int | None = None
        self._samples: list[dict[tuple[str, int], int]] = []
        self._is_out_of_time = False
        self._idle_events = 0

    def wants_samples(self) -> bool:
        return self._monitoring is not None and not self._is_out_of_time and len(self._samples) < SAMPLES_OF_LINES

    def begin_iteration(self, codes: Iterable[CodeType]) -> None:
        if self._tool is None:
            self._tool = next((tool for tool in TOOLS if self._monitoring.get_tool(tool) is None), None)
            if self._tool is None:
                return
            self._monitoring.use_tool_id(self._tool, "memlog")
            for event, callback in self._callbacks().items():
                self._monitoring.register_callback(self._tool, event, callback)
            self._codes, self._thread, self._line = {id(code): code for code in codes}, System.thread(), None
            for code in self._codes.values():
                self._monitoring.set_local_events(self._tool, code, sum(self._callbacks()))
        self._samples.append(defaultdict(int))

    def stop(self) -> None:
        tool, self._tool = self._tool, None
        if tool is not None:
            while self._codes:
                self._monitoring.set_local_events(tool, self._codes.popitem()[1], 0)
            for event in self._callbacks():
                self._monitoring.register_callback(tool, event, None)
            self._monitoring.free_tool_id(tool)

    def take(self) -> dict[tuple[str, int], int]:
        """What each line leaves in an iteration. The first sample begins in the middle of a line."""
        is_running = self._tool is not None
        self.stop()
        samples = self._samples[1:-1 if is_running else None]
        self._samples, self._is_out_of_time, self._idle_events = [], False, 0
        gains = {line: _median([each.get(line, 0) for each in samples]) for each in samples for line in each}
        # What one line makes and another frees is no leftover.
        for freed in sorted(-gain for gain in gains.values() if gain <= -LEAST_LEFTOVER):
            maker = min(gains, key=lambda line: abs(gains[line] - freed))
            gains[maker] -= freed
        return {line: gain for line, gain in gains.items() if gain >= LEAST_LEFTOVER}

    def _callbacks(self) -> dict[int, Callable[..., None]]:
        """Python does not announce a line again when it goes on after one of the user's functions."""
        events = self._monitoring.events
        return {events.LINE: self._on_line, events.CALL: self._on_line, events.PY_RETURN: self._on_return,
                events.PY_YIELD: self._on_return}

    def _on_line(self, *details: object) -> None:
        self._follow(System.frame(1))

    def _on_return(self, *details: object) -> None:
        """In the user's own code the next line or call will do. By then, the function's variables are freed."""
        frame = System.frame(1)
        is_to_library = frame.f_back is not None and id(frame.f_back.f_code) not in self._codes
        self._follow(frame.f_back if is_to_library else frame)

    def _follow(self, frame: FrameType | None) -> None:
        while frame is not None and id(frame.f_code) not in self._codes:
            frame = frame.f_back
        line = None if frame is None else (frame.f_code.co_filename, frame.f_lineno)
        if line != self._line and System.thread() == self._thread and self._tool is not None:
            self._switch.run(lambda: self._begin_line(line))
        else:
            self._idle_events += 1
        if self._idle_events > MOST_IDLE_EVENTS or not self._switch.on:
            self._is_out_of_time = True
            self.stop()

    def _begin_line(self, line: tuple[str, int] | None) -> None:
        before, self._used = self._used, self._meter.read()
        if self._used is None:
            self._samples.pop()  # A part of an iteration says nothing.
            self._is_out_of_time = True
            return self.stop()
        if self._line is not None and before is not None:
            self._samples[-1][self._line] += self._used - before
        self._line = line

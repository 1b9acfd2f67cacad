"""Measures what each of the user's lines leaves behind in malloc."""

from __future__ import annotations

import sys
from collections import defaultdict
from types import CodeType, FrameType
from typing import Any, Callable, Iterable, NamedTuple

from .classes import module_of, name_of
from .frames import callers_of
from .leftovers import LEAST_LEFTOVER, Meter, median
from .malloc import Malloc
from .patching import Switch
from .system import System

SAMPLES_OF_LINES = 5
# Other threads' lines cost time too, and the loop's own thread may have ended.
MOST_EVENTS_OF_OTHERS = 10_000
# The two numbers that Python has set aside for no kind of tool.
TOOLS = (4, 3)
LONGEST_RESULT = 8
DATA_TYPES = {("builtins", "bytes"), ("builtins", "bytearray"), ("builtins", "str"), ("numpy", "ndarray")}


class Spot(NamedTuple):
    """A line's start, one of its calls, or what follows one. So what a line makes is not set off by what it frees."""
    code: int = 0
    file: str = ""
    line: int = 0
    offset: int = 0
    after_return: bool = False
    is_result: bool = False  # Of the user's function that it calls.


def _data_bytes(result: Any) -> int:
    """Of texts and arrays. Asking anything else its size might run the job's code."""
    parts = result[:LONGEST_RESULT] if type(result) is tuple or type(result) is list else [result]
    return sum(each.__sizeof__() for each in parts if (module_of(type(each)), name_of(type(each))) in DATA_TYPES)


def _take_back(gains: dict[Spot, int], makers: Iterable[Spot], size: int, taker: Spot) -> int:
    """From those that gained most nearly as much. Returns how much they had."""
    def distance(maker: Spot) -> int:
        is_beside = (maker.file, maker.line) == (taker.file, taker.line)
        return abs(gains[maker] - size) - (maker.is_result + is_beside) * LEAST_LEFTOVER

    left = size
    for maker in sorted(makers, key=distance):
        if (taken := min(left, gains[maker])) >= LEAST_LEFTOVER:
            gains[maker] -= taken
            left -= taken
    return size - left


def left_by_lines(gains: dict[Spot, int]) -> dict[tuple[str, int], int]:
    """What one spot makes and another frees is no leftover."""
    for freed, spot in sorted((-gain, spot) for spot, gain in gains.items() if gain <= -LEAST_LEFTOVER):
        _take_back(gains, gains, freed, spot)
    lines: dict[tuple[str, int], int] = defaultdict(int)
    for spot, gain in gains.items():
        if gain >= LEAST_LEFTOVER and spot.file:
            lines[spot.file, spot.line] += gain
    return lines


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
        self._spot: Spot | None = None
        self._used: int | None = None
        self._samples: list[dict[Spot, int]] = []
        self._is_out_of_time = False
        self._events_of_others = 0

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
            self._codes, self._thread, self._spot = {id(code): code for code in codes}, System.thread(), None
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
        self._samples, self._is_out_of_time, self._events_of_others = [], False, 0
        spots = dict.fromkeys(spot for each in samples for spot in each)
        return left_by_lines({spot: median([each.get(spot, 0) for each in samples]) for spot in spots})

    def _callbacks(self) -> dict[int, Callable[..., None]]:
        events = self._monitoring.events
        return {events.LINE: self._on_spot, events.CALL: self._on_spot, events.PY_RETURN: self._on_return,
                events.PY_YIELD: self._on_return}

    def _on_spot(self, *details: object) -> None:
        self._follow(System.frame(1))

    def _on_return(self, code: CodeType, offset: int, value: object) -> None:
        self._follow(System.frame(1).f_back, id(code), value)

    def _follow(self, frame: FrameType | None, callee: int = 0, result: object = None) -> None:
        if System.thread() == self._thread and self._tool is not None:
            frame = next((each for each in callers_of(frame) if id(each.f_code) in self._codes), None)
            spot = Spot() if frame is None else Spot(id(frame.f_code), frame.f_code.co_filename, frame.f_lineno or 0,
                                                     frame.f_lasti, after_return=callee != 0)
            self._switch.run(lambda: self._begin(spot, callee, _data_bytes(result)))
        else:
            self._events_of_others += 1
        if self._events_of_others > MOST_EVENTS_OF_OTHERS or not self._switch.on:
            self._is_out_of_time = True
            self.stop()

    def _begin(self, spot: Spot, callee: int, returned: int) -> None:
        before, self._used = self._used, self._meter.read()
        if self._used is None:
            self._samples.pop()  # A part of an iteration says nothing.
            self._is_out_of_time = True
            return self.stop()
        gains = self._samples[-1]
        if self._spot is not None and before is not None:
            gains[self._spot] += self._used - before
        self._spot = spot
        # What a function makes and returns is its caller's to free or to keep.
        if returned >= LEAST_LEFTOVER:
            made = _take_back(gains, [each for each in gains if each.code == callee], returned, spot)
            gains[spot._replace(is_result=True)] += made

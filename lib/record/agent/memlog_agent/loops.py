"""Notices each iteration of the user's loops, from where their frames stand when ops run.

The loops are found in the bytecode, which needs no source file and tells apart what shares a line.
"""

from __future__ import annotations

import sys
from dis import findlinestarts, get_instructions, hasjabs, hasjrel
from itertools import count
from types import CodeType
from typing import Callable, Hashable, NamedTuple

from .channel import Channel, message
from .frames import GENERATOR

# The values of Loop.Kind in memlog.proto.
USER_LOOP, TRAIN, TEST, PREDICT = range(4)
# Recursion would nest loops without end.
DEEPEST_LOOP = 8


class LoopRange(NamedTuple):
    """Offsets in the bytecode, both ends included."""
    start: int
    end: int
    body: int  # A `for` fetches its next item before this.
    line: int


def find_loops(code: CodeType) -> list[LoopRange]:
    """An outer loop comes before those inside it."""
    instructions = []
    for instruction in get_instructions(code):
        # From 3.12 on, the exception handlers stand at the end, and jump back without being loops.
        if sys.version_info >= (3, 12) and instruction.opname == "PUSH_EXC_INFO":
            break
        instructions.append(instruction)

    ends: dict[int, int] = {}
    for instruction in instructions:
        is_jump = instruction.opcode in hasjrel or instruction.opcode in hasjabs
        # The other kind only waits for an `await` or a `yield from`.
        if is_jump and instruction.argval <= instruction.offset and instruction.opname != "JUMP_BACKWARD_NO_INTERRUPT":
            ends[instruction.argval] = instruction.offset

    lines = [(offset, line) for offset, line in findlinestarts(code) if line]
    loops = []
    for start, end in _join_overlapping(sorted(ends.items())):
        own = [each for each in instructions if start <= each.offset <= end and each.opname != "EXTENDED_ARG"]
        body = own[1].offset if own[0].opname == "FOR_ITER" else start
        line_at_start = [line for offset, line in lines if offset <= start][-1:]
        header = min(line_at_start + [line for offset, line in lines if start <= offset <= end], default=0)
        loops.append(LoopRange(start, end, body, header))
    return loops


def _join_overlapping(ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """A `while` may jump back to its test from a `continue`, and to its body from the end."""
    joined: list[tuple[int, int]] = []
    for start, end in ranges:
        for index, (earlier_start, earlier_end) in enumerate(joined):
            if start <= earlier_end < end:
                joined[index] = (earlier_start, end)
                break
        else:
            joined.append((start, end))
    return joined


class Loop:
    """One loop of the program, as reached through one chain of outer loops."""

    def __init__(self, number: int, parent: Loop | None, kind: int) -> None:
        self.number = number
        self.parent = parent
        self.kind = kind
        self.depth: int = 1 if parent is None else parent.depth + 1
        self.iterations = 0


class Loops:
    def __init__(self, channel: Channel, on_iteration: Callable[[Loop], None]) -> None:
        self._channel = channel
        self._on_iteration = on_iteration
        self._numbers = count(1)
        self._known: dict[tuple[Loop | None, Hashable], Loop] = {}
        self._first_numbers: dict[Hashable, int] = {}
        self._ranges: dict[CodeType, list[LoopRange]] = {}

    def restart_after_fork(self) -> None:
        self._known.clear()

    def ranges_in(self, code: CodeType) -> list[LoopRange]:
        ranges = self._ranges.get(code)
        if ranges is None:
            ranges = self._ranges[code] = find_loops(code)
        return ranges

    def find(self, parent: Loop | None, identity: Hashable, kind: int, source: str,
             in_generator: bool = False) -> Loop:
        loop = self._known.get((parent, identity))
        if loop is None:
            loop = Loop(next(self._numbers), parent, kind)
            same_as = self._first_numbers.setdefault(identity, loop.number)
            self._channel.send(message("loop", id=loop.number, parent=parent.number if parent else 0, same_as=same_as,
                                       kind=kind, source=source, in_generator=in_generator))
            self._known[parent, identity] = loop
        return loop

    def begin_iteration(self, loop: Loop, fetched: bool = False) -> None:
        loop.iterations += 1
        self._channel.send(message("iteration", loop=loop.number, fetched=fetched))
        self._on_iteration(loop)


class FrameProgress:
    """Follows one running frame through its loops. It is seen only when one of its calls runs an op."""

    def __init__(self, code: CodeType, loops: Loops, source_of: Callable[[str, int], str]) -> None:
        self._code = code
        self._loops = loops
        self._source_of = source_of
        self._ranges = loops.ranges_in(code)
        self._inside: list[tuple[LoopRange, Loop]] = []  # Outermost first.
        self._offset = -1
        self._first_offset = -1  # Of the innermost loop's iteration.
        self._fetching: LoopRange | None = None

    def advance(self, offset: int, outer: Loop | None, is_new_call: bool) -> Loop | None:
        """Reports the iterations that have begun, and returns the innermost loop that the frame is in."""
        if not self._ranges or (outer is not None and (outer.kind != USER_LOOP or outer.depth >= DEEPEST_LOOP)):
            return outer
        around = [each for each in self._ranges if each.start <= offset <= each.end]
        while self._inside and self._inside[-1][0] not in around:
            self._inside.pop()
        if around and offset < around[-1].body:
            self._fetch(around, offset, outer)
        else:
            self._run_body(around, offset, outer, is_new_call)
        self._offset = offset
        return self._inside[-1][1] if self._inside else outer

    def _fetch(self, around: list[LoopRange], offset: int, outer: Loop | None) -> None:
        """The data may be at its end, so an iteration begins only once its body runs."""
        is_running = len(self._inside) == len(around)
        if not is_running and self._fetching != around[-1]:
            self._run_body(around[:-1], offset, outer, is_new_call=False)
        self._fetching = around[-1]

    def _run_body(self, around: list[LoopRange], offset: int, outer: Loop | None, is_new_call: bool) -> None:
        # `sum` and its like make many calls from one instruction. So only the first of an iteration counts as a repeat.
        repeats = is_new_call and offset == self._offset == self._first_offset
        has_fetched = bool(self._inside) and self._fetching == self._inside[-1][0]
        if self._inside and (offset < self._offset or repeats or has_fetched):
            self._begin(*self._inside[-1], offset)
        for each in around[len(self._inside):]:
            parent = self._inside[-1][1] if self._inside else outer
            source = self._source_of(self._code.co_filename, each.line)
            in_generator = bool(self._code.co_flags & GENERATOR)
            self._inside.append((each, self._loops.find(parent, (source, each.start), USER_LOOP, source, in_generator)))
            self._begin(*self._inside[-1], offset)
        self._fetching = None

    def _begin(self, extent: LoopRange, loop: Loop, offset: int) -> None:
        self._first_offset = offset
        self._loops.begin_iteration(loop, fetched=self._fetching == extent)

"""Notices each iteration of the user's loops, from where their frames stand when ops run.

The loops are found in the bytecode, which needs no source file and tells apart what shares a line.
"""

from __future__ import annotations

import sys
from dis import Instruction, findlinestarts, get_instructions, hasjabs, hasjrel
from itertools import count
from types import CodeType, FrameType
from typing import Callable, Hashable, NamedTuple, Protocol

from .channel import Channel, message
from .frames import GENERATOR, identity_reader

# The values of Loop.Kind in memlog.proto.
USER_LOOP, TRAIN, TEST, PREDICT, EPOCHS, SUITE, CASE, CELL = range(8)
BATCHES = (TRAIN, TEST, PREDICT)
# Recursion would nest loops without end.
DEEPEST_LOOP = 10
STORES = ("STORE_FAST", "STORE_NAME", "STORE_DEREF", "STORE_GLOBAL")


class LoopRange(NamedTuple):
    """Offsets in the bytecode, both ends included."""
    start: int
    end: int
    body: int  # A `for` fetches its next item before this.
    line: int
    item_in: Callable[[FrameType], int]  # Tells one item of a `for` from the next, where its variable can.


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
        loops.append(LoopRange(start, end, body, header, _item_reader(code, own)))
    return loops


def _item_reader(code: CodeType, loop: list[Instruction]) -> Callable[[FrameType], int]:
    """The variable must be one that only the `for` sets."""
    stored: list[str] = []
    for instruction in loop:
        if instruction.opname.startswith(STORES):
            stored += instruction.argval if isinstance(instruction.argval, tuple) else [instruction.argval]
    sets_name = next((each.opname for each in loop[1:] if each.opname != "UNPACK_SEQUENCE"), "").startswith(STORES)
    if loop[0].opname == "FOR_ITER" and sets_name and stored.count(stored[0]) == 1:
        return identity_reader(code, stored[0])
    return lambda frame: 0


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
    """One loop or other phase of the program, as reached through one chain of outer ones."""

    def __init__(self, number: int, parent: Loop | None, kind: int, source: str) -> None:
        self.number = number
        self.parent = parent
        self.kind = kind
        self.source = source
        self.depth: int = 1 if parent is None else parent.depth + 1
        self.iterations = 0
        self.has_inner = False


class Limit(Protocol):
    """What --stop-after needs of the loops."""

    def is_sure_not_to_train(self) -> bool:
        ...

    def is_question_due(self, loop: Loop) -> bool:
        ...

    def ask(self, loop: Loop, fact: str) -> None:
        ...


class Loops:
    def __init__(self, channel: Channel, on_iteration: Callable[[Loop], None], limit: Limit | None = None) -> None:
        self.before_iteration: Callable[[Loop], object] = lambda loop: None
        self._channel = channel
        self._on_iteration = on_iteration
        self._limit = limit
        self._numbers = count(1)
        self._known: dict[tuple[Loop | None, Hashable], Loop] = {}
        self._ranges: dict[CodeType, list[LoopRange]] = {}

    def restart_after_fork(self) -> None:
        self._known.clear()

    def ranges_in(self, code: CodeType) -> list[LoopRange]:
        ranges = self._ranges.get(code)
        if ranges is None:
            ranges = self._ranges[code] = find_loops(code)
        return ranges

    def find(self, parent: Loop | None, kind: int, source: str, offset: int = 0, **details: bool | str) -> Loop:
        """`offset` tells apart the loops of one line. `details` are more fields of its message."""
        identity = (kind, source, offset, details.get("name"))
        loop = self._known.get((parent, identity))
        if loop is None:
            loop = Loop(next(self._numbers), parent, kind, source)
            never_trains = self._limit is not None and self._limit.is_sure_not_to_train()
            self._channel.send(message("loop", id=loop.number, parent=parent.number if parent else 0, kind=kind,
                                       source=source, never_trains=never_trains, **details))
            self._known[parent, identity] = loop
            if parent is not None:
                parent.has_inner = True
        return loop

    def begin_iteration(self, loop: Loop, first: bool = False, fetched: bool = False) -> None:
        self.before_iteration(loop)
        loop.iterations += 1
        waits = self._limit is not None and self._limit.is_question_due(loop)
        fact = message("iteration", loop=loop.number, fetched=fetched, first=first, waits=waits)
        if waits and self._limit is not None:
            self._limit.ask(loop, fact)
        else:
            self._channel.send(fact)
        self._on_iteration(loop)


class FrameProgress:
    """Follows one running frame through its loops. It is seen only when one of its calls runs an op."""

    def __init__(self, code: CodeType, loops: Loops, source_of: Callable[[str, int], str]) -> None:
        self._code = code
        self._loops = loops
        self._source_of = source_of
        self._ranges = loops.ranges_in(code)
        self._inside: list[tuple[LoopRange, Loop]] = []  # Outermost first.
        self._items: dict[int, int] = {}  # By a loop's start, as its iteration began.
        self._offset = self._previous_offset = -1
        self._first_offset = -1  # Of the innermost loop's iteration.
        self._fetching: LoopRange | None = None

    def advance(self, frame: FrameType, offset: int, outer: Loop | None, is_new_call: bool) -> Loop | None:
        """Reports the iterations that have begun, and returns the innermost loop that the frame is in."""
        if not self._ranges or (outer is not None and (outer.kind in BATCHES or outer.depth >= DEEPEST_LOOP)):
            return outer
        self._previous_offset, self._offset = self._offset, offset
        around = [each for each in self._ranges if each.start <= offset <= each.end]
        while self._inside and self._inside[-1][0] not in around:
            self._inside.pop()
        if around and offset < around[-1].body:
            self._fetch(frame, around, outer)
        else:
            self._run_body(frame, around, outer, is_new_call)
        return self._inside[-1][1] if self._inside else outer

    def _fetch(self, frame: FrameType, around: list[LoopRange], outer: Loop | None) -> None:
        """The data may be at its end, so an iteration begins only once its body runs."""
        is_running = len(self._inside) == len(around)
        if not is_running and self._fetching != around[-1]:
            self._run_body(frame, around[:-1], outer, is_new_call=False)
        self._fetching = around[-1]

    def _run_body(self, frame: FrameType, around: list[LoopRange], outer: Loop | None, is_new_call: bool) -> None:
        offset, previous = self._offset, self._previous_offset
        # `sum` and its like make many calls from one instruction. So only the first of an iteration counts as a repeat.
        repeats = is_new_call and offset == previous == self._first_offset
        has_fetched = bool(self._inside) and self._fetching == self._inside[-1][0]
        if self._inside and (self._leave_for_next_item(frame) or offset < previous or repeats or has_fetched):
            self._begin(frame, first=False)
        for each in around[len(self._inside):]:
            parent = self._inside[-1][1] if self._inside else outer
            source = self._source_of(self._code.co_filename, each.line)
            in_generator = bool(self._code.co_flags & GENERATOR)
            loop = self._loops.find(parent, USER_LOOP, source, each.start, in_generator=in_generator)
            self._inside.append((each, loop))
            self._begin(frame, first=True)
        self._fetching = None

    def _leave_for_next_item(self, frame: FrameType) -> bool:
        """Leaves the loops inside one that has taken another item, and returns whether any has. Its ops need not show
        that: a loop over epochs may run none of its own, and an `if` may skip the first."""
        for depth, (extent, _) in enumerate(self._inside):
            if extent.item_in(frame) != self._items[extent.start]:
                del self._inside[depth + 1:]
                return True
        return False

    def _begin(self, frame: FrameType, first: bool) -> None:
        extent, loop = self._inside[-1]
        self._first_offset = self._offset
        self._items[extent.start] = extent.item_in(frame)
        self._loops.begin_iteration(loop, first, fetched=self._fetching == extent)

"""Finds a function's loops in its bytecode, which needs no source file and tells apart what shares a line."""

from __future__ import annotations

import sys
from dis import findlinestarts, get_instructions, hasjabs, hasjrel
from types import CodeType
from typing import NamedTuple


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

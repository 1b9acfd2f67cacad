"""Reads the frames of the running thread, or of a traceback, without changing what they hold. And marks a running
frame, to remember something about it without keeping the frame, and so its tensors, alive.

Before Python 3.13, merely reading `f_locals` copies the variables into a dictionary that the frame keeps, and that the
job may have too. That would undo what the job put there, and keep tensors alive. So the variables are read where they
lie. Those versions no longer change, and a test holds each to its layout.
"""

from __future__ import annotations

import ctypes
import operator
import sys
from types import CellType, CodeType, FrameType, TracebackType
from typing import Any, Callable, Iterator

from .system import System

# The flags of a code object.
OPTIMIZED, GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x1, 0x20, 0x80, 0x200

_WORD = ctypes.sizeof(ctypes.c_void_p)
_word_at = ctypes.c_size_t.from_address
_object_at = ctypes.py_object.from_address

# Far more frames than are ever running at once.
MOST_REMEMBERED_FRAMES = 4096


def callers_of(frame: FrameType | None) -> Iterator[FrameType]:
    """The frame itself comes first."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def frames_in(entry: TracebackType | None) -> Iterator[FrameType]:
    while entry is not None:
        yield entry.tb_frame
        entry = entry.tb_next


def variables_of(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    if not code.co_flags & OPTIMIZED:
        return dict(frame.f_globals)
    if sys.version_info >= (3, 13):
        return dict(frame.f_locals)
    shared = code.co_cellvars + code.co_freevars
    first = _first_slot_of(frame)
    variables = {}
    for index, name in enumerate(_slots_in(code)):
        if _word_at(first + index * _WORD).value:
            value: object = _object_at(first + index * _WORD).value
            for content in System.referents(value) if type(value) is CellType and name in shared else (value,):
                variables[name] = content
    return variables


def identity_reader(code: CodeType, name: str) -> Callable[[FrameType], int]:
    """For one variable in frames of this code. It is quick, and keeps no value alive."""
    if not code.co_flags & OPTIMIZED or name not in code.co_varnames + code.co_cellvars:
        return lambda frame: id(frame.f_globals.get(name))
    if sys.version_info >= (3, 13):
        return lambda frame: id(frame.f_locals.get(name))
    if name in code.co_cellvars:
        return lambda frame: id(variables_of(frame).get(name))
    offset = _slots_in(code).index(name) * _WORD
    return lambda frame: _word_at(_first_slot_of(frame) + offset).value


def _slots_in(code: CodeType) -> tuple[str, ...]:
    if sys.version_info >= (3, 11):
        return tuple(dict.fromkeys(code.co_varnames + code.co_cellvars)) + code.co_freevars
    return code.co_varnames + code.co_cellvars + code.co_freevars


def _first_slot_of(frame: FrameType) -> int:
    if sys.version_info >= (3, 11):
        # The frame object points to the interpreter's frame, in which they follow nine words.
        return _word_at(id(frame) + object.__basicsize__ + _WORD).value + 9 * _WORD
    # They are the frame object's last member.
    return id(frame) + FrameType.__basicsize__ - _WORD


def can_mark() -> bool:
    """A debugger or a coverage tool needs the tracing attributes itself."""
    return System.tracer() is None


class Mark:
    __slots__ = ()

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        """In case something starts tracing after all."""


class MarksOnFrames:
    """In f_trace, which Python ignores while nothing is tracing, and which goes away with the frame.

    Each kind has `flag_of`, which gives `blank` for a frame without a mark and is quicker than `get`.
    """
    blank: object = None
    flag_of: Callable[[FrameType], object] = operator.attrgetter("f_trace")

    @staticmethod
    def get(frame: FrameType) -> object:
        return frame.f_trace

    @staticmethod
    def set(frame: FrameType, mark: Mark) -> None:
        frame.f_trace = mark


class MarksByAddress:
    """Before Python 3.10, a frame with an f_trace stops updating its line, which would spoil tracebacks.

    A cleared f_trace_lines tells a frame that is in the table from a new one at the same address.
    """
    blank: object = True
    flag_of: Callable[[FrameType], object] = operator.attrgetter("f_trace_lines")

    def __init__(self) -> None:
        self._marks: dict[int, Mark] = {}

    def get(self, frame: FrameType) -> object:
        return None if frame.f_trace_lines else self._marks.get(id(frame))

    def set(self, frame: FrameType, mark: Mark) -> None:
        if len(self._marks) >= MOST_REMEMBERED_FRAMES:
            running = [id(each) for top in System.all_frames().values() for each in callers_of(top)]
            self._marks = {key: self._marks[key] for key in running if key in self._marks}
        frame.f_trace_lines = False
        self._marks[id(frame)] = mark


def new_marks() -> MarksOnFrames | MarksByAddress:
    return MarksOnFrames() if sys.version_info >= (3, 10) else MarksByAddress()

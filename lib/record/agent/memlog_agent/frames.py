"""Reads the frames of the running thread, or of a traceback, without changing what they hold.

Before Python 3.13, merely reading `f_locals` copies the variables into a dictionary that the frame keeps, and that the
job may have too. That would undo what the job put there, and keep tensors alive. So the variables are read where they
lie. Those versions no longer change, and a test holds each to its layout.
"""

from __future__ import annotations

import ctypes
import sys
from types import CellType, FrameType, TracebackType
from typing import Any, Iterator

from .system import System

# The flags of a code object.
OPTIMIZED, GENERATOR, COROUTINE, ASYNC_GENERATOR = 0x1, 0x20, 0x80, 0x200

_WORD = ctypes.sizeof(ctypes.c_void_p)
_word_at = ctypes.c_size_t.from_address
_object_at = ctypes.py_object.from_address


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
    if sys.version_info >= (3, 11):
        # The frame object points to the interpreter's frame, in which they follow nine words.
        names = tuple(dict.fromkeys(code.co_varnames + code.co_cellvars)) + code.co_freevars
        first = _word_at(id(frame) + object.__basicsize__ + _WORD).value + 9 * _WORD
    else:
        # They are the frame object's last member.
        names = code.co_varnames + shared
        first = id(frame) + FrameType.__basicsize__ - _WORD
    variables = {}
    for index, name in enumerate(names):
        if _word_at(first + index * _WORD).value:
            value: object = _object_at(first + index * _WORD).value
            for content in System.referents(value) if type(value) is CellType and name in shared else (value,):
                variables[name] = content
    return variables

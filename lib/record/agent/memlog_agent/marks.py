"""Remembers something about a running frame without keeping the frame, and so its tensors, alive."""

from __future__ import annotations

import operator
import sys
from types import FrameType
from typing import Callable

from .frames import callers_of
from .system import System

# Far more frames than are ever running at once.
MOST_REMEMBERED_FRAMES = 4096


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

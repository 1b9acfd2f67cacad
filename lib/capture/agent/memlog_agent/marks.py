"""Remembers something about a running frame without keeping the frame, and so its tensors, alive."""

from __future__ import annotations

import sys
import traceback
from types import FrameType
from typing import Any, Generic, TypeVar

Content = TypeVar("Content")

# Far more frames than are ever running at once.
MOST_REMEMBERED_FRAMES = 4096


def can_mark() -> bool:
    """A debugger or a coverage tool needs the tracing attributes itself."""
    return sys.gettrace() is None


class _Tag:
    __slots__ = ("owner", "content")

    def __init__(self, owner: object, content: Any) -> None:
        self.owner = owner
        self.content = content

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        """In case something starts tracing after all."""


class MarksOnFrames(Generic[Content]):
    """In f_trace, which Python ignores while nothing is tracing, and which goes away with the frame."""

    def get(self, frame: FrameType) -> Content | None:
        tag = frame.f_trace
        # After a fork, the frames still have the parent's tags.
        return tag.content if type(tag) is _Tag and tag.owner is self else None

    def set(self, frame: FrameType, content: Content) -> None:
        frame.f_trace = _Tag(self, content)


class MarksByAddress(Generic[Content]):
    """Before Python 3.10, a frame with an f_trace stops updating its line, which would spoil tracebacks.

    A cleared f_trace_lines tells a frame that is in the table from a new one at the same address.
    """

    def __init__(self) -> None:
        self._contents: dict[int, Content] = {}

    def get(self, frame: FrameType) -> Content | None:
        return None if frame.f_trace_lines else self._contents.get(id(frame))

    def set(self, frame: FrameType, content: Content) -> None:
        if len(self._contents) >= MOST_REMEMBERED_FRAMES:
            running = [id(each) for top in sys._current_frames().values() for each, _ in traceback.walk_stack(top)]
            self._contents = {key: self._contents[key] for key in running if key in self._contents}
        frame.f_trace_lines = False
        self._contents[id(frame)] = content


def new_marks() -> MarksOnFrames[Any] | MarksByAddress[Any]:
    return MarksOnFrames() if sys.version_info >= (3, 10) else MarksByAddress()

"""Works out from the call stack which line, layer and loop the running op belongs to.

Each frame that has been seen is marked with the answer, so a walk stops at the first frame that it knows.
"""

from __future__ import annotations

import inspect
from types import FrameType
from typing import NamedTuple

from .frames import variables_of
from .layers import Layer, Layers
from .loops import FrameProgress, Loop, Loops
from .marks import can_mark, new_marks
from .user_code import Author, UserCode

# Such a frame may be resumed from another place, so its callers are not known from before.
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
LAYER_FILES = ("/layers/layer.py", "/engine/base_layer.py")


class Where(NamedTuple):
    source: str = ""
    user_line: str = ""  # The innermost. `source` differs from it inside a built-in layer.
    layer: Layer | None = None
    loop: Loop | None = None
    gradient: bool = False
    converted: bool = False  # AutoGraph has rewritten the innermost code that may be the user's.

    def in_layer(self, layer: Layer) -> Where:
        return Where(layer.source or self.source, self.user_line, layer, self.loop, self.gradient)


class Mark:
    """For a frame of the user's, which has `progress`, `where` is that of its caller."""
    __slots__ = ("where", "progress")

    def __init__(self, where: Where, progress: FrameProgress | None = None) -> None:
        self.where = where
        self.progress = progress


class Stack:
    def __init__(self, user_code: UserCode, layers: Layers, loops: Loops) -> None:
        self._user_code = user_code
        self._layers = layers
        self._loops = loops
        self._marks = new_marks()

    def locate(self, frame: FrameType | None) -> Where:
        """Also reports the loop iterations that have begun since the last call."""
        path: list[tuple[FrameType, Mark | None]] = []
        while frame is not None:
            known = self._marks.get(frame)
            path.append((frame, known))
            if known is not None and not frame.f_code.co_flags & RESUMABLE:
                break
            frame = frame.f_back

        marking = can_mark()
        caller = Mark(Where())
        while path:
            frame, mark = path.pop()
            is_resumable = frame.f_code.co_flags & RESUMABLE
            if mark is None:
                mark = self._enter(frame, caller, marking)
                if marking and (mark.progress is not None or not is_resumable):
                    self._marks.set(frame, mark)
            elif is_resumable:
                mark.where = caller.where
            caller = mark
            if mark.progress is not None:
                is_new_call = not path or not path[-1][0].f_code.co_flags & RESUMABLE
                loop = mark.progress.advance(frame.f_lasti, mark.where.loop, is_new_call)
                caller = self._at_line(frame, mark.where, loop)
        return caller.where

    def recall(self, frame: FrameType) -> Where:
        """For a frame of a library that has been located."""
        mark = self._marks.get(frame)
        return Where() if mark is None else mark.where

    def enter_loop(self, frame: FrameType, where: Where, loop: Loop) -> None:
        """From now on, all that this frame of a library calls is in the loop."""
        if can_mark():
            self._marks.set(frame, Mark(where._replace(loop=loop)))

    def _enter(self, frame: FrameType, caller: Mark, marking: bool) -> Mark:
        code = frame.f_code
        where = caller.where
        author = self._user_code.author_of(code.co_filename)
        if author is Author.USER:
            if not marking:
                return self._at_line(frame, where, where.loop)
            return Mark(where, FrameProgress(code, self._loops, self._user_code.source))
        if author is Author.AUTOGRAPH:
            return Mark(where._replace(converted=True))
        if code.co_name == "__call__" and code.co_filename.endswith(LAYER_FILES):
            layer = variables_of(frame).get("self")
            if layer is not None and (where.layer is None or not where.layer.hides_its_parts):
                return Mark(where.in_layer(self._layers.describe(layer)))
        elif code.co_name == "_gradient_function":
            return Mark(self._in_gradient(frame, where))
        return caller

    def _at_line(self, frame: FrameType, outer: Where, loop: Loop | None) -> Mark:
        line = self._user_code.source(frame.f_code.co_filename, frame.f_lineno)
        return Mark(Where(line, line, outer.layer, loop, outer.gradient))

    def _in_gradient(self, frame: FrameType, where: Where) -> Where:
        given = variables_of(frame)
        tensors = [*(given.get("outputs") or ()), *(given.get("inputs") or ())]
        eager = (tensor._id for tensor in tensors if type(tensor).__name__ == "EagerTensor")
        layer = self._layers.of_forward_op(given.get("op_name", ""), eager)
        where = where._replace(gradient=True)
        return where if layer is None else where.in_layer(layer)

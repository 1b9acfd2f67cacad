"""Works out from the call stack which line, layer and loop the running op belongs to.

Frames that have been seen are marked with the answer, so a walk stops at the first frame that it knows.
"""

from __future__ import annotations

import functools
import inspect
import re
from types import FrameType
from typing import NamedTuple, Optional, Tuple

from .frames import variables_of
from .layers import Layer, Layers
from .loops import FrameProgress, Loop, Loops
from .marks import Mark, can_mark, new_marks
from .user_code import Author, UserCode

# Such a frame may be resumed from another place, so its callers are not known from before.
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
LAYER_FILES = ("/layers/layer.py", "/engine/base_layer.py")
GRADIENT_FILE = "/eager/backprop.py"
OPTIMIZER_FILE = re.compile(r"/(optimizers|optimizer_v2)/(\w+/)?\w+\.py$|/training/(optimizer|slot_creator)\.py$")
# These of an optimizer's methods may run the forward pass.
NOT_THE_UPDATE = ("minimize", "compute_gradients", "_compute_gradients")
# The methods that work on one weight, and what the versions of Keras call it.
WEIGHT_ARGUMENTS = {"update_step": ("variable",), "add_slot": ("var",), "apply_grad_to_update_var": ("var",),
                    "add_variable_from_reference": ("reference_variable", "model_variable")}
# TensorFlow's own dispatch is this deep, and ends with the op. Only a frame below it is worth marking.
FRAMES_OF_ONE_OP = 8


class Where(NamedTuple):
    source: str = ""
    user_line: str = ""  # The innermost. `source` differs from it inside a built-in layer.
    layer: Layer | None = None
    loop: Loop | None = None
    gradient: bool = False
    optimizer: bool = False
    makes_weight: bool = False
    converted: bool = False  # AutoGraph has rewritten the innermost code that may be the user's.

    def in_layer(self, layer: Layer) -> Where:
        return Where(layer.source or self.source, self.user_line, layer, self.loop, self.gradient, self.optimizer,
                     self.makes_weight)


class Seen(Mark):
    """For a frame of the user's, which has `progress`, `where` is that of its caller."""
    __slots__ = ("epoch", "where", "progress")

    def __init__(self, epoch: object, where: Where, progress: FrameProgress | None = None) -> None:
        self.epoch = epoch  # After a fork, the frames still have the parent's marks.
        self.where = where
        self.progress = progress


# A frame, its mark, and the frame that it has called.
FrameOnPath = Tuple[FrameType, Optional[Seen], Optional[FrameType]]


@functools.lru_cache(maxsize=None)
def _is_optimizer_file(path: str) -> bool:
    return OPTIMIZER_FILE.search(path) is not None


class Stack:
    def __init__(self, user_code: UserCode, layers: Layers, loops: Loops) -> None:
        self._user_code = user_code
        self._layers = layers
        self._loops = loops
        self._marks = new_marks()
        self._epoch = object()
        self._plain_files: set[str] = set()  # Their frames add nothing to what their callers say.

    def restart_after_fork(self) -> None:
        self._epoch = object()

    def locate(self, frame: FrameType) -> Where:
        """Also reports the loop iterations that have begun since the last call."""
        # Most ops follow another within one call of a library, and have only that library's frames above a known one.
        marks, plain_files = self._marks, self._plain_files
        flag_of, blank = marks.flag_of, marks.blank
        callee = None
        depth = 0
        while flag_of(frame) is blank and frame.f_code.co_filename in plain_files and (caller := frame.f_back):
            callee, frame = frame, caller
            depth += 1
        seen = marks.get(frame)
        if type(seen) is not Seen or seen.progress is not None or seen.epoch is not self._epoch:
            return self._follow(self._walk(frame, callee))
        if depth > FRAMES_OF_ONE_OP and callee is not None and not callee.f_code.co_flags & RESUMABLE:
            marks.set(callee, seen)
        return seen.where

    def _follow(self, path: list[FrameOnPath]) -> Where:
        marking = can_mark()
        caller = None
        while path:
            frame, seen, callee = path.pop()
            if seen is None:
                seen = self._enter(frame, caller or Seen(self._epoch, Where()), marking)
                if marking and (seen.progress is not None or not frame.f_code.co_flags & RESUMABLE):
                    self._marks.set(frame, seen)
            elif caller is not None:
                seen.where = caller.where
            is_new_call = callee is None or not callee.f_code.co_flags & RESUMABLE
            caller = seen
            if seen.progress is not None:
                loop = seen.progress.advance(frame.f_lasti, seen.where.loop, is_new_call)
                caller = self._at_line(frame, seen.where, loop)
            # The next walk can stop there. If it does not, this frame has made another call.
            if marking and is_new_call and callee is not None and not (path and path[-1][0] is callee):
                self._marks.set(callee, caller)
        return caller.where if caller is not None else Where()

    def _walk(self, top: FrameType, callee: FrameType | None) -> list[FrameOnPath]:
        """The frames that matter, innermost first and up to a known one."""
        path: list[FrameOnPath] = []
        mark_of, plain_files = self._marks.get, self._plain_files
        frame: FrameType | None = top
        while frame is not None:
            seen = mark_of(frame)
            if type(seen) is Seen and seen.epoch is self._epoch:
                path.append((frame, seen, callee))
                if not frame.f_code.co_flags & RESUMABLE:
                    break
            elif frame.f_code.co_filename not in plain_files:
                path.append((frame, None, callee))
            callee = frame
            frame = frame.f_back
        return path

    def enter_loop(self, frame: FrameType, where: Where, loop: Loop) -> None:
        """From now on, all that this frame of a library calls is in the loop."""
        if can_mark():
            self._marks.set(frame, Seen(self._epoch, where._replace(loop=loop)))

    def _enter(self, frame: FrameType, caller: Seen, marking: bool) -> Seen:
        code = frame.f_code
        where = caller.where
        author = self._user_code.author_of(code.co_filename)
        if author is Author.USER:
            if not marking:
                return self._at_line(frame, where, where.loop)
            return Seen(self._epoch, where, FrameProgress(code, self._loops, self._user_code.source))
        if author is Author.AUTOGRAPH:
            return Seen(self._epoch, where._replace(converted=True))
        if code.co_filename.endswith(LAYER_FILES):
            where = self._in_layer(frame, where)
        elif code.co_filename.endswith(GRADIENT_FILE):
            where = self._in_gradient(frame, where)
        elif _is_optimizer_file(code.co_filename):
            where = self._in_optimizer(frame, where)
        else:
            self._plain_files.add(code.co_filename)
        return caller if where is caller.where else Seen(self._epoch, where)

    def _at_line(self, frame: FrameType, outer: Where, loop: Loop | None) -> Seen:
        line = self._user_code.source(frame.f_code.co_filename, frame.f_lineno)
        return Seen(self._epoch, Where(line, line, outer.layer, loop, outer.gradient, outer.optimizer))

    def _in_layer(self, frame: FrameType, where: Where) -> Where:
        method = frame.f_code.co_name
        if method == "add_weight":
            where = where._replace(makes_weight=True)
        elif method != "__call__":
            return where
        if where.layer is not None and where.layer.hides_its_parts:
            return where
        layer = variables_of(frame).get("self")
        return where if layer is None else where.in_layer(self._layers.describe(layer))

    def _in_optimizer(self, frame: FrameType, where: Where) -> Where:
        method = frame.f_code.co_name
        if method in NOT_THE_UPDATE:
            return where
        if not where.optimizer:
            where = where._replace(optimizer=True)
        if method not in WEIGHT_ARGUMENTS:
            return where
        given = variables_of(frame)
        layer = next((self._layers.of_weight(given[name]) for name in WEIGHT_ARGUMENTS[method] if name in given), None)
        return where if layer is None else where.in_layer(layer)

    def _in_gradient(self, frame: FrameType, where: Where) -> Where:
        # The tape itself adds up the gradients of a tensor that was used twice.
        if frame.f_code.co_name == "gradient":
            return where._replace(gradient=True)
        if frame.f_code.co_name != "_gradient_function":
            return where
        given = variables_of(frame)
        tensors = [*(given.get("outputs") or ()), *(given.get("inputs") or ())]
        eager = (tensor._id for tensor in tensors if type(tensor).__name__ == "EagerTensor")
        layer = self._layers.of_forward_op(given.get("op_name", ""), eager)
        where = where._replace(gradient=True)
        return where if layer is None else where.in_layer(layer)

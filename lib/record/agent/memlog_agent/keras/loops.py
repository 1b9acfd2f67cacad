"""The loops of Keras's fit, evaluate and predict, from its calls of the callbacks. And how --stop-after ends a fit."""

from __future__ import annotations

from types import FrameType
from typing import Callable

from ..core import Core
from ..frames import variables_of
from ..loops import EPOCHS, TEST, TRAIN, Loop
from ..patching import Arguments

# The first is traced and compiled, and is like no other.
VALIDATION_BATCHES = 3


class KerasLoops:
    """Each hook is given the frame of `fit` or the like. A loop of the user's that calls the callbacks itself is found
    like any other."""

    def __init__(self, core: Core) -> None:
        self.on_new_pass: list[Callable[[FrameType, Loop], object]] = []
        self._user_code = core.user_code
        self._loops = core.loops
        self._stack = core.stack
        self._limit = core.limit
        self._batches_left: int | None = None  # Of validation, once the last step is done.

    def begin_epoch(self, caller: FrameType, given: Arguments) -> None:
        if self._user_code.wrote_file(caller.f_code.co_filename):
            return
        where = self._stack.locate(caller)
        epochs = where.loop
        is_first = epochs is None or epochs.kind != EPOCHS or epochs.source != where.user_line
        if epochs is None or is_first:
            validates = variables_of(caller).get("validation_data") is not None
            epochs = self._loops.find(where.loop, EPOCHS, where.user_line, validates=validates)
            self._stack.enter_loop(caller, where, epochs)
        self._loops.begin_iteration(epochs, is_first)

    def end_epoch(self, caller: FrameType, given: Arguments) -> None:
        if self._limit is not None and self._batches_left is not None:
            self._limit.halt()
        where = self._stack.locate(caller)
        if where.loop is not None and where.loop.kind == TRAIN and where.loop.parent is not None:
            self._stack.enter_loop(caller, where, where.loop.parent)

    def begin_batch(self, kind: int, caller: FrameType, given: Arguments) -> None:
        if self._user_code.wrote_file(caller.f_code.co_filename):
            return
        if self._limit is not None and self._batches_left is not None and kind == TEST:
            self._batches_left -= 1
            if self._batches_left < 0:
                self._limit.halt()
        where = self._stack.locate(caller)
        loop = outer = where.loop
        is_first = loop is None or loop.kind != kind
        if loop is None or is_first:
            if outer is not None and outer.kind == TRAIN and outer.source == where.user_line:
                outer = outer.parent  # Validation follows the batches.
            loop = self._loops.find(outer, kind, where.user_line)
            self._stack.enter_loop(caller, where, loop)
        self._loops.begin_iteration(loop, is_first)
        for listener in self.on_new_pass if is_first else ():
            listener(caller, loop)

    def note_batch(self, caller: FrameType, given: Arguments) -> object:
        """Returns the model, if this is the last step."""
        loop = None if self._limit is None else self._stack.locate(caller).loop
        if self._limit is None or loop is None or loop.kind != TRAIN or not self._limit.is_in_last_step(loop):
            return None
        return variables_of(caller).get("self")

    def end_batch(self, model: object, outcome: object) -> None:
        if model is not None:
            vars(model)["stop_training"] = True  # That leads into validation.
            self._batches_left = VALIDATION_BATCHES

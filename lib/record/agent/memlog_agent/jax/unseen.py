"""Finds the arrays that no hook has seen, among those that JAX lists as live.

It looks at each scan for holders, and once it has found any, at each iteration. If the hooks on calls have failed, it
is all that is left. It then sees no array that has gone by an iteration's end, and no program's temporaries.
"""

from __future__ import annotations

import sys
from collections import Counter
from types import CodeType, FrameType
from typing import Any

from ..budget import Budget
from ..classes import name_of
from ..core import Core
from ..line_leftovers import TOOLS
from ..loops import BATCHES, Loop
from ..patching import Switch
from ..stack import Where
from ..system import System
from .arrays import Arrays, array_type
from .reporter import Reporter

UNSEEN = "(array)"
# A loop that has made no array for so long is not asked again.
MOST_IDLE_ITERATIONS = 256
SHARE_OF_TIME = 0.03


class Unseen:
    def __init__(self, core: Core, arrays: Arrays, reporter: Reporter) -> None:
        self._core = core
        self._arrays = arrays
        self._reporter = reporter
        self._switch = Switch("JAX's live arrays", core.channel)
        self._monitoring: Any = getattr(sys, "monitoring", None)
        self._is_polling = self._has_found = False
        self._budget = Budget(SHARE_OF_TIME)
        self._idle: Counter[tuple[CodeType, int]] = Counter()

    def begin_scan(self) -> type | None:
        self._switch.run(self._look)
        return array_type()

    def identify(self, tensors: list[Any]) -> dict[str, list[int]]:
        watches = (self._arrays.watch_of(each) for each in tensors if name_of(type(each)) in ("ArrayImpl", "ndarray"))
        return {"jax_array": [0 if watch is None else watch.number for watch in watches]}

    def is_view(self, array: object) -> bool:
        return self._arrays.watch_of(array) is not None

    def before_iteration(self, loop: Loop) -> None:
        self._arrays.report_gone()
        if self._is_polling and loop.kind in BATCHES:
            self._switch.run(self._look)
        elif self._has_found and not self._is_polling and self._budget.allows(0):
            self._budget.pay_for(lambda: self._switch.run(self._look))
        self._reporter.loop = loop

    def look_at_exit(self) -> None:
        """To be called once JAX has loaded, so that this comes before its own clean-up."""
        System.at_exit(self._switch.run, lambda: self._is_polling and self._look())

    def begin_polling(self) -> None:
        self._is_polling = self._core.has_run_ops = True
        if self._monitoring is None:
            return
        for tool in [tool for tool in TOOLS if self._monitoring.get_tool(tool) is None][:1]:
            self._monitoring.use_tool_id(tool, "memlog")
            self._monitoring.register_callback(tool, self._monitoring.events.JUMP, self._on_jump)
            self._monitoring.set_events(tool, self._monitoring.events.JUMP)

    def _on_jump(self, code: CodeType, offset: int, target: int) -> object:
        is_idle = self._idle[code, offset] >= MOST_IDLE_ITERATIONS
        if target > offset or is_idle or not self._core.user_code.wrote_file(code.co_filename):
            return self._monitoring.DISABLE
        self._idle[code, offset] += 1
        frame = System.frame(1)
        self._switch.run(lambda: self._look((frame, offset)) and self._idle.pop((code, offset)))
        return None

    def _look(self, jump: tuple[FrameType, int] | None = None) -> bool:
        """Returns whether there was any. With a frame's jump, those belong to the iteration that it ends."""
        self._arrays.report_freed(self._arrays.find_deleted())
        self._arrays.report_gone()
        # Asking would start JAX's devices, which the job may yet want to choose, or which JAX has closed at exit.
        if not getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", None):
            return False
        found = self._arrays.unseen_among(sys.modules["jax"].live_arrays())
        self._has_found = self._has_found or bool(found)
        if found and jump is not None:
            self._reporter.loop = self._core.stack.locate_jump(*jump).loop
        # The oldest is listed last.
        for array, layout in reversed(found):
            line = self._line_of(array)
            call = self._reporter.describe_simple(UNSEEN, layout, is_late=True)
            self._reporter.report(call, [array], Where(line, line, loop=self._reporter.loop))
        return bool(found)

    def _line_of(self, array: Any) -> str:
        user_code = self._core.user_code
        frames = (each for each in getattr(array.traceback, "frames", ()) if user_code.wrote_file(each.file_name))
        return next((user_code.source(each.file_name, each.line_num) for each in frames), "")

"""The phases that a test runner or a notebook makes: each test, and each cell."""

from __future__ import annotations

from types import FrameType

from .frames import variables_of
from .loops import CASE, CELL, SUITE, Loop, Loops
from .user_code import UserCode, cell_of

RUNNER_FILES = ("/_pytest/runner.py", "/unittest/case.py")


class Runners:
    def __init__(self, loops: Loops, user_code: UserCode) -> None:
        self._loops = loops
        self._user_code = user_code

    def begin_cell(self, file: str) -> Loop | None:
        """IPython runs a cell statement by statement, each in a frame of its own."""
        name = cell_of(file)
        if name is None:
            return None
        cell = self._loops.find(None, CELL, name, name=name)
        if cell.iterations == 0:
            self._loops.begin_iteration(cell, first=True)
        return cell

    def begin_test(self, frame: FrameType, outer: Loop | None) -> Loop | None:
        """For a frame of a runner that has not been seen before. pytest may run a test through unittest."""
        test = None if outer is not None and outer.kind == CASE else self._test_in(frame)
        if test is None:
            return outer
        name, source = test
        suite = self._loops.find(outer, SUITE, source.rpartition(":")[0])
        self._loops.begin_iteration(suite, first=suite.iterations == 0)
        case = self._loops.find(suite, CASE, source, name=name)
        self._loops.begin_iteration(case, first=case.iterations == 0)
        return case

    def _test_in(self, frame: FrameType) -> tuple[str, str] | None:
        """Its name and its line, without its parameters."""
        if frame.f_code.co_name == "runtestprotocol":
            item = variables_of(frame)["item"]
            _, line, name = item.location
            file = str(getattr(item, "path", None) or item.fspath)  # Its name before pytest 7.
            return name.partition("[")[0], self._user_code.source(file, (line or 0) + 1)
        if frame.f_code.co_name != "run":
            return None
        test = variables_of(frame).get("self")
        name = getattr(test, "__dict__", {}).get("_testMethodName", "")
        method = next((vars(kind)[name] for kind in type(test).__mro__ if name in vars(kind)), None)
        code = getattr(getattr(method, "__wrapped__", method), "__code__", None)
        if code is None:
            return None
        return f"{type(test).__name__}.{name}", self._user_code.source(code.co_filename, code.co_firstlineno)

"""Reads a running frame's variables without changing what it holds."""

from __future__ import annotations

import dis
import functools
import inspect
import sys
from types import CodeType, FrameType
from typing import Any

SHARE_THE_LOCALS = frozenset(["locals", "vars", "exec", "eval"])


def variables_of(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    if sys.version_info >= (3, 13) or not code.co_flags & inspect.CO_OPTIMIZED:
        return dict(frame.f_locals)
    # Until then, f_locals is one dictionary that the frame keeps, and reading it changes that for all who have it.
    if not SHARE_THE_LOCALS.isdisjoint(code.co_names) and _uses_own_locals(code):
        return {}
    snapshot = frame.f_locals
    variables = dict(snapshot)
    # It would keep tensors alive after their variables let go. But a debugger writes it back into the frame.
    if sys.gettrace() is None:
        snapshot.clear()
    return variables


@functools.lru_cache(maxsize=None)
def _uses_own_locals(code: CodeType) -> bool:
    """Neither `model.eval()` nor `vars(arguments)` does."""
    instructions = list(dis.get_instructions(code))
    for load, following in zip(instructions, instructions[1:]):
        if load.opname == "LOAD_GLOBAL" and load.argval in SHARE_THE_LOCALS:
            if load.argval != "vars" or not following.opname.startswith("LOAD_"):
                return True
    return False

"""Reads a running frame's variables without changing what it holds."""

from __future__ import annotations

import inspect
from types import FrameType
from typing import Any

# Before Python 3.13, these share one dictionary with f_locals, and reading it would change theirs.
USES_OWN_LOCALS = frozenset(["locals", "vars", "exec", "eval"])


def variables_of(frame: FrameType) -> dict[str, Any]:
    code = frame.f_code
    if not code.co_flags & inspect.CO_OPTIMIZED:
        return dict(frame.f_locals)
    if not USES_OWN_LOCALS.isdisjoint(code.co_names):
        return {}
    snapshot = frame.f_locals
    variables = dict(snapshot)
    if type(snapshot) is dict:
        snapshot.clear()  # The frame keeps it, and it would keep tensors alive after their variables let go.
    return variables

"""The user's own name for each array, in full, as in `state.params['Dense_0']['kernel']`. Like a scan for holders, the
walk runs none of the job's code."""

from __future__ import annotations

import types
from collections import deque
from itertools import islice
from typing import Any, Iterator, NamedTuple

from ..classes import module_of, name_of, names_in_class
from ..holders import ATOMS, named_attributes, users_variables
from ..system import CollectorPaused
from ..user_code import UserCode

MOST_OBJECTS = 50_000
# A longer list is data.
MOST_MEMBERS = 2000
DEEPEST = 12
NO_STATE = (type, types.ModuleType, types.FunctionType, types.MethodType)
# Flax's boxes keep their arrays under these names.
BOXES = ("value", "raw_value")


class Named(NamedTuple):
    path: str
    in_optimizer: bool
    array: Any  # A job may keep its weights in NumPy's until the first step.


def first_word(path: str) -> str:
    return path.partition("[")[0].partition(".")[0]


def _members(value: Any) -> Iterator[tuple[str, object]]:
    kind = type(value)
    if issubclass(kind, dict):
        for key, member in list(islice(dict.items(value), MOST_MEMBERS)):
            yield f"[{key!r}]" if type(key) in (str, int) else "[]", member
    elif issubclass(kind, (list, tuple)):
        base: Any = list if issubclass(kind, list) else tuple
        fields = names_in_class(kind).get("_fields", ())
        for index, member in enumerate(list(islice(base.__iter__(value), MOST_MEMBERS))):
            yield f".{fields[index]}" if index < len(fields) else f"[{index}]", member
    elif not issubclass(kind, NO_STATE):
        for name, member in named_attributes(value):
            yield "" if name.startswith("_") or name in BOXES else f".{name}", member


def name_arrays(user_code: UserCode) -> dict[int, Named]:
    """By their ids. Each has its shortest path."""
    found: dict[int, Named] = {}
    seen: dict[int, object] = {}  # The objects are kept until the end, so that no id is used twice.
    with CollectorPaused():
        waiting = deque((path.text, False, 0, value) for path, value in users_variables(user_code))
        while waiting and len(seen) < MOST_OBJECTS:
            path, in_optimizer, depth, value = waiting.popleft()
            if type(value) in ATOMS or id(value) in seen:
                continue
            seen[id(value)] = value
            if name_of(type(value)) in ("ArrayImpl", "ndarray"):
                found[id(value)] = Named(path, in_optimizer, value)
            elif depth < DEEPEST and len(waiting) < MOST_OBJECTS:
                in_optimizer = in_optimizer or module_of(type(value)).startswith("optax.")
                waiting += ((path + step, in_optimizer, depth + 1, member) for step, member in _members(value))
    return found

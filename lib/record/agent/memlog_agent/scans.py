"""Decides when to look for the holders of tensors, where to start, and what to report of them."""

from __future__ import annotations

import sys
from itertools import count
from typing import Any, Iterator, Protocol

from .channel import Channel, message
from .frames import callers_of, frames_in, variables_of
from .holders import HolderWalk, Holding, Naming, Path
from .loops import USER_LOOP, Loop
from .system import System
from .user_code import Author, UserCode

# Scans come at this iteration and at each doubling, so a run that is long enough for a verdict has two.
FIRST_SCAN = 4
# A loop inside one that has run this often is seen well enough from the outer one's scans.
SETTLED_OUTER_LOOP = 8
MOST_HOLDERS = 40
MOST_ADDRESSES = 64


class Tensors(Protocol):
    """An adapter's knowledge of its framework's tensors."""

    def tensor_type(self) -> type:
        ...

    def address_of(self, tensor: object) -> int:
        """As in the allocator's log. 0 if it has none, or cannot say without waiting."""


def is_scan_due(loop: Loop) -> bool:
    if loop.iterations < FIRST_SCAN or loop.iterations & (loop.iterations - 1):
        return False
    return loop.kind != USER_LOOP or loop.parent is None or loop.parent.iterations < SETTLED_OUTER_LOOP


class Scans:
    def __init__(self, channel: Channel, user_code: UserCode, tensors: Tensors) -> None:
        self._channel = channel
        self._user_code = user_code
        self._tensors = tensors
        self._numbers = count(1)

    def scan(self) -> None:
        walk = HolderWalk(self._user_code, self._tensors.tensor_type(), sys.modules["numpy"].ndarray)
        # A collection that the scan set off would free the job's tensors earlier than usual.
        was_collecting = System.is_collecting()
        try:
            System.stop_collecting()
            self._report(walk.run(self._roots()))
        finally:
            del walk
            if was_collecting:
                System.resume_collecting()

    def _roots(self) -> Iterator[tuple[Path, object]]:
        """The outermost name comes first: `trainer.cache` says more than `self.cache`."""
        frames = list(callers_of(System.frame().f_back))[::-1]
        # After an uncaught error, its traceback still has the variables of the functions that it ended.
        frames += frames_in(getattr(sys, "last_traceback", None))
        yield from _named(vars(sys.modules["__main__"]))
        for frame in frames:
            if self._user_code.author_of(frame.f_code.co_filename) is Author.USER:
                yield from _named(variables_of(frame))
        for name, module in list(sys.modules.items()):
            # A module of any other class may load itself when it is touched.
            if type(module).__name__ == "module" and self._user_code.wrote_module(module):
                yield from _named(vars(module), f"{name}.")
        # A callback that is made in the call of `fit` has no name of the user's.
        for frame in frames:
            if frame.f_code.co_name in ("fit", "evaluate", "predict"):
                yield Path("callbacks", Naming.IN_LIBRARY), variables_of(frame).get("callbacks")

    def _report(self, holdings: dict[str, Holding]) -> None:
        number = next(self._numbers)
        paths = sorted(holdings, key=lambda path: -holdings[path].tensor_count)[:MOST_HOLDERS]
        paths += sorted(holdings, key=lambda path: -holdings[path].array_bytes)[:MOST_HOLDERS]
        for path in dict.fromkeys(paths):
            holding = holdings[path]
            sample = holding.tensors[::len(holding.tensors) // MOST_ADDRESSES + 1]
            self._channel.send(message("holder", scan=number, path=path, tensors=holding.tensor_count,
                                       address=list(map(self._tensors.address_of, sample)),
                                       array_bytes=holding.array_bytes))


def _named(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[Path, object]]:
    for name, value in list(variables.items()):
        if isinstance(name, str) and not name.startswith("__"):
            yield Path(prefix + name), value

"""Decides when to look for the holders of tensors, where to start, and what to report of them."""

from __future__ import annotations

import ctypes
import gc
import itertools
import sys
import traceback
from typing import Any, Iterator

from .channel import Channel, message
from .frames import variables_of
from .holders import HolderWalk, Holding, Naming, Path
from .loops import USER_LOOP, Loop
from .user_code import Author, UserCode

# Scans come at this iteration and at each doubling, so a run that is long enough for a verdict has two.
FIRST_SCAN = 4
# A loop inside one that has run this often is seen well enough from the outer one's scans.
SETTLED_OUTER_LOOP = 8
MOST_HOLDERS = 40
MOST_ADDRESSES = 64

# A prototype of our own, since ctypes shares the settings of pythonapi's functions with the job.
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi))


def is_scan_due(loop: Loop) -> bool:
    count = loop.iterations
    if count < FIRST_SCAN or count & (count - 1):
        return False
    return loop.kind != USER_LOOP or loop.parent is None or loop.parent.iterations < SETTLED_OUTER_LOOP


class Scans:
    def __init__(self, channel: Channel, user_code: UserCode) -> None:
        self._channel = channel
        self._user_code = user_code
        self._numbers = itertools.count(1)

    def scan(self) -> None:
        tensor_type = sys.modules["tensorflow.python.framework.ops"].EagerTensor
        walk = HolderWalk(self._user_code, tensor_type, sys.modules["numpy"].ndarray)
        # A collection that the scan set off would free the job's tensors earlier than usual.
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            self._report(walk.run(self._roots()))
        finally:
            del walk
            if was_collecting:
                gc.enable()

    def _roots(self) -> Iterator[tuple[Path, object]]:
        """The outermost name comes first: `trainer.cache` says more than `self.cache`."""
        frames = [frame for frame, _ in traceback.walk_stack(sys._getframe().f_back)][::-1]
        # After an uncaught error, its traceback still has the variables of the functions that it ended.
        frames += [frame for frame, _ in traceback.walk_tb(getattr(sys, "last_traceback", None))]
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
                                       address=[_address_of(tensor) for tensor in sample],
                                       array_bytes=holding.array_bytes))


def _named(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[Path, object]]:
    for name, value in list(variables.items()):
        if isinstance(name, str) and not name.startswith("__"):
            yield Path(prefix + name), value


def _address_of(tensor: object) -> int:
    """The address in the allocator's log. It is the first word of the tensor's DLPack form, which copies nothing."""
    try:
        capsule = sys.modules["tensorflow.python.pywrap_tfe"].TFE_ToDlpackCapsule(tensor)
    except Exception:
        return 0  # Strings, resources and variants have no such form.
    return ctypes.c_void_p.from_address(_capsule_pointer(capsule, b"dltensor")).value or 0

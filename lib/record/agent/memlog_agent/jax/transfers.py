"""Sees each array that is put on a device. One transfer passes through several hooks, of which the outermost counts."""

from __future__ import annotations

from itertools import islice
from types import FrameType
from typing import Any, Callable, NamedTuple, Sequence

from ..frames import callers_of, variables_of
from ..patching import Arguments
from ..system import System
from .arrays import Arrays, plain
from .reporter import Reporter

# As in jax.cpp.
TRANSFER = "device_put"
# The functions of JAX's that transfer the arguments of a call: in Python, and for its C++.
FOR_FIRST_CALL, FOR_REPEATS = "__call__", ("cc_shard_arg", "<lambda>")
FRAMES_UNDER_DEVICE_PUT = 6


class Begun(NamedTuple):
    caller: FrameType
    sources: Sequence[Any]  # One for each array.


def _must_copy(caller: FrameType, index: int) -> bool:
    """As jax.device_put does if it is given may_alias=False."""
    for frame in islice(callers_of(caller), FRAMES_UNDER_DEVICE_PUT):
        if frame.f_code.co_name == "device_put":
            ways = variables_of(frame).get("copy_semantics", ())
            return index < len(ways) and "COPY" in ways[index].name
    return False


class Transfers:
    def __init__(self, arrays: Arrays, reporter: Reporter) -> None:
        self.threads: set[int] = set()  # That are in one. The programs that it runs are part of it.
        self.on_arguments: Callable[[list[Any]], object] = lambda arrays: None
        self._arrays = arrays
        self._reporter = reporter

    def begin_list(self, caller: FrameType, given: Arguments) -> Begun | None:
        """The sources are the last argument."""
        return self.begin(caller, given[-1])

    def begin_one(self, caller: FrameType, given: Arguments) -> Begun | None:
        """The third argument has a source for each device."""
        return self.begin(caller, (given[2][0] if len(given[2]) == 1 else None,))

    def begin_assembly(self, caller: FrameType, given: Arguments) -> Begun | None:
        """The buffers of the shards become those of the whole."""
        for shard in given[2] if len(given) > 2 and type(given[2]) in (list, tuple) else ():
            self._arrays.let_go(shard)
            self._arrays.add_sharer(plain(shard), None)
        return self.begin(caller, (None,))

    def begin(self, caller: FrameType, sources: Sequence[Any]) -> Begun | None:
        if System.thread() in self.threads:
            return None
        self.threads.add(System.thread())
        return Begun(caller, sources)

    def end(self, begun: Begun | None, outcome: Any) -> None:
        if begun is None:
            return
        self.threads.discard(System.thread())
        if isinstance(outcome, BaseException):
            return
        arrays = list(map(plain, outcome if type(outcome) is list else [outcome]))
        code = begun.caller.f_code
        if "/jax/_src/" not in code.co_filename or code.co_name not in (FOR_FIRST_CALL, *FOR_REPEATS):
            return self._report(begun, arrays)
        # The call's signature has them.
        for array in arrays:
            self._arrays.add_sharer(array, None)
        if code.co_name == FOR_FIRST_CALL:
            self.on_arguments(arrays)

    def _report(self, begun: Begun, arrays: list[Any]) -> None:
        copies = []
        donated: list[int] = []
        for index, (source, array) in enumerate(zip(map(plain, begun.sources), arrays)):
            if array is None or self._arrays.watch_of(array) is not None:
                continue
            other = self._arrays.watch_of(source)
            if other is not None and self._arrays.lie_alike(source, array) and not _must_copy(begun.caller, index):
                self._arrays.add_sharer(array, other)
            else:
                copies.append(array)
            donated += self._arrays.take_deleted([other])
        if copies:
            call = self._reporter.describe_simple(TRANSFER, *map(self._arrays.layout_of, copies))
            self._reporter.report(call, copies, begun.caller)
        self._arrays.report_freed(donated)

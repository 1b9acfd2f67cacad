"""Tells the recorder of each call. What all calls of one kind have in common is spelled out once, as a Signature."""

from __future__ import annotations

from itertools import count
from math import prod
from types import FrameType
from typing import TYPE_CHECKING, Any, Iterable, NamedTuple, Sequence

from ..channel import message
from ..core import Core
from ..holders import LargeResults
from ..keras.layers import Layers
from ..loops import Loop
from ..stack import Layer, Where
from ..system import System
from .arrays import Arrays, Layout

if TYPE_CHECKING:
    from .variables import Variable

MOST_REMEMBERED_TRANSFERS = 4096


class Part(NamedTuple):
    """An array that each call makes."""
    name: str
    layout: Layout
    variable: Variable | None = None


class Signature(NamedTuple):
    op: str
    results: Sequence[Part] = ()
    arguments: Sequence[Part] = ()  # That are put on a device for the call alone.
    module: str = ""  # Of a function, which an op is not.
    has_gradient: bool = False
    temporaries: int = 0
    devices: Sequence[int] = ()
    is_from_cache: bool = False
    is_late: bool = False  # The call is long over.
    batch: int = 0
    donations: Sequence[tuple[str, str]] = ()  # That are not made.


class Described:
    """A signature that the recorder knows by its number."""

    def __init__(self, signature: Signature, number: int) -> None:
        self.signature = signature
        self.number = number
        self.variables = [part.variable for part in signature.results]
        self.sites: dict[Where, int] = {}
        self.epoch: object = None  # In which it was told. A fork begins another.


def batch_among(data: Iterable[Layout]) -> int:
    """The first dimension of the largest, or 0. pmap gives each device one item of that, which is a batch itself."""
    layout = max((each for each in data if len(each.shape) > 1), key=lambda each: each.size, default=None)
    if layout is None:
        return 0
    is_split = len(layout.devices) == layout.shape[0] > 1 and prod(layout.shard) == prod(layout.shape[1:])
    return prod(layout.shape[:2]) if is_split and len(layout.shape) > 2 else layout.shape[0]


def _describe_part(field: str, part: Part) -> str:
    layout = part.layout
    return message(field, name=part.name, dtype=layout.dtype, dimension=list(layout.shard), bytes=layout.size,
                   device=list(layout.devices), variable=part.variable.name if part.variable else "")


class Reporter:
    def __init__(self, core: Core, arrays: Arrays, layers: Layers) -> None:
        self.loop: Loop | None = None  # That the job was last seen in.
        self._core = core
        self._channel = core.channel
        self._arrays = arrays
        self._layers = layers
        self._numbers = count(1)
        self._large_results = LargeResults()
        self._simple: dict[tuple[str, tuple[Layout, ...], bool], Described] = {}
        self._epoch = object()
        self._told: set[str | Layer] = set()

    def restart_after_fork(self) -> None:
        self._epoch = object()
        self._told.clear()

    def send(self, kind: str, **fields: int | str) -> None:
        self._channel.send(message(kind, **fields))

    def describe(self, signature: Signature) -> Described:
        return Described(signature, next(self._numbers))

    def _tell(self, described: Described) -> None:
        signature, described.epoch = described.signature, self._epoch
        described.sites.clear()
        self._arrays.tell_devices_again()
        parts = [_describe_part("argument", part) for part in signature.arguments]
        parts += [_describe_part("result", part) for part in signature.results]
        facts = self._new_code() if signature.module and signature.temporaries else []
        facts.append(message("signature", parts, id=described.number, op=signature.op, module=signature.module,
                             temporary_bytes=signature.temporaries, device=list(signature.devices),
                             is_from_cache=signature.is_from_cache, is_late=signature.is_late))
        self._channel.send(message("jax", facts))

    def describe_simple(self, op: str, *results: Layout, is_late: bool = False) -> Described:
        described = self._simple.get((op, results, is_late))
        if described is None:
            if len(self._simple) >= MOST_REMEMBERED_TRANSFERS:
                self._simple.clear()
            parts, batch = [Part(op, each) for each in results], 0 if is_late else batch_among(results)
            described = self.describe(Signature(op, parts, is_late=is_late, batch=batch))
            self._simple[op, results, is_late] = described
        return described

    def _new_code(self) -> list[str]:
        """XLA's plan has whole stacks and scopes. The recorder has to know which files and layers are the user's."""
        user_code = self._core.user_code
        files = user_code.files().difference(self._told)
        # A name may have passed from one layer to another.
        layers = [each for each in {layer.name: layer for layer in self._layers.living()}.values()
                  if each not in self._told]
        self._told.update(files, layers)
        return [*(message("file", path=file, name=user_code.name_of_file(file)) for file in sorted(files)),
                *(message("layer", **layer._asdict()) for layer in layers)]

    def locate(self, frame: FrameType) -> Where:
        core = self._core
        if self._large_results.is_scan_due:
            self._large_results.is_scan_due = False
            core.scan()
        where = core.stack.locate(frame)
        self.loop = where.loop
        if System.monotonic() >= core.host.due:
            core.host.sample()
        return where

    def report(self, call: Described, results: Sequence[Any], place: Where | FrameType,
               donated: Sequence[int] = ()) -> None:
        """A frame is located only once the results are known, since that may lead to a scan."""
        self._arrays.report_gone()
        watches, first, left_out = self._arrays.add(results, call.variables)
        where = place if isinstance(place, Where) else self.locate(place)
        if call.epoch is not self._epoch:
            self._tell(call)
        site = call.sites.get(where) or self._add_site(call, where)
        if where.loop is None:
            for watch in watches:
                watch.source = where.source
        self._channel.send(
            f"jax {{ call {{ signature: {call.number} site: {site} thread: {System.native_thread()} "
            f"time_micros: {System.time_ns() // 1000} first_array: {first} left_out: {left_out} "
            f"donated: {list(donated)} }} }}")

    def _add_site(self, call: Described, where: Where) -> int:
        signature = call.signature
        self._core.has_run_ops = True
        if where.loop is not None and signature.batch and not (where.gradient or where.optimizer or where.makes_weight):
            self.send("batch", size=signature.batch)
        if not (where.gradient or where.optimizer or signature.is_late):
            self._large_results.note(sum(part.layout.size for part in signature.results if part.variable is None))
        donations = [message("donation", result=result, argument=name) for result, name in signature.donations]
        program = message("program", donations, module=signature.module, has_gradient=signature.has_gradient,
                          has_update=any(call.variables))
        site = call.sites[where] = self._core.sites.number_of(signature.op, where, program)
        return site

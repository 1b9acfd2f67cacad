"""The job's live arrays. Each has a number, by which the recorder knows its buffers."""

from __future__ import annotations

import sys
from collections import deque
from itertools import count, islice
from math import prod
from typing import TYPE_CHECKING, Any, Callable, Iterable, NamedTuple, Sequence
from weakref import ref

from ..channel import Channel, message
from ..classes import name_of

if TYPE_CHECKING:
    from .variables import Variable

# A call's results are numbered in a row, from a multiple of this.
MOST_RESULTS = 1 << 20
NEWEST_TRIED_FIRST = 64

Shape = Sequence[int]


class Layout(NamedTuple):
    """How an array lies on this process's devices."""
    dtype: str = ""
    shape: Shape = ()
    shard: Shape = ()
    size: int = 0  # In bytes, on each device.
    devices: tuple[int, ...] = ()


class Watch(ref):  # type: ignore[type-arg]
    __slots__ = ("key", "number", "source", "variable")
    key: int
    number: int
    source: str
    variable: Variable | None


def plain(value: Any) -> Any:
    """The array itself, or that of a random key. None for anything else, such as a token or a tracer."""
    name = name_of(type(value))
    if name == "PRNGKeyArray":
        return plain(vars(value).get("_base_array"))
    return value if name == "ArrayImpl" else None


def array_type() -> type | None:
    kind: type | None = getattr(sys.modules.get("jax._src.array"), "ArrayImpl", None)
    return kind


class Arrays:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._firsts = count(MOST_RESULTS, MOST_RESULTS)
        self._devices: dict[object, int] = {}
        self._device_numbers = count(1)
        self._live: dict[int, Watch] = {}  # By the array's id, oldest first.
        self._sharers: dict[int, int] = {}  # By number: how many more arrays have the same buffers.
        self._shards: set[tuple[str, Shape]] = set()
        # A weak reference's callback must run no Python, where an exception for the job would be lost.
        self._gone: deque[Watch] = deque()
        self._note_gone: Callable[[Any], None] = self._gone.append

    def restart_after_fork(self) -> None:
        self._live.clear()
        self._gone.clear()
        self._devices.clear()

    def add_devices(self, noted: object, backend: Any) -> None:
        """Before their first allocation, which the recorder has to hold back."""
        if not isinstance(backend, BaseException):
            for device in backend.local_devices():
                self._number_of(device)

    def numbers_of(self, devices: Iterable[Any]) -> tuple[int, ...]:
        return tuple(sorted(map(self._number_of, devices)))

    def _number_of(self, device: Any) -> int:
        if device not in self._devices:
            number = self._devices[device] = next(self._device_numbers)
            pool = f"GPU_{device.local_hardware_id}_bfc" if device.platform == "gpu" else ""
            self._channel.send(message("jax", [
                message("device", id=number, name=f"{device.platform}:{device.id}", pool=pool)]))
        return self._devices[device]

    def layout_of(self, array: Any) -> Layout:
        if array is None:
            return Layout()
        sharding, shape, dtype = array.sharding, array.shape, array.dtype
        shard = tuple(sharding.shard_shape(shape))
        devices = sharding.addressable_devices
        if len(devices) > 1:
            self._shards.add((dtype.name, shard))
        is_offloaded = "host" in str(getattr(sharding, "memory_kind", "")) and next(iter(devices)).platform != "cpu"
        return Layout(dtype.name, shape, shard, prod(shard) * dtype.itemsize,
                      () if is_offloaded else self.numbers_of(devices))

    def watch_of(self, array: object) -> Watch | None:
        watch = self._live.get(id(array))
        return watch if watch is not None and watch() is array else None

    def add(self, arrays: Iterable[Any], variables: Iterable[Variable | None]) -> tuple[list[Watch], int, list[int]]:
        """Returns their watches, the first one's number, and the numbers that are left out: of what is no new array.
        This runs for every result of every call."""
        live, note_gone = self._live, self._note_gone
        number = first = next(self._firsts)
        watches, left_out = [], []
        for array, variable in zip(arrays, variables):
            key = id(array)
            if array is None or (key in live and live[key]() is array):
                left_out.append(number)
            else:
                watch = live[key] = Watch(array, note_gone)
                watch.key, watch.number, watch.source, watch.variable = key, number, "", variable
                watches.append(watch)
            number += 1
        return watches, first, left_out

    def add_sharer(self, array: object, other: Watch) -> None:
        watch = self._live[id(array)] = Watch(array, self._note_gone)
        watch.key, watch.number, watch.source, watch.variable = id(array), other.number, other.source, other.variable
        self._sharers[other.number] = self._sharers.get(other.number, 0) + 1

    def let_go(self, array: object) -> None:
        if (watch := self.watch_of(array)) is not None:
            del self._live[watch.key]
            self._gone.append(watch)

    def report_gone(self) -> None:
        gone = self._gone
        numbers: list[int] = []
        while gone:
            try:
                watch = gone.popleft()
            except IndexError:
                break  # Another thread has taken it.
            numbers += self._forget(watch)
        if numbers:
            self._channel.send(f"jax {{ gone: {numbers} }}")

    def _forget(self, watch: Watch) -> tuple[int, ...]:
        """Returns its number, if its buffers go with it."""
        if self._live.get(watch.key) is watch:
            self._live.pop(watch.key, None)
        number, watch.number = watch.number, 0
        if number in self._sharers:
            if self._sharers[number] == 1:
                del self._sharers[number]
            else:
                self._sharers[number] -= 1
            return ()
        return (number,) if number else ()

    def take_deleted(self, watches: Iterable[Watch | None]) -> list[int]:
        """The numbers of those that were donated."""
        numbers: list[int] = []
        for watch in watches:
            if watch is not None and (array := watch()) is not None and array.is_deleted():
                numbers += self._forget(watch)
        return numbers

    def find_deleted(self, expected: int | None = None) -> list[int]:
        """A repeated call does not show its arguments. They are among the newest arrays, as a rule."""
        numbers: list[int] = []
        tried = len(self._live) if expected is None else expected + NEWEST_TRIED_FIRST
        while True:
            newest = list(islice(reversed(self._live.values()), tried))
            numbers += self.take_deleted(newest)
            if expected is None or len(numbers) >= expected or len(newest) < tried:
                return numbers
            tried *= 4

    def unseen_among(self, arrays: Iterable[Any]) -> list[tuple[Any, Layout]]:
        found = [(array, self.layout_of(array)) for array in arrays
                 if self.watch_of(array) is None and not array.is_deleted()]
        # JAX also lists each shard that the job has looked at, as an array of its own.
        return [(array, layout) for array, layout in found
                if len(layout.devices) > 1 or (layout.dtype, layout.shard) not in self._shards]

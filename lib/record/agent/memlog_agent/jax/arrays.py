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
from ..patching import is_meant_for_job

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
        self._untold: list[object] = []
        self._device_numbers = count(1)
        self._live: dict[int, Watch] = {}  # By the array's id, oldest first.
        self._sharers: dict[int, int] = {}  # By number: how many more arrays have the same buffers.
        # A weak reference's callback must run no Python, where an exception for the job would be lost.
        self._gone: deque[Watch] = deque()
        self._note_gone: Callable[[Any], None] = self._gone.append

    def restart_after_fork(self) -> None:
        self._live.clear()
        self._gone.clear()
        self._untold = list(self._devices)

    def tell_devices_again(self) -> None:
        """After a fork, but only if the child goes on to use JAX."""
        while self._untold:
            self._tell_device(self._untold.pop())

    def add_devices(self, noted: object, backend: Any) -> None:
        """Before their first allocation, which the recorder has to hold back."""
        if not isinstance(backend, BaseException):
            for device in backend.local_devices():
                self._number_of(device)

    def numbers_of(self, devices: Iterable[Any]) -> tuple[int, ...]:
        return tuple(sorted(map(self._number_of, devices)))

    def _number_of(self, device: Any) -> int:
        if device not in self._devices:
            self._devices[device] = next(self._device_numbers)
            self._tell_device(device)
        return self._devices[device]

    def _tell_device(self, device: Any) -> None:
        pool = f"GPU_{device.local_hardware_id}_bfc" if device.platform == "gpu" else ""
        described = message("device", id=self._devices[device], name=f"{device.platform}:{device.id}", pool=pool)
        self._channel.send(message("jax", [described]))

    def layout_of(self, array: Any) -> Layout:
        if array is None:
            return Layout()
        sharding, shape, dtype = array.sharding, array.shape, array.dtype
        shard = tuple(sharding.shard_shape(shape))
        is_offloaded = "host" in str(getattr(sharding, "memory_kind", "")) and not self._is_on_cpu(array)
        return Layout(dtype.name, shape, shard, prod(shard) * dtype.itemsize,
                      () if is_offloaded else self.numbers_of(sharding.addressable_devices))

    def lie_alike(self, source: Any, array: Any) -> bool:
        """JAX then transfers nothing."""
        return source is array or (source is not None and self.layout_of(source) == self.layout_of(array))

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

    def add_sharer(self, array: object, other: Watch | None) -> None:
        """With None, its buffers are counted in some other way."""
        if array is None or self.watch_of(array) is not None:
            return
        watch = self._live[id(array)] = Watch(array, self._note_gone)
        watch.key, watch.number, watch.source, watch.variable = id(array), 0, "", None
        if other is not None and other.number:
            watch.number, watch.source, watch.variable = other.number, other.source, other.variable
            self._sharers[other.number] = self._sharers.get(other.number, 0) + 1

    def add_view(self, array: Any, outcome: Any) -> None:
        """On a CPU, NumPy is given the buffer itself, and may keep it for longer than the array."""
        view = outcome[0] if type(outcome) is tuple else outcome
        if name_of(type(view)) == "ndarray" and not view.flags.owndata and self._is_on_cpu(array):
            self.add_sharer(view, self.watch_of(array))

    def _is_on_cpu(self, array: Any) -> bool:
        return all(device.platform == "cpu" for device in array.sharding.device_set)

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
            numbers.append(self._forget(watch))
        self.report_freed(numbers)

    def report_freed(self, numbers: list[int]) -> None:
        if any(numbers):
            self._channel.send(f"jax {{ gone: {numbers} }}")

    def _forget(self, watch: Watch) -> int:
        """Returns its number if its buffers go with it, and else 0."""
        if self._live.get(watch.key) is watch:
            self._live.pop(watch.key, None)
        number, watch.number = watch.number, 0
        sharers = self._sharers.pop(number, 0)
        if sharers > 1:
            self._sharers[number] = sharers - 1
        return 0 if sharers else number

    def take_deleted(self, watches: Iterable[Watch | None]) -> list[int]:
        """For each that was donated, what `_forget` returns."""
        kind = array_type()
        return [self._forget(watch) for watch in watches
                if watch is not None and type(array := watch()) is kind and array is not None and array.is_deleted()]

    def find_deleted(self, expected: int | None = None) -> list[int]:
        """A repeated call does not show its arguments. They are among the newest arrays, as a rule."""
        numbers: list[int] = []
        tried = len(self._live) if expected is None else expected + NEWEST_TRIED_FIRST
        while True:
            try:
                newest = list(islice(reversed(self._live.values()), tried))
            except RuntimeError as error:
                if is_meant_for_job(error):
                    raise
                continue  # Another thread has made an array just then.
            numbers += self.take_deleted(newest)
            if expected is None or len(numbers) >= expected or len(newest) < tried:
                return numbers
            tried *= 4

    def unseen_among(self, arrays: list[Any]) -> list[tuple[Any, Layout]]:
        """JAX also lists each view and each shard that it has made of an array. Those have their array's traceback."""
        unseen = [(array, self.layout_of(array), array.traceback) for array in arrays
                  if self.watch_of(array) is None and not array.is_deleted()]
        seen = [array.traceback for array in arrays if self.watch_of(array) is not None] if unseen else []
        of_seen = {id(each) for each in seen if each is not None}
        of_sharded = {id(made_at) for _, layout, made_at in unseen if len(layout.devices) > 1}
        return [(array, layout) for array, layout, made_at in unseen
                if id(made_at) not in of_seen and (len(layout.devices) > 1 or id(made_at) not in of_sharded)]

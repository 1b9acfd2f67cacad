"""Measures what the job's calls leave behind in malloc, where no walk of Python's objects can see it.

It is on only while RAM grows.
"""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from .budget import Budget
from .heap import Weight
from .malloc import Malloc
from .weak_notes import WeakNotes

# For each of graphs, calls and lines, so that none uses up the others' time.
SHARE_OF_TIME = 0.003
LEAST_SECONDS = 0.03
# A result's handle, or a tape's note of an op, takes less. It is freed after the call.
LEAST_LEFTOVER = 4 << 10
# The middle one counts, since other threads allocate too, and a pool may grow.
SAMPLES_OF_A_CALL = 9
SAMPLES_THAT_CLEAR_A_CALL = 3


class Leftover(NamedTuple):
    source: str
    op: str  # Empty for a line of Python.
    size: int
    is_kernel: bool = False
    is_by_keras: bool = False


def median(samples: list[int]) -> int:
    return sorted(samples)[(len(samples) - 1) // 2] if samples else 0


class Meter:
    def __init__(self, malloc: Malloc) -> None:
        self._malloc = malloc
        self._budget = Budget(SHARE_OF_TIME, LEAST_SECONDS)

    def read(self) -> int | None:
        """The bytes in use, unless that would take too long."""
        return self._budget.pay_for(self._malloc.read).used if self._budget.allows(0) else None

    def gain_since(self, before: int | None) -> int | None:
        return None if before is None else self._budget.pay_for(self._malloc.read).used - before


class Weights:
    """Memory that is known to go with an object, as TensorFlow's part of a graph does."""

    def __init__(self, malloc: Malloc) -> None:
        self.meter = Meter(malloc)
        self._known: WeakNotes[Weight] = WeakNotes()

    def add(self, owner: object, size: int, source: str, function: str = "") -> None:
        weight = self._known.get(owner) or Weight(id(owner), 0, source, function)
        self._known.set(owner, weight._replace(size=weight.size + max(size, 0)))

    def of_living(self) -> list[Weight]:
        return self._known.all()


class Call:
    def __init__(self) -> None:
        self.count = 0
        self.due: float = 0
        self.samples: list[int] = []
        self.leftover = Leftover("", "", 0)

    def add(self, leftover: Leftover) -> None:
        self.leftover = leftover
        self.samples.append(leftover.size)
        taken = len(self.samples)
        is_clear = taken >= SAMPLES_THAT_CLEAR_A_CALL and median(self.samples) < LEAST_LEFTOVER
        # Ever further apart, so that they are not all from one moment.
        self.due = float("inf") if is_clear or taken >= SAMPLES_OF_A_CALL else taken ** 2 // 2


class Calls:
    """Each place at which an op runs is counted, and a few of its calls are measured."""

    def __init__(self, malloc: Malloc) -> None:
        self.meter = Meter(malloc)
        self._calls: dict[bytes, Call] = defaultdict(Call)

    def begin(self, site: bytes) -> int | None:
        call = self._calls[site]
        call.count += 1
        return self.meter.read() if call.count >= call.due else None

    def end(self, site: bytes, leftover: Leftover) -> None:
        self._calls[site].add(leftover)

    def take(self) -> list[Leftover]:
        calls, self._calls = self._calls, defaultdict(Call)
        sizes: dict[Leftover, int] = defaultdict(int)
        for call in list(calls.values()):
            if len(call.samples) > 1 and median(call.samples) >= LEAST_LEFTOVER:
                sizes[call.leftover._replace(size=0)] += median(call.samples) * call.count
        return [leftover._replace(size=size) for leftover, size in sizes.items()]

"""Decides when the process's RAM has grown enough to ask why, and reports what has changed since the last time.

Nothing here collects garbage, clears a cache or trims malloc, since each of those changes a job.
"""

from __future__ import annotations

import sys
from collections import defaultdict
from typing import Iterable

from .budget import JOB_BEGAN, Budget
from .channel import Channel, message
from .container_lines import lines_that_fill_and_trim
from .heap import Gain, Heap, Weight, can_walk, shared_mappings
from .host import HostMemory
from .leftovers import Calls, Leftover, Weights
from .line_leftovers import Lines
from .loops import Loop
from .patching import Switch
from .system import CollectorPaused, System
from .user_code import UserCode

SHARE_OF_TIME = 0.02
# For the first two walks, even if that is more than their share. A short job would have no answer without them.
SECONDS_FOR_FIRST_WALKS = 0.5
SECONDS_FOR_EACH_OBJECT = 1e-7

# A healthy loop creeps by less, or rises once or twice: when it first validates, or saves. An iteration's rise counts
# once for each of these sizes that it reaches, and the middle one twice for an epoch or a trial, which are few.
RISES = (512 << 10, 2 << 20, 16 << 20)
RISES_FOR_MEASURING = 3
RISES_FOR_FIRST_WALK = 6
RISES_FOR_NEXT_WALK = 3
LEAST_GAIN_BETWEEN_WALKS = 2 << 20
# In which a loop traces its functions and makes its variables. One epoch is enough for that.
WARM_UP = 2
# Each walk comes this much later than the one before, counted from the first.
SPACING = 1.5
MOST_LEFTOVERS = 24


def _is_outermost_that_repeats(loop: Loop) -> bool:
    """Walks at the same point of an epoch do not see what each epoch gathers and drops."""
    outer = loop.parent
    while outer is not None and outer.iterations <= WARM_UP:
        outer = outer.parent
    return outer is None


def _heaviest(weights: Iterable[Weight]) -> tuple[str, str]:
    """The line that has made the most of them, and its last function."""
    by_source: dict[str, int] = {}
    functions = {"": ""}
    for weight in weights:
        by_source[weight.source] = by_source.get(weight.source, 0) + weight.size
        functions[weight.source] = weight.function
    source = max(by_source, key=by_source.__getitem__, default="")
    return source, functions[source]


class Climb:
    """Of the RAM, as one loop's iterations begin."""
    level = 0
    rises = 0


class RamGrowth:
    def __init__(self, channel: Channel, user_code: UserCode, host: HostMemory) -> None:
        self.weights = Weights(host.malloc)
        self.calls = Calls(host.malloc)
        self.agents_parts: list[object] = [self]  # What they gain is not the job's.
        self._channel = channel
        self._user_code = user_code
        self._host = host
        self._switch = Switch("the causes of growing RAM", channel)
        self._lines = Lines(host.malloc, self._switch)
        self.restart_after_fork()

    def restart_after_fork(self) -> None:
        self.is_measuring = False  # What calls leave in malloc.
        self._lines.take()
        self._heap = Heap(self._channel, self._user_code)
        self._budget = Budget(SHARE_OF_TIME)
        self._walks = 0
        self._climbs: dict[Loop, Climb] = defaultdict(Climb)
        self._first_walk = 0.0
        self._due = 0.0
        self._level_from = 0.0  # Without another rise, the RAM counts as level from this time on.
        # As of the latest walk.
        self._loop: Loop | None = None
        self._iterations = 0
        self._walked_level = 0

    def on_iteration(self, loop: Loop) -> None:
        """After the host's sample."""
        now, level, climb = System.monotonic(), self._host.level, self._climbs[loop]
        if loop.iterations <= WARM_UP + (not loop.has_inner):
            climb.level = level
        elif level - climb.level >= RISES[0]:
            count = sum(level - climb.level >= size for size in RISES)
            climb.rises += count + (loop.has_inner and count == 2)
            climb.level = level
            # The rises of a slow leak are far apart, but not as far as the job was old at the last of them.
            self._level_from = 2 * now - JOB_BEGAN
        if now > self._level_from:
            self.is_measuring = False
            self._switch.run(self._lines.stop)
        elif climb.rises >= RISES_FOR_MEASURING or loop is self._loop:
            self._switch.run(lambda: self._probe(loop, climb.rises))

    def _probe(self, loop: Loop, rises: int) -> None:
        # Before the first walk, so that the graphs which are then in use have their weights.
        self.is_measuring = self._host.malloc.is_known
        has_grown = (rises >= (RISES_FOR_NEXT_WALK if self._walks else RISES_FOR_FIRST_WALK)
                     and self._host.level - self._walked_level >= LEAST_GAIN_BETWEEN_WALKS)
        if has_grown and _is_outermost_that_repeats(loop) and self._is_walk_due():
            self._due = float("inf")  # For other threads.
            with CollectorPaused():
                self._budget.pay_for(lambda: self._walk(loop))
        if loop is self._loop and self.is_measuring and self._lines.wants_samples():
            self._lines.begin_iteration(self._user_code.all_code())
        elif loop is self._loop:
            self._lines.stop()

    def _is_walk_due(self) -> bool:
        if System.monotonic() < self._due:
            return False
        cost = self._budget.last_cost or sys.getallocatedblocks() * SECONDS_FOR_EACH_OBJECT
        if self._walks == 0:
            cost *= 2  # One walk alone shows nothing.
        if self._walks == 1 or (self._walks == 0 and cost <= SECONDS_FOR_FIRST_WALKS) or self._budget.allows(cost):
            return True
        self._due = System.monotonic() + cost
        return False

    def _walk(self, loop: Loop) -> None:
        if not can_walk():
            return self._switch.turn_off("the objects of this Python cannot be walked")
        leftovers = self._take_leftovers()
        self._host.sample(with_malloc=True)
        mappings = shared_mappings()
        gains = self._heap.walk(self.agents_parts, self.weights.of_living() + mappings,
                                self._host.level - self._walked_level)
        self._host.leave_out_of_peak()
        parts = [message("holder", **self._describe(holder)) for holder in gains.holders]
        parts += [message("leftover", source=each.source, op=each.op, bytes=each.size, is_kernel=each.is_kernel,
                          is_by_keras=each.is_by_keras) for each in leftovers]
        self._walks += 1
        self._channel.send(message("heap_walk", parts, reachable_gain=gains.reachable, garbage_gain=gains.garbage,
                                   agents_gain=gains.own, garbage_source=_heaviest(gains.weights_in_garbage)[0],
                                   mapped_shared_bytes=sum(each.size for each in mappings)))
        now = System.monotonic()
        self._first_walk = self._first_walk or now
        self._due = self._first_walk + SPACING * (now - self._first_walk)
        self._loop, self._iterations, self._walked_level = loop, loop.iterations, self._host.level
        for climb in list(self._climbs.values()):
            climb.rises = 0

    def _take_leftovers(self) -> list[Leftover]:
        """The largest of ops, and then those of lines."""
        iterations = self._loop.iterations - self._iterations if self._loop is not None else 0
        lines = [Leftover(self._user_code.source(*line), "", size * iterations)
                 for line, size in self._lines.take().items()]
        return [each for kind in (self.calls.take(), lines)
                for each in sorted(kind, key=lambda each: -each.size)[:MOST_LEFTOVERS]]

    def _describe(self, holder: Gain) -> dict[str, int | str]:
        made_at, function = _heaviest(holder.weights)
        path, is_users = holder.name
        source, trimmed_at = lines_that_fill_and_trim(path, self._user_code) if is_users else ("", "")
        return {"path": path, "in_library": not is_users, "bytes": holder.size, "gain": holder.gained,
                "items_gained": holder.items_gained, **holder.fill._asdict(), "graph_source": made_at,
                "function": function, "source": source, "trimmed_at": trimmed_at}

"""Keeps a probe to its share of the job's time."""

from __future__ import annotations

from typing import Callable, TypeVar

from .system import System

Result = TypeVar("Result")

# The agent is loaded as Python starts.
JOB_BEGAN = System.monotonic()


class Budget:
    """`least` is the seconds that a short job may spend all the same."""

    def __init__(self, share: float, least: float = 0.0) -> None:
        self._share = share
        self._least = least
        self.spent = 0.0
        self.last_cost = 0.0

    def allows(self, seconds: float) -> bool:
        return self.spent + seconds <= max(self._least, self._share * (System.monotonic() - JOB_BEGAN))

    def pay_for(self, probe: Callable[[], Result]) -> Result:
        """The time in which other threads or processes had the processor is not the probe's."""
        began = System.thread_time()
        try:
            return probe()
        finally:
            self.last_cost = System.thread_time() - began
            self.spent += self.last_cost

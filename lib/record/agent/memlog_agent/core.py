"""What every adapter needs, put together: the user's code and loops, the places of ops, the holders and the RSS."""

from __future__ import annotations

import sys
from functools import partial
from typing import Callable

from .channel import Channel, message
from .holders import Scans, is_scan_due
from .host import HostMemory, machine_memory
from .loops import Loop, Loops
from .patching import Switch
from .ram_growth import RamGrowth
from .stack import Sites, Stack
from .step_limit import StepLimit
from .system import System
from .user_code import UserCode

# A job that searches for its batch size runs out of memory again and again.
MOST_SCANS_AT_FAILURES = 4


def _greeting() -> str:
    return message("agent_start", pid=System.getpid(), python=".".join(map(str, sys.version_info[:3])),
                   memory_bytes=machine_memory())


class Core:
    def __init__(self, channel: Channel, has_step_limit: bool) -> None:
        self.channel = channel
        self.user_code = user_code = UserCode()
        self.limit = StepLimit(channel, user_code, self._finish) if has_step_limit else None
        self.loops = Loops(channel, self._on_iteration, self.limit)
        self.stack = Stack(user_code, self.loops,
                           partial(Switch("loops", channel).turn_off, "a debugger or a coverage tool is tracing"))
        self.sites = Sites(channel)
        self.host = HostMemory(channel)
        self.growth = RamGrowth(channel, user_code, self.host)
        self.has_run_ops = False
        self.after_fork: list[Callable[[], object]] = []
        self.scans = Scans(channel, user_code)
        self._scan_switch = Switch("holders", channel)
        self._failures = 0
        self.growth.agents_parts.append(self)
        channel.send(_greeting())
        System.at_exit(self._finish)
        System.at_fork(after_in_child=self._restart_after_fork)

    def on_out_of_memory(self) -> None:
        if self._failures < MOST_SCANS_AT_FAILURES:
            self._failures += 1
            self.scan()

    def scan(self) -> None:
        self._scan_switch.run(self.scans.scan)

    def _on_iteration(self, loop: Loop) -> None:
        self.host.sample()
        self.growth.on_iteration(loop)
        if is_scan_due(loop):
            self.scan()

    def _restart_after_fork(self) -> None:
        """A child's facts cannot lean on what its parent has reported."""
        self.has_run_ops = False
        self.channel.restart_after_fork(_greeting())
        self.loops.restart_after_fork()
        self.stack.restart_after_fork()
        self.sites.restart_after_fork()
        self.host.restart_after_fork()
        self.growth.restart_after_fork()
        for restart in self.after_fork:
            restart()

    def _finish(self) -> None:
        if self.has_run_ops:
            self.scan()
        self.host.report_peak()

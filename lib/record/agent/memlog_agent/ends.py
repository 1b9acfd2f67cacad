"""Lets the recorder tell a process that has ended from one that was killed. The tap sees only the C library's exit."""

from __future__ import annotations

import os
import posix
import sys
from types import FrameType
from typing import Any, Callable

from .channel import Channel
from .environment import DISMISSES, Settings
from .frames import callers_of
from .patching import Arguments, Hook, Hooks, Redirected
from .system import System

Call = Callable[..., Any]


def report_own_end(channel: Channel) -> None:
    def exit_at_once(real: Call, given: Arguments) -> tuple[Call, Arguments]:
        channel.note_exit(given[0] if given and type(given[0]) is int else 0)
        return real, given

    # A launcher may lose patience with a process that is only shutting down.
    System.at_exit(channel.note_exit, 0)
    vars(os)["_exit"] = vars(posix)["_exit"] = Redirected(os._exit, exit_at_once)


def report_dismissals(settings: Settings, hooks: Hooks) -> None:
    """A pool ends its workers with a signal when it is done with them, and so does Python's exit its daemons."""
    def dismiss(caller: FrameType, given: Arguments) -> None:
        if any(each.f_code.co_name in ("_terminate_pool", "_exit_function") for each in callers_of(caller)):
            settings.is_recording(DISMISSES + int(vars(given[0])["pid"]).to_bytes(4, sys.byteorder))

    hooks.add(Hook("dismissed workers", "multiprocessing.popen_fork", "Popen.terminate", dismiss, is_optional=True))

"""Lets the recorder tell a process that has ended from one that was killed. The tap sees only the C library's exit."""

from __future__ import annotations

import os
import posix
import sys
from types import FrameType
from typing import Any, Callable

from .channel import Channel
from .environment import DISMISSES, HAS_LOST, HAS_LOST_TO_SIGKILL, Settings
from .frames import callers_of
from .patching import Arguments, Hook, Hooks, Redirected
from .system import SIGKILL, SIGTERM, System

Call = Callable[..., Any]


def report_own_end(channel: Channel) -> None:
    def exit_at_once(real: Call, given: Arguments) -> tuple[Call, Arguments]:
        channel.note_exit(given[0] if given and type(given[0]) is int else 0)
        return real, given

    # A launcher may lose patience with a process that is only shutting down.
    System.at_exit(channel.note_exit, 0)
    vars(os)["_exit"] = vars(posix)["_exit"] = Redirected(os._exit, exit_at_once)


def report_ends_of_workers(settings: Settings, hooks: Hooks) -> None:
    def note(letter: bytes, worker: object) -> None:
        settings.is_recording(letter + int(vars(worker)["pid"]).to_bytes(4, sys.byteorder))

    def dismiss(caller: FrameType, given: Arguments) -> None:
        """A pool ends its workers with a signal when it is done with them, and so does Python's exit its daemons."""
        if any(each.f_code.co_name in ("_terminate_pool", "_exit_function") for each in callers_of(caller)):
            note(DISMISSES, given[0])

    def begin_poll(caller: FrameType, given: Arguments) -> object:
        return given[0] if vars(given[0]).get("returncode") is None else None

    def end_poll(worker: object, status: object) -> None:
        """The recorder hears from no worker that runs no op, as one that only loads data."""
        if worker is not None and type(status) is int and status not in (0, -SIGTERM):
            note(HAS_LOST_TO_SIGKILL if status == -SIGKILL else HAS_LOST, worker)

    # A job that imports nothing more would leave the other two unattached.
    hooks.add(Hook("lost workers", "multiprocessing.process", "BaseProcess.start", lambda caller, given: None,
                   lambda noted, outcome: hooks.attach_to_loaded_modules(), is_optional=True),
              Hook("dismissed workers", "multiprocessing.popen_fork", "Popen.terminate", dismiss, is_optional=True),
              Hook("lost workers", "multiprocessing.popen_fork", "Popen.poll", begin_poll, end_poll, is_optional=True))

"""Runs the agent's code around a library's function, without the job being able to tell."""

from __future__ import annotations

import contextlib
import functools
import sys
from types import FrameType
from typing import Any, Callable, Tuple

from .channel import Channel, message

Arguments = Tuple[Any, ...]


class Switch:
    """A group of hooks. The first error in any of them is reported, and turns them all off."""

    def __init__(self, name: str, channel: Channel) -> None:
        self.on = True
        self._name = name
        self._channel = channel

    def run(self, hook: Callable[[], object]) -> None:
        if self.on:
            try:
                hook()
            except Exception as error:
                self.fail(error)

    def fail(self, error: Exception) -> None:
        if _comes_from_signal_handler(error):
            raise error
        self.on = False
        with contextlib.suppress(OSError):
            self._channel.send(message("hook_failure", hook=self._name, error=f"{type(error).__name__}: {error}"))


def _comes_from_signal_handler(error: BaseException) -> bool:
    """The job's handlers run wherever the main thread happens to be, and what they raise is the job's to catch.

    A handler is known by its argument: the frame that it interrupted, and so seems to be called from.
    """
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        interrupted, entry = entry.tb_frame, entry.tb_next
        for value in entry.tb_frame.f_locals.values():
            if value is interrupted or (type(value) is tuple and any(part is interrupted for part in value)):
                return True
    return False


def wrap(owner: object, name: str, switch: Switch, before: Callable[[FrameType, Arguments], Any],
         after: Callable[[Any, Any], object] | None = None) -> None:
    """Replaces a function of a module or class.

    `before` gets the calling frame and the arguments. `after` gets what `before` returned, and then the function's
    result or the exception that it raised. This runs for every op, so it is written out rather than built of calls.
    """
    real = getattr(owner, name)

    @functools.wraps(real)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        try:
            if not switch.on:
                return real(*arguments, **keywords)
            try:
                noted = before(sys._getframe(1), arguments)
            except Exception as error:
                switch.fail(error)
            outcome = None
            try:
                outcome = real(*arguments, **keywords)
                return outcome
            except BaseException as error:
                outcome = error
                raise
            finally:
                if after is not None and switch.on:
                    try:
                        after(noted, outcome)
                    except Exception as error:
                        switch.fail(error)
                del outcome  # An exception would make a cycle with this frame, and keep the job's tensors alive.
        except BaseException as error:
            _leave_agent_out_of_traceback(error)
            raise

    setattr(owner, name, staticmethod(wrapper) if name == "__new__" else wrapper)


def _leave_agent_out_of_traceback(error: BaseException) -> None:
    """For the exception that is being handled, which a bare `raise` then sends on."""
    entry = error.__traceback__
    while entry is not None and entry.tb_frame.f_globals.get("__package__") == __package__:
        entry = entry.tb_next
    error.__traceback__ = entry
    if sys.version_info >= (3, 11):
        return
    # Until then, `raise` takes the traceback from the thread's state, which only the C API can set.
    with contextlib.suppress(ImportError):
        import ctypes
        state = [ctypes.py_object(part) for part in (type(error), error, entry)]
        for part in state:
            ctypes.pythonapi.Py_IncRef(part)  # The call below takes these references over.
        ctypes.pythonapi.PyErr_SetExcInfo(*state)

"""Keeps the memory records switched on when a script sets TensorFlow's logging variables itself."""

from __future__ import annotations

import os

from .channel import Channel, message
from .patching import Arguments, Switch, wrap

LEVEL = "TF_CPP_MIN_LOG_LEVEL"
MODULES = "TF_CPP_VMODULE"
# Set by `record` if the user's own environment had a level, which it has replaced by 0.
USER_SET_LEVEL = "MEMLOG_USER_SET_LOG_LEVEL"


def _arguments(caller: object, arguments: Arguments) -> Arguments:
    return arguments


class LogLevel:
    """The script reads back what it set, from os.environ. TensorFlow reads the C library's copy, which is ours.

    memlog is told what the script asked for, and keeps the terminal that quiet.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._modules = os.environ.get(MODULES, "")
        self._active = False
        self._asked: str | None = None
        if os.environ.get(LEVEL, "0") != "0":
            self._asked = os.environ[LEVEL]  # By a launcher, for this process.
        switch = Switch("log level", channel)
        wrap(type(os.environ), "__setitem__", switch, _arguments, self._on_set)
        wrap(type(os.environ), "setdefault", switch, _arguments, self._on_default)

    def keep_records_visible(self) -> None:
        self._active = True
        if self._asked is not None and self._asked.strip().isdecimal():
            self._channel.send(message("log_level", level=min(int(self._asked), 4)))
        os.putenv(LEVEL, "0")
        own = self._modules.split(",")
        named = {entry.partition("=")[0] for entry in own}
        others = [entry for entry in os.environ.get(MODULES, "").split(",") if entry.partition("=")[0] not in named]
        os.putenv(MODULES, ",".join(entry for entry in others + own if entry))

    def _on_set(self, arguments: Arguments, result: object) -> None:
        if len(arguments) < 3 or arguments[1] not in (LEVEL, MODULES) or isinstance(result, BaseException):
            return
        if arguments[1] == LEVEL:
            self._asked = arguments[2]
        if self._active:
            self.keep_records_visible()

    def _on_default(self, arguments: Arguments, result: object) -> None:
        # Unrecorded, the script would have found no level there, and its own would have applied.
        if self._asked is None and USER_SET_LEVEL not in os.environ:
            self._on_set(arguments, result)

"""Reports what only the job's own Python knows: its loops, its lines, its variables and its RSS.

The agent judges nothing. Its facts are messages of memlog.proto, written among TensorFlow's own log lines.
This file is all that a process loads until it imports TensorFlow.
"""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from . import xla_flags
from .channel import Channel
from .log_level import LogLevel
from .patching import Switch

if TYPE_CHECKING:
    from .hooks import Hooks


class ImportWatch:
    """A finder that finds nothing. It is asked about each import, and so sees the modules to hook arrive.

    Wrapping their loaders instead would show in the modules' attributes, and in the traceback of a failed import.
    """

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._switch = Switch("imports", channel)
        self._log_level = LogLevel(channel)
        self._began = False
        self._hooks: Hooks | None = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in ("tensorflow", "jaxlib"):
            xla_flags.join_with_scripts()
        if self._hooks is not None:
            self._switch.run(self._hooks.attach_to_loaded_modules)
        elif not self._began and name.startswith("tensorflow."):
            # The bare name is also sought by programs that only ask whether TensorFlow is installed.
            self._began = True
            self._switch.run(self._begin)

    def _begin(self) -> None:
        from .hooks import Hooks
        self._hooks = Hooks(self._channel)
        self._log_level.keep_records_visible()


def install() -> None:
    if not any(isinstance(finder, ImportWatch) for finder in sys.meta_path):
        xla_flags.hide_from_script()
        sys.meta_path.insert(0, ImportWatch(Channel()))

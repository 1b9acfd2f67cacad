"""Reports what only the job's own Python knows: its loops, its lines, its variables and its RSS.

The agent judges nothing. Its facts are messages of memlog.proto, which go to the recorder among TensorFlow's own log
lines. This folder is the core, which knows no framework, and each folder in it is the adapter for one. Until a process
imports a framework, the agent only sees to it that the process's children get the agent too.

The job must not be able to tell that it is here. So the agent
- calls only functions that it took before the job could replace them (`system`),
- reads a frame's variables without touching them (`frames`),
- asks a tensor nothing that may make it wait, and
- passes on every exception that is not its own (`patching`).
"""

from __future__ import annotations

import sys
from typing import Callable

from .channel import Channel
from .children import Children
from .ends import report_ends_of_workers, report_own_end
from .environment import Overrides, Settings, take_settings
from .logging_switch import LoggingSwitch
from .patching import Hooks, Switch

Adapter = Callable[[Channel, LoggingSwitch, Hooks], object]


def _follow_tensorflow(channel: Channel, logging: LoggingSwitch, hooks: Hooks) -> None:
    from .tensorflow import follow
    follow(channel, logging, hooks)


# By the package that writes the allocator's log. Without an adapter, that log is all that is recorded.
FRAMEWORKS: dict[str, Adapter | None] = {"tensorflow": _follow_tensorflow, "jaxlib": None}


class ImportWatch:
    """A finder that finds nothing. It is asked about each import, and so sees the modules to hook arrive.

    Wrapping their loaders instead would show in the modules' attributes, and in the traceback of a failed import.
    """

    def __init__(self, settings: Settings, overrides: Overrides, channel: Channel) -> None:
        self._settings = settings
        self._overrides = overrides
        self._channel = channel
        self._awaited = dict(FRAMEWORKS)
        self._hooks = Hooks(channel)
        report_ends_of_workers(settings, self._hooks)
        self._logging: LoggingSwitch | None = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # The bare name is also sought by programs that only ask whether the package is installed.
        package, dot, _ = name.partition(".")
        if dot and package in self._awaited:
            adapter = self._awaited.pop(package)
            Switch(package, self._channel).run(lambda: self._begin(adapter))
        self._hooks.attach_to_loaded_modules()

    def _begin(self, adapter: Adapter | None) -> None:
        if self._logging is None:
            plans = self._settings.read_plans()
            if not self._channel.open(self._settings.socket, plans.ordered_with):
                return
            self._logging = LoggingSwitch(plans, self._overrides, self._channel)
            from .host import report_uncaught_errors
            report_uncaught_errors(self._channel, self._hooks)
            report_own_end(self._channel)
        self._logging.switch_on()
        if adapter is not None:
            adapter(self._channel, self._logging, self._hooks)


def install() -> None:
    overrides = Overrides()
    settings = take_settings(overrides)
    if settings is not None:
        channel = Channel()
        Children(settings, overrides, channel).attach()
        sys.meta_path.insert(0, ImportWatch(settings, overrides, channel))

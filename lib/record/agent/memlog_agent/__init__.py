"""Reports what only the job's own Python knows: its loops, its lines, its variables and its RSS.

The agent judges nothing. Its facts are messages of memlog.proto, which go to the recorder among TensorFlow's own log
lines. This folder is the core, which knows no framework. Each folder in it is the adapter for one, and a process that
imports several has one core for all. Until it imports any, the agent only sees to it that its children get the agent
too.

The job must not be able to tell that it is here. So the agent
- calls only functions that it took before the job could replace them (`system`),
- reads a frame's variables without touching them (`frames`),
- asks a tensor nothing that may make it wait, and
- passes on every exception that is not its own (`patching`).
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING

from .channel import Channel
from .children import Children
from .ends import report_ends_of_workers, report_own_end
from .environment import Overrides, Settings, take_settings
from .logging_switch import LoggingSwitch
from .patching import Hooks, Switch
from .system import System

if TYPE_CHECKING:
    from .core import Core
    from .keras import Keras

# The folder of each adapter, by the package that writes the allocator's log. Each has a function `follow`.
FRAMEWORKS = {"tensorflow": "tensorflow", "jaxlib": "jax"}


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
        self._shared: tuple[Core, Keras] | None = None

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        # The bare name is also sought by programs that only ask whether the package is installed.
        package, dot, _ = name.partition(".")
        if dot and package in self._awaited:
            adapter = self._awaited.pop(package)
            Switch(package, self._channel).run(lambda: self._begin(adapter))
        self._hooks.attach_to_loaded_modules()

    def _begin(self, adapter: str) -> None:
        if self._logging is None:
            plans = self._settings.read_plans()
            if not self._channel.open(self._settings.socket, plans.ordered_with):
                return
            self._logging = LoggingSwitch(plans, self._overrides, self._channel)
            from .host import report_uncaught_errors
            report_uncaught_errors(self._channel, self._hooks)
            report_own_end(self._channel)
        self._logging.switch_on()
        core, keras = self._shared = self._shared or self._start_core(self._logging.has_step_limit)
        import_module(f"{__name__}.{adapter}").follow(core, keras, self._logging, self._hooks)

    def _start_core(self, has_step_limit: bool) -> tuple[Core, Keras]:
        from .checkpoints import Checkpoints
        from .core import Core
        from .keras import Keras
        core = Core(self._channel, has_step_limit)
        if has_step_limit:
            self._hooks.add(*Checkpoints().guards())
        # A job may import nothing after its framework, and must still learn of a hook that is missing.
        System.at_exit(self._hooks.attach_to_loaded_modules)
        return core, Keras(core, self._hooks)


def install() -> None:
    overrides = Overrides()
    settings = take_settings(overrides)
    if settings is not None:
        channel = Channel()
        Children(settings, overrides, channel).attach()
        sys.meta_path.insert(0, ImportWatch(settings, overrides, channel))

"""Switches TensorFlow's and XLA's logging on, in this process alone, and tells the tap what the user is not to see."""

from __future__ import annotations

import os

from .channel import Channel
from .environment import INHERITED, Overrides, Plans, Variables
from .patching import Arguments, Switch, wrap
from .system import absolute

LEVEL, MODULES, LOG_FILE = "TF_CPP_MIN_LOG_LEVEL", "TF_CPP_VMODULE", "TF_CPP_VLOG_FILENAME"
CPU_BFC, CPU_LIMIT, XLA_FLAGS = "TF_CPU_ALLOCATOR_USE_BFC", "TF_CPU_BFC_MEM_LIMIT_IN_MB", "XLA_FLAGS"
VISIBLE, GPU_ALLOCATOR = "CUDA_VISIBLE_DEVICES", "TF_GPU_ALLOCATOR"
WATCHED = frozenset([LEVEL, MODULES, LOG_FILE, CPU_BFC, CPU_LIMIT, XLA_FLAGS, VISIBLE, GPU_ALLOCATOR])
# The value of Device::kCpu in device.h.
CPU = 0
# The values of LogTopic in log_topics.h.
TOPICS = {"log_memory": 1, "bfc_allocator": 2, "executor": 4}
XLA_DUMP_TOPIC = 8


def _number(text: str | None) -> int:
    return min(int(text), 99) if text and text.strip().isdecimal() else 0


def _levels_in(variables: Variables) -> dict[str, int]:
    entries = (entry.strip().partition("=") for entry in variables.get(MODULES, "").split(","))
    return {module: _number(level) for module, _, level in entries if module}


class LoggingSwitch:
    def __init__(self, plans: Plans, overrides: Overrides, channel: Channel) -> None:
        from json import JSONEncoder  # Most processes never need it.
        self._encode = JSONEncoder().encode
        self._plans = plans
        self._overrides = overrides
        self._channel = channel
        self.has_records = self.has_cpu_pool = False
        self.has_step_limit = plans.has_step_limit
        self._modules = ""
        self._hidden_topics = 0
        self._has_no_gpu = False
        # A library reads some of the variables long after it was imported, and a script may set them in between.
        switch = Switch("environment", channel)
        for method in "__setitem__", "__delitem__":
            wrap(type(os.environ), method, switch, lambda caller, given: given, self._after_change)

    def switch_on(self) -> None:
        """Just before a library is loaded, which is when it reads which modules are to log."""
        jobs = self._overrides.jobs_environment()
        asked, ours = _levels_in(jobs), self._plans.by_device[self._channel.device()].modules
        for_all = _number(jobs.get("TF_CPP_MAX_VLOG_LEVEL"))
        self._hidden_topics = sum(TOPICS[name] for name, level in ours.items() if asked.get(name, for_all) < level)
        levels = {**asked, **{name: max(level, asked.get(name, 0)) for name, level in ours.items()}}
        self.has_records = "log_memory" in levels
        self._modules = ",".join(f"{name}={level}" for name, level in levels.items())
        self._apply()

    def note_no_gpu(self) -> None:
        """The machine has one, but the framework is about to start without it."""
        self._has_no_gpu = True
        self._apply()

    def _after_change(self, given: Arguments, result: object) -> None:
        if len(given) > 1 and type(given[1]) is str and given[1] in WATCHED and not isinstance(result, BaseException):
            self._overrides.note_set_by_job(given[1])
            self._apply()

    def _apply(self) -> None:
        jobs = self._overrides.jobs_environment()
        wanted: dict[str, str | None] = {name: jobs.get(name) for name in (CPU_BFC, CPU_LIMIT, XLA_FLAGS)}
        wanted.update({LEVEL: "0", MODULES: self._modules, LOG_FILE: None})
        if self._plans.by_device[CPU if self._has_no_gpu else self._channel.device()].cpu_bfc:
            wanted.update({CPU_BFC: "true", CPU_LIMIT: jobs.get(CPU_LIMIT, str(self._plans.cpu_pool_mib))})
        self.has_cpu_pool = wanted[CPU_BFC] in ("true", "1")
        flags = jobs.get(XLA_FLAGS, "").strip()
        if self._has_room_for_xla_dump(flags):
            wanted[XLA_FLAGS] = f"{flags} {self._plans.xla_flags}".strip()
        changes = {name: (value, jobs.get(name)) for name, value in wanted.items()}
        self._overrides.set({**wanted, INHERITED: self._encode(changes)})
        self._channel.hide(self._hidden_topics | (0 if "--xla_dump_" in flags else XLA_DUMP_TOPIC),
                           _number(jobs.get(LEVEL)), absolute(jobs[LOG_FILE]) if jobs.get(LOG_FILE) else "")

    def _has_room_for_xla_dump(self, flags: str) -> bool:
        """XLA dumps to one folder only, and takes its flags from a file if they do not begin with a dash."""
        if not self._plans.xla_flags or not (flags + "-").startswith("-"):
            return False
        if self._plans.users_xla_folder:
            return self._plans.users_xla_folder in flags
        return "--xla_dump_" not in flags

"""Gives the agent to each program that the job starts, whatever environment the job makes for it, and keeps this
process's logging variables from it. Once the recording is over, a child gets neither."""

from __future__ import annotations

import _posixsubprocess
import os
import posix
import sys
from typing import Any, Callable

from .channel import Channel
from .environment import SOCKET, Overrides, Settings, Variables, c_environment, parse_entries
from .patching import Arguments, Redirected
from .system import System, to_bytes, to_text

# Its place among the arguments of fork_exec, which subprocess and multiprocessing call.
ENVIRONMENT_LIST = 5

Call = Callable[..., Any]


def _quoted(word: str) -> str:
    return "'" + word.replace("'", "'\\''") + "'"


class Children:
    def __init__(self, settings: Settings, overrides: Overrides, channel: Channel) -> None:
        self._channel = channel
        self._settings = settings
        self._overrides = overrides

    def attach(self) -> None:
        fork_exec = vars(_posixsubprocess)["fork_exec"] = Redirected(_posixsubprocess.fork_exec, self._fork_exec)
        # A .pth file may have imported it before us.
        if hasattr(sys.modules.get("subprocess"), "_fork_exec"):
            vars(sys.modules["subprocess"])["_fork_exec"] = fork_exec
        for name, change in [("execv", self._execv), ("execve", self._execve), ("posix_spawn", self._third),
                             ("posix_spawnp", self._third), ("system", self._system)]:
            if hasattr(os, name):
                # Under both names, or it could not be pickled for a pool's workers.
                vars(os)[name] = vars(posix)[name] = Redirected(getattr(os, name), change)

    def _for_child(self, given: Variables | None) -> Variables:
        variables = self._overrides.jobs_environment() if given is None else given
        if SOCKET in variables or not self._settings.is_recording():
            return variables
        return self._settings.add_to(variables)

    def _fork_exec(self, real: Call, given: Arguments) -> tuple[Call, Arguments]:
        entries = given[ENVIRONMENT_LIST]
        if entries is None and any(map(callable, given)):
            return real, given  # Its preexec_fn may set variables.
        variables = None if entries is None else parse_entries(entries)
        entries = [to_bytes(f"{name}={value}") for name, value in self._for_child(variables).items()]
        return real, (*given[:ENVIRONMENT_LIST], entries, *given[ENVIRONMENT_LIST + 1:])

    def _third(self, real: Call, given: Arguments) -> tuple[Call, Arguments]:
        if len(given) != 3:
            return real, given
        variables = None
        if given[2] is not None:
            variables = {to_text(to_bytes(name)): to_text(to_bytes(value)) for name, value in given[2].items()}
        return real, (*given[:2], self._for_child(variables))

    def _execve(self, real: Call, given: Arguments) -> tuple[Call, Arguments]:
        self._channel.note_exit(0)  # This program is over, though the process goes on.
        return self._third(real, given)

    def _execv(self, real: Call, given: Arguments) -> tuple[Call, Arguments]:
        self._channel.note_exit(0)
        if len(given) != 2:
            return real, given

        def execv(path: Any, words: Any, variables: Variables) -> None:
            try:
                System.execve(path, words, variables)
            except OSError as error:
                del error.filename  # execv names none.
                raise

        return execv, (*given, self._for_child(None))

    def _system(self, real: Call, given: Arguments) -> tuple[Call, Arguments]:
        """It takes no environment, and changing ours would not be safe beside other threads. So the shell does."""
        if len(given) != 1:
            return real, given
        present, wanted = c_environment(), self._for_child(None)
        changes = [f"unset {name}; " for name in present if name not in wanted]
        changes += [f"export {name}={_quoted(value)}; " for name, value in wanted.items() if present.get(name) != value]
        return real, (to_bytes("".join(changes)) + to_bytes(given[0]),)

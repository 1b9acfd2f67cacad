"""Sets variables for the libraries in this process alone.

A library reads the C library's environment, and a script reads os.environ. Only the first gets our values, so that a
script which prints its environment, or calls setdefault, finds what it would have found.
"""

from __future__ import annotations

from itertools import count, takewhile
from typing import Dict, Iterable

from .system import System, to_bytes, to_text

Variables = Dict[str, str]


def parse_entries(entries: Iterable[bytes]) -> Variables:
    return {name: value for name, _, value in (to_text(entry).partition("=") for entry in entries)}


def c_environment() -> Variables:
    return parse_entries(takewhile(bool, map(System.environ.__getitem__, count())) if System.environ else ())


class Overrides:
    def __init__(self) -> None:
        self._values: dict[str, tuple[str | None, str | None]] = {}  # Ours, and the job's. None stands for unset.

    def jobs_environment(self) -> Variables:
        """The C library's, as it would be without us."""
        variables = c_environment()
        for name, (ours, jobs) in list(self._values.items()):
            # Otherwise the job has set it since.
            if variables.get(name) == ours:
                variables.pop(name, None)
                variables.update({} if jobs is None else {name: jobs})
        return variables

    def set(self, wanted: dict[str, str | None]) -> None:
        jobs, present = self.jobs_environment(), c_environment()
        for name, value in wanted.items():
            self._values[name] = value, jobs.get(name)
            # Other threads may be reading the environment, so it is changed no more than it must be.
            if value is None and name in present:
                System.unsetenv(to_bytes(name))
            elif value is not None and value != present.get(name):
                System.putenv(to_bytes(name), to_bytes(value))

    def note_set_by_job(self, name: str) -> None:
        self._values.pop(name, None)

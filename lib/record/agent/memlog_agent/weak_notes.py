"""Notes on the job's objects that last as long as those do.

They go by identity, since an object of the user's may define equality. And no Python runs when an object goes, because
Python drops an exception that is raised there, which might be one that was meant for the job.
"""

from __future__ import annotations

from functools import partial
from typing import Generic, TypeVar
from weakref import ref

Note = TypeVar("Note")


class WeakNotes(Generic[Note]):
    def __init__(self) -> None:
        self._notes: dict[int, tuple[Note, object]] = {}

    def set(self, owner: object, note: Note) -> Note:
        self._notes[id(owner)] = (note, ref(owner, partial(self._notes.pop, id(owner))))
        return note

    def get(self, owner: object) -> Note | None:
        known = self._notes.get(id(owner))
        return None if known is None else known[0]

    def all(self) -> list[Note]:
        return [note for note, _ in self._notes.copy().values()]

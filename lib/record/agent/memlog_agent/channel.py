"""Sends facts to the recorder through the tap, each a memlog.Record in protobuf's text format."""

from __future__ import annotations

import ctypes
from functools import partial
from typing import Any, Callable, Iterable

from .system import System, folder_of, read_file, to_bytes

TAP = folder_of(__file__) + "tap.bin"
# No name needs more, and a path of holders can be made of a job's data.
LONGEST_STRING = 300
# A graph comes in parts of about this size, so that other threads' lines do not wait for it.
LONGEST_MESSAGE = 16384

# The second argument is one that the tap ignores.
_WITH_REFERENCE: Any = ctypes.PYFUNCTYPE(None, ctypes.c_char_p, ctypes.py_object)
_ESCAPES = {byte: f"\\{byte:03o}" for byte in range(256) if not 32 <= byte < 127 or chr(byte) in '"\\'}


def quoted(text: str) -> str:
    # A cut may fall inside a character, and protobuf refuses a string that is not UTF-8.
    whole = text.encode(errors="replace")[:LONGEST_STRING].decode(errors="ignore")
    return '"' + whole.encode().decode("latin-1").translate(_ESCAPES) + '"'


def message(name: str, inner: Iterable[str] = (), /, **fields: int | str | list[int] | list[str]) -> str:
    """As in protobuf, fields that are zero or empty are left out. `inner` are the fields that are messages."""
    parts = [name, "{", *filter(None, inner)]
    for field, content in fields.items():
        if not content:
            continue
        for value in content if isinstance(content, list) else [content]:
            parts.append(f"{field}: {quoted(value) if isinstance(value, str) else int(value)}")
    return " ".join(parts) + " }"


def in_parts(opening: str, members: Iterable[str]) -> list[str]:
    """One long message as several short ones. `opening` is the message without any of the members."""
    bodies = [""]
    for member in members:
        if bodies[-1] and len(opening) + len(bodies[-1]) + len(member) >= LONGEST_MESSAGE:
            bodies.append("")
        bodies[-1] += member + " "
    return [opening[:-1] + body + "}" for body in bodies]


def _load_tap() -> ctypes.CDLL:
    """Its calls keep the GIL, so that the job's threads take turns as they would have."""
    try:
        return System.library(TAP)
    except OSError:
        pass  # Nothing may be run from this folder.
    memory = System.libc.memfd_create(b"memlog-tap", 1)
    try:
        System.write(memory, read_file(TAP, 1 << 20))
        # The loader knows a library by its path, and the job may later load its own from the plain one.
        return System.library(f"/proc/self/fd/./{memory}")
    finally:
        System.close(memory)


class Channel:
    def __init__(self) -> None:
        self._waiting: list[bytes] = []
        self._greeting: str | None = None
        self._log_file = ""
        self._tap: Any = None
        self._write_on_callback: Callable[[bytes, object], object] = lambda fact, reference: None
        # For a fact that is sent again and again. It follows one that `send` has sent.
        self.write: Callable[[bytes], object] = self._waiting.append

    def open(self, socket: str, ordered_with: list[list[int]]) -> bool:
        """Returns False if the recording is over."""
        tap: Any = _load_tap()
        streams = (ctypes.c_uint64 * 4)(*(number for stream in ordered_with for number in stream))
        if not tap.memlog_open(socket.encode(), streams):
            return False
        self._tap = tap
        self.write = tap.memlog_send_fact
        self._write_on_callback = _WITH_REFERENCE(("memlog_send_fact", tap))
        for fact in self._waiting:
            self.write(fact)
        return True

    def send(self, fact: str) -> None:
        if self._greeting is not None:
            greeting, self._greeting = self._greeting, None
            self.write(greeting.encode())
        self.write(fact.encode())

    def ask(self, fact: str) -> int:
        """Sends it, and waits to hear how many steps may follow. If the recorder has gone, that is very many."""
        return int(self._tap.memlog_ask(fact.encode()))

    def note_exit(self, status: int) -> None:
        if self._tap is not None:
            self._tap.memlog_note_exit(status & 0xff)

    def sender_of(self, fact: str) -> Callable[[object], object]:
        """A callback for a weak reference. It runs no Python, where an exception for the job would be lost."""
        return partial(self._write_on_callback, fact.encode())

    def walk_heap(self, roots: list[object], weights: ctypes.Array[ctypes.c_int64], count: int) -> list[Any]:
        """See heap_walk.cpp."""
        branches: list[Any] = []
        outcome = self._tap.memlog_walk_heap(ctypes.py_object(roots), weights, ctypes.c_size_t(count),
                                             System.thresholds()[0], ctypes.py_object(branches))
        if outcome <= 0:
            raise RuntimeError("this Python's collector is not known" if outcome else "no memory for a walk")
        return branches

    def send_text(self, lines: str) -> None:
        self._tap.memlog_send_text(lines.replace("\0", "").encode(errors="replace"))

    def device(self) -> int:
        """The Device that this process would run on now, by the same code that the recorder asks."""
        return int(self._tap.memlog_device())

    def hide(self, topics: int, quiet_level: int, log_file: str) -> None:
        """What the user does see goes to `log_file`, if there is one. The first that is named stays."""
        self._tap.memlog_hide(topics, quiet_level)
        if log_file and not self._log_file:
            self._log_file = log_file
            self._tap.memlog_divert(to_bytes(log_file))

    def restart_after_fork(self, greeting: str) -> None:
        """The child may only be about to run another program, so it greets with its first fact."""
        self._greeting = greeting

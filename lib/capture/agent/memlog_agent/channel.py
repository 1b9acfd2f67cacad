"""Writes facts as lines that hold a memlog.Record in protobuf's text format."""

from __future__ import annotations

import _thread
import contextlib
import fcntl
import functools
import os
from typing import Callable, Iterable

MARKER = "__MEMLOG_RECORD__"
# A pipe mixes longer writes with those of other threads.
ATOMIC_WRITE = 4096
# With every byte escaped, three such strings still fit one write.
LONGEST_STRING = 300
# Far from the numbers that the job's own files get, even if it closes ours and opens others.
FIRST_PRIVATE_DESCRIPTOR = 200
MOST_WAITING_LINES = 1000

_ESCAPES = {byte: f"\\{byte:03o}" for byte in range(256) if not 32 <= byte < 127 or chr(byte) in '"\\'}


def quoted(text: str) -> str:
    # A cut may fall inside a character, and protobuf refuses a string that is not UTF-8.
    whole = text.encode(errors="replace")[:LONGEST_STRING].decode(errors="ignore")
    return '"' + whole.encode().decode("latin-1").translate(_ESCAPES) + '"'


def message(name: str, /, **fields: int | str | list[int] | list[str]) -> str:
    """As in protobuf, fields that are zero or empty are left out."""
    parts = [name, "{"]
    for field, content in fields.items():
        if not content:
            continue
        for value in content if isinstance(content, list) else [content]:
            parts.append(f"{field}: {quoted(value) if isinstance(value, str) else int(value)}")
    return " ".join(parts) + " }"


def in_parts(opening: str, members: Iterable[str]) -> list[str]:
    """One long message as several short ones. `opening` is the message without any of the members."""
    room = ATOMIC_WRITE - len(opening) - 100  # The rest is for the marker and the thread.
    bodies = [""]
    for member in members:
        if bodies[-1] and len(bodies[-1]) + len(member) >= room:
            bodies.append("")
        bodies[-1] += member + " "
    return [opening[:-1] + body + "}" for body in bodies]


def _identity_of_standard_error() -> tuple[int, int] | None:
    try:
        status = os.fstat(2)
    except OSError:
        return None
    return status.st_dev, status.st_ino


class Channel:
    """Writes to the standard error that the process started with, whatever the job puts in its place later.

    That takes a private copy of it, which is made only for the first fact. A daemon would otherwise keep open a pipe
    that its parent waits on.
    """

    def __init__(self) -> None:
        self._original = _identity_of_standard_error()
        self._descriptor: int | None = None
        self._waiting: list[bytes] = []
        self._greeting: str | None = None
        self.write: Callable[[bytes], object] = self._open_and_write

    def line(self, fact: str) -> bytes:
        """For this thread to write, as often as it likes."""
        if self._greeting is not None:
            greeting, self._greeting = self._greeting, None
            self.send(greeting)
        return f"{MARKER} thread: {_thread.get_native_id()} {fact}\n".encode()

    def send(self, fact: str) -> None:
        line = self.line(fact)
        self.write(line)

    def restart_after_fork(self, greeting: str) -> None:
        """The child may only be about to run another program, so it greets with its first fact."""
        if self._descriptor is not None:
            with contextlib.suppress(OSError):
                os.close(self._descriptor)
        self._descriptor = None
        self._waiting = []
        self._greeting = greeting
        self.write = self._open_and_write

    def _open_and_write(self, line: bytes) -> None:
        self._waiting.append(line)
        if self._descriptor is None:
            # Scripts silence standard error while they import TensorFlow, and then put it back.
            if self._original is None or _identity_of_standard_error() != self._original:
                if len(self._waiting) > MOST_WAITING_LINES:
                    raise OSError("standard error has been replaced")
                return
            self._descriptor = fcntl.fcntl(2, fcntl.F_DUPFD_CLOEXEC, FIRST_PRIVATE_DESCRIPTOR)
            self.write = functools.partial(os.write, self._descriptor)
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            self.write(each)

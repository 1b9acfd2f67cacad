"""Writes facts as lines that hold a memlog.Record in protobuf's text format."""

from __future__ import annotations

import _thread
import fcntl
import functools
import os
from typing import Iterable

MARKER = "__MEMLOG_RECORD__"
# A pipe mixes longer writes with those of other threads.
ATOMIC_WRITE = 4096
# With every byte escaped, three such strings still fit one write.
LONGEST_STRING = 300
# Far from the numbers that the job's own files get, even if it closes ours and opens others.
FIRST_PRIVATE_DESCRIPTOR = 200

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


class Channel:
    def __init__(self, descriptor: int) -> None:
        self.write = functools.partial(os.write, descriptor)
        self._greeting: str | None = None

    @classmethod
    def to_standard_error(cls) -> Channel:
        """A private copy, since the job may close its standard error and open a file in its place."""
        return cls(fcntl.fcntl(2, fcntl.F_DUPFD_CLOEXEC, FIRST_PRIVATE_DESCRIPTOR))

    def line(self, fact: str) -> bytes:
        """For this thread to write, as often as it likes."""
        if self._greeting is not None:
            greeting, self._greeting = self._greeting, None
            self.send(greeting)
        return f"{MARKER} thread: {_thread.get_native_id()} {fact}\n".encode()

    def send(self, fact: str) -> None:
        self.write(self.line(fact))

    def greet_later(self, greeting: str) -> None:
        """In a forked child. It may only be about to run another program, so it greets with its first fact."""
        self._greeting = greeting

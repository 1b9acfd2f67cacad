"""The system's functions, as they were before the job began.

A job may replace any of them, for a test (unittest.mock, freezegun, pyfakefs) or for good (gevent). Some of those also
search every module for the originals, so these are kept in a class.
"""

from __future__ import annotations

import _socket
import _thread
import atexit
import ctypes
import gc
import os
import sys
import time

SIGKILL, SIGTERM = 9, 15

_libc = ctypes.PyDLL(None)


class System:
    open, read, write, close = os.open, os.read, os.write, os.close
    getcwd, geteuid, getpid, stat, sysconf = os.getcwd, os.geteuid, os.getpid, os.stat, os.sysconf
    access, putenv, unsetenv, execve = os.access, os.putenv, os.unsetenv, os.execve
    at_exit, at_fork = atexit.register, os.register_at_fork
    monotonic, thread_time, thread, thresholds = time.monotonic, time.thread_time, _thread.get_ident, gc.get_threshold
    time_ns, native_thread = time.time_ns, _thread.get_native_id
    frame, all_frames, tracer = sys._getframe, sys._current_frames, sys.gettrace
    referents, is_collecting, stop_collecting, resume_collecting = gc.get_referents, gc.isenabled, gc.disable, gc.enable
    socket = _socket.socket
    library, libc = ctypes.PyDLL, _libc
    environ = ctypes.POINTER(ctypes.c_char_p).in_dll(_libc, "environ")
    encoding = sys.getfilesystemencoding()


def to_bytes(text: str | bytes | os.PathLike[str] | os.PathLike[bytes]) -> bytes:
    plain = text if isinstance(text, (str, bytes)) else text.__fspath__()
    return plain if isinstance(plain, bytes) else plain.encode(System.encoding, "surrogateescape")


def to_text(data: bytes) -> str:
    return data.decode(System.encoding, "surrogateescape")


def read_file(path: str, most: int = 4096) -> bytes:
    descriptor = System.open(path, os.O_RDONLY | os.O_CLOEXEC)
    try:
        return System.read(descriptor, most)
    finally:
        System.close(descriptor)


def read_long_file(path: str) -> bytes:
    """A file of /proc comes a page at a time."""
    descriptor = System.open(path, os.O_RDONLY | os.O_CLOEXEC)
    try:
        return b"".join(iter(lambda: System.read(descriptor, 1 << 14), b""))
    finally:
        System.close(descriptor)


class CollectorPaused:
    """A collection that the agent set off would free the job's tensors earlier than usual."""

    def __enter__(self) -> None:
        self._was_collecting = System.is_collecting()
        System.stop_collecting()

    def __exit__(self, *error: object) -> None:
        if self._was_collecting:
            System.resume_collecting()


def absolute(path: str) -> str:
    parts: list[str] = []
    for part in (path if path.startswith("/") else f"{System.getcwd()}/{path}").split("/"):
        if part == "..":
            del parts[-1:]
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)


def folder_of(path: str) -> str:
    """With a slash at its end."""
    return absolute(path).rpartition("/")[0] + "/"

"""Reads malloc's own figures. That takes microseconds, or a tenth of a second with half a million free chunks."""

from __future__ import annotations

import ctypes
from typing import Any, NamedTuple

from .system import System, read_file

# In /proc/self/stat, after the program's name.
FIELD_OF_FIRST_BREAK = 44
_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()


class MallocFigures(NamedTuple):
    used: int = 0
    free: int = 0
    in_threads_arenas: int = 0


def _address(library: Any, name: str) -> int | None:
    return ctypes.cast(library[name], ctypes.c_void_p).value


class Malloc:
    """The GNU C library's. Another, as tcmalloc is, may answer to the same names with other meanings."""

    def __init__(self) -> None:
        library = System.library("libc.so.6")
        # Every malloc has this function. The address of `malloc` itself may be a stub in Python's own program.
        self.is_known = _address(library, "malloc_usable_size") == _address(System.libc, "malloc_usable_size")
        # Before version 2.33, the figures wrap around at 4 GiB.
        self._bits = 64 if hasattr(library, "mallinfo2") else 32
        word = ctypes.c_uint64 if self._bits == 64 else ctypes.c_uint32
        self._read = library["mallinfo2" if self._bits == 64 else "mallinfo"]
        self._read.restype = type("Info", (ctypes.Structure,), {"_fields_": [(name, word) for name in _FIELDS]})
        self._break = ctypes.c_size_t.in_dll(library, "__curbrk")
        # The main arena lies between this address and the program's break.
        self._start = int(read_file("/proc/self/stat").rpartition(b")")[2].split()[FIELD_OF_FIRST_BREAK])
        self._arenas = 0
        self._last = MallocFigures()

    def read(self) -> MallocFigures:
        info = self._read()
        self._arenas = self._nearest(info.arena, self._arenas)
        self._last = MallocFigures(self._nearest(info.uordblks + info.hblkhd, self._last.used),
                                   self._nearest(info.fordblks, self._last.free),
                                   max(0, self._arenas - (self._break.value - self._start)))
        return self._last

    def _nearest(self, wrapped: int, before: int) -> int:
        whole = 1 << self._bits
        nearest = before + (wrapped - before + whole // 2) % whole - whole // 2
        return nearest if nearest >= 0 else nearest + whole

"""The process's environment: what `record` has put there (launch.cpp writes it), and what the agent sets for libraries.

A library reads the C library's environment, and a script reads os.environ. Only the first keeps our values, so that a
script which prints its environment, or calls setdefault, finds what it would have found.
"""

from __future__ import annotations

import _socket
import errno
import os
import sys
from itertools import count, takewhile
from typing import Any, Dict, Iterable, List, NamedTuple

from .system import System, folder_of, to_bytes, to_text

Variables = Dict[str, str]

FOLDER = folder_of(folder_of(__file__))[:-1]
PRELOAD = folder_of(__file__) + "preload.bin"
# In place of a PYTHONPATH that was not set.
FOLDER_ALONE = FOLDER + "/"
SOCKET, LOGGING, RELAY = "MEMLOG_SOCKET", "MEMLOG_LOGGING", "MEMLOG_RELAY"
# What another agent has changed for its own process, in one that was started from C and has inherited that.
INHERITED = "MEMLOG_INHERITED"
WANTS_STANDARD_ERROR, DISMISSES, HAS_LOST, HAS_LOST_TO_SIGKILL = b"e", b"d", b"l", b"k"


def parse_entries(entries: Iterable[bytes]) -> Variables:
    return {name: value for name, _, value in (to_text(entry).partition("=") for entry in entries)}


def c_environment() -> Variables:
    return parse_entries(takewhile(bool, map(System.environ.__getitem__, count())) if System.environ else ())


class Overrides:
    """Sets variables for the libraries in this process alone."""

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


class Plan(NamedTuple):
    modules: Dict[str, int]  # For TF_CPP_VMODULE.
    cpu_bfc: bool


class Plans(NamedTuple):
    by_device: List[Plan]  # In the order of Device in tf/device.h.
    cpu_pool_mib: int
    ordered_with: List[List[int]]  # The device and inode of each stream that may have step markers.
    xla_flags: str
    users_xla_folder: str  # Empty if the programs go to a folder of the recorder's.
    has_step_limit: bool  # The recorder counts the steps that the agent finds.


class Settings(NamedTuple):
    socket: str
    logging: str

    def read_plans(self) -> Plans:
        given = _decode(self.logging)
        return Plans([Plan(**plan) for plan in given.pop("plans")], **given)

    def add_to(self, variables: Variables) -> Variables:
        """What a Python needs in order to load the agent."""
        search_path = f"{FOLDER}:{variables['PYTHONPATH']}" if variables.get("PYTHONPATH") else FOLDER_ALONE
        return {**variables, "PYTHONPATH": search_path, SOCKET: self.socket, LOGGING: self.logging}

    def is_recording(self, note: bytes = b"") -> bool:
        """If it is, the recorder gets the note."""
        probe = System.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK)
        try:
            if failure := probe.connect_ex("\0" + self.socket):
                return failure != errno.ECONNREFUSED
            # The name is anyone's to take, once it is free.
            peer = probe.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)
            is_ours = int.from_bytes(peer[4:8], sys.byteorder) == System.geteuid()
            if is_ours and note:
                probe.send(note, _socket.MSG_NOSIGNAL)
            return is_ours
        finally:
            probe.close()


def take_settings(overrides: Overrides) -> Settings | None:
    """Takes them out of the job's sight. Nothing if the recording is over."""
    _restore_search_path()
    if PRELOAD in (libraries := os.environ.get("LD_PRELOAD", "")):
        _undo({"LD_PRELOAD": [libraries, libraries.replace(":" + PRELOAD, "").replace(PRELOAD, "") or None]})
    if inherited := os.environ.pop(INHERITED, ""):
        _undo(_decode(inherited))
    settings = Settings(os.environ.pop(SOCKET, ""), os.environ.pop(LOGGING, ""))
    relay = os.environ.pop(RELAY, "")
    # On another host, the relayed standard error is the only way to the recorder.
    if not settings.socket or not settings.is_recording():
        return None
    if relay:
        _leave_relay(relay, settings.socket)
    # For children that a library starts from C.
    overrides.set(dict(settings.add_to({"PYTHONPATH": os.environ.get("PYTHONPATH", "")})))
    return settings


def _decode(text: str) -> Any:
    from json import JSONDecoder  # Most processes never need it.
    return JSONDecoder().decode(text)


def _restore_search_path() -> None:
    """After `PYTHONPATH=$PYTHONPATH:src`, an empty entry would stand where ours does. That means the current folder."""
    entries = [entry for entry in os.environ.pop("PYTHONPATH", "").split(":") if entry != FOLDER]
    if len(entries) > 1 and FOLDER_ALONE in entries and FOLDER in sys.path and os.getcwd() not in sys.path:
        sys.path.insert(sys.path.index(FOLDER), os.getcwd())
    if search_path := ":".join("" if entry == FOLDER_ALONE else entry for entry in entries):
        os.environ["PYTHONPATH"] = search_path


def _undo(changes: dict[str, list[str | None]]) -> None:
    """Each has our value and the user's."""
    for name, (ours, users) in changes.items():
        if os.environ.get(name) == ours:
            os.environ.pop(name, None)
            os.environ.update({} if users is None else {name: users})


def _leave_relay(relay: str, socket: str) -> None:
    """The recorder could not tell that the agent would run, and has prepared for a process without it."""
    given = _decode(relay)
    _undo(given["changes"])
    connection = System.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    try:
        relayed = [stream for stream in (1, 2) if _identity_of(stream) == given["standard_error"]]
        if relayed:
            connection.connect("\0" + socket)
            connection.send(WANTS_STANDARD_ERROR)
            for _, _, data in connection.recvmsg(1, _socket.CMSG_LEN(4))[1]:
                own = int.from_bytes(data, sys.byteorder)
                for stream in relayed:
                    os.dup2(own, stream)
                os.close(own)
    except OSError:
        pass  # The relay still works.
    finally:
        connection.close()


def _identity_of(descriptor: int) -> list[int]:
    status = os.fstat(descriptor)
    return [status.st_dev, status.st_ino]

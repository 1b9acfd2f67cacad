"""Takes what `record` has put into the environment out of the job's sight. `job_environment.cpp` writes it."""

from __future__ import annotations

import _socket
import errno
import os
import sys
from typing import Dict, List, NamedTuple

from .environment import Overrides, Variables
from .system import System, folder_of

FOLDER = folder_of(folder_of(__file__))[:-1]
SOCKET, LOGGING, RELAY = "MEMLOG_SOCKET", "MEMLOG_LOGGING", "MEMLOG_RELAY"
WANTS_STANDARD_ERROR = b"e"


class Plan(NamedTuple):
    modules: Dict[str, int]  # For TF_CPP_VMODULE.
    cpu_bfc: bool


class Plans(NamedTuple):
    by_device: Dict[str, Plan]
    cpu_pool_mib: int
    ordered_with: List[List[int]]  # The device and inode of each stream that may have step markers.
    xla_flags: str
    users_xla_folder: str  # Empty if the programs go to a folder of the recorder's.


class Settings(NamedTuple):
    socket: str
    logging: str

    def read_plans(self) -> Plans:
        from json import JSONDecoder  # Most processes never need it.
        given = JSONDecoder().decode(self.logging)
        return Plans({device: Plan(**plan) for device, plan in given.pop("plans").items()}, **given)

    def add_to(self, variables: Variables) -> Variables:
        """What a Python needs in order to load the agent."""
        others = [variables["PYTHONPATH"]] if variables.get("PYTHONPATH") else []
        return {**variables, "PYTHONPATH": ":".join([FOLDER, *others]), SOCKET: self.socket, LOGGING: self.logging}

    def is_recording(self) -> bool:
        probe = System.socket(_socket.AF_UNIX, _socket.SOCK_STREAM | _socket.SOCK_NONBLOCK)
        try:
            return probe.connect_ex("\0" + self.socket) != errno.ECONNREFUSED
        finally:
            probe.close()


def take_settings(overrides: Overrides) -> Settings | None:
    """Nothing if the recording is over."""
    others = [entry for entry in os.environ.pop("PYTHONPATH", "").split(":") if entry != FOLDER]
    if any(others) or len(others) > 1:
        os.environ["PYTHONPATH"] = ":".join(others)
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


def _leave_relay(relay: str, socket: str) -> None:
    """The recorder could not tell that the agent would run, and has prepared for a process without it."""
    from json import JSONDecoder
    given = JSONDecoder().decode(relay)
    for name, (ours, users) in given["changes"].items():
        if os.environ.get(name) == ours:
            os.environ.pop(name, None)
            os.environ.update({} if users is None else {name: users})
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

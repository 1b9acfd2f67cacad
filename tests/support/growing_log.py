"""Logs that a test writes bit by bit, as a recorder or a job would, for `memlog watch` to follow."""

import fcntl
import os
import struct

from program import DATA, allocation, memlog

LEAKING = DATA / "manual/leaking.pb.zst"


def recording(path=LEAKING):
    """Its bytes, unpacked."""
    return memlog("convert", path).stdout


def part_of(content, share):
    """It will mostly end inside a record."""
    return content[:int(len(content) * share)]


def leaking_steps(first, last, kernel="keep"):
    """A text log in which each step keeps 1 MiB."""
    return b"".join(b"step %d\n" % step + allocation(kernel, step, 1 << 20, step) for step in range(first, last + 1))


class Recorder:
    """Holds the lock that `memlog record` holds, on a file that it leaves as it is until it writes."""

    def __init__(self, path, content=b""):
        self.descriptor = os.open(path, os.O_WRONLY | os.O_CREAT)
        fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 2**63 - 2, 1, 0))
        self.written = 0
        self.write_up_to(content)

    def write_up_to(self, content):
        """`content` begins with all that it has written."""
        self.written += os.write(self.descriptor, content[self.written:])
        return self

    def empty_the_file(self):
        os.ftruncate(self.descriptor, 0)

    def fold(self, path, content):
        folded = Recorder(f"{path}.new", content)
        os.rename(f"{path}.new", path)
        self.close()
        return folded

    def close(self):
        if self.descriptor is not None:
            os.close(self.descriptor)
        self.descriptor = None

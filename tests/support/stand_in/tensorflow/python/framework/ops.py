import ctypes
import itertools
import threading
import types

import numpy  # noqa: F401

libc = ctypes.PyDLL(None)
stderr = ctypes.c_void_p.in_dll(libc, "stderr")
getenv = libc.getenv
getenv.restype = ctypes.c_char_p
LEVEL = int(getenv(b"TF_CPP_MIN_LOG_LEVEL") or 0)
IDS = itertools.count(1)


def log(severity, file, text):
    if "IWEF".index(severity) >= LEVEL:
        thread = f" {threading.get_native_id():7}" if getenv(b"TF_CPP_LOG_THREAD_ID") else ""
        libc.fputs(f"2025-01-01 00:00:00.000001: {severity}{thread} {file}:1] {text}\n".encode(), stderr)


class Graph:
    def _create_op_helper(self):
        pass


class EagerTensor:
    dtype = types.SimpleNamespace(size=1)

    def __init__(self, size):
        self._id = next(IDS)
        self.size = size
        self.address = self._id << 28
        if b"bfc_allocator=3" in (getenv(b"TF_CPP_VMODULE") or b""):
            log("I", "bfc_allocator.cc", f"AllocateRaw GPU_0_bfc  {size} {self.address:#x}")

    def _num_elements(self):
        return self.size

    def _datatype_enum(self):
        return 1

    def __add__(self, other):
        from tensorflow import op
        return op("AddV2")

    __radd__ = __add__

    def __del__(self, getenv=getenv, log=log):
        modules = getenv(b"TF_CPP_VMODULE") or b""
        if b"log_memory=2" in modules:
            log("I", "log_memory.cc", "__LOG_MEMORY__ MemoryLogTensorDeallocation "
                f'{{ allocation_id: {self._id} allocator_name: "GPU_0_bfc" }}')
        if b"bfc_allocator=3" in modules:
            log("I", "bfc_allocator.cc", f"DeallocateRaw GPU_0_bfc {self.size}")

"""All that the agent asks of a tensor.

Asking an asynchronous one for its shape or address waits for it, with the GIL held, and it may take Python to make it.
So once the job has run anything asynchronously, neither is asked for.
"""

from __future__ import annotations

import ctypes
import sys
from typing import Any, Callable, Iterable

from ..channel import Channel, message
from ..patching import Switch, is_meant_for_job
from ..system import System

KERAS_BATCH_SIZE = 32

# A prototype of our own, since ctypes shares the settings of a library's functions with the job.
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", System.libc))
_word_at = ctypes.c_size_t.from_address


def is_eager(value: object) -> bool:
    return type(value).__name__ == "EagerTensor"


def ids_of(values: Iterable[Any]) -> list[int]:
    return [getattr(value, "_id", 0) for value in values if is_eager(value)]


def _batch_size_in_call(given: dict[str, Any]) -> int:
    """From the arguments of `fit`, `evaluate` or `predict`. 0 for data that does not say, such as a generator."""
    source: Any = given.get("x")
    if type(source).__module__.startswith("tensorflow.python.data"):
        while source is not None and "_batch_size" not in vars(source):
            source = None if "Unbatch" in type(source).__name__ else vars(source).get("_input_dataset")
        size = source._batch_size if source is not None else None
        return int(size._numpy()) if size is not None and is_eager(size) else 0
    while type(source) in (dict, list, tuple):
        source = next(iter(source.values() if type(source) is dict else source), None)
    if type(source).__name__ not in ("ndarray", "EagerTensor", "DataFrame"):
        return 0
    return int(min(given.get("batch_size") or KERAS_BATCH_SIZE, len(source)))


class EagerTensors:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.may_be_pending = False
        self._batch_switch = Switch("batch sizes", channel)
        self._size_switch = Switch("the sizes of results", channel)
        self._functions: dict[str, Callable[..., Any]] = {}

    def note_mode(self, is_asynchronous: bool) -> None:
        self.may_be_pending = self.may_be_pending or bool(is_asynchronous)

    def begin_scan(self) -> type | None:
        ops = sys.modules.get("tensorflow.python.framework.ops")
        return None if ops is None else ops.EagerTensor

    def identify(self, tensors: list[Any]) -> dict[str, list[int]]:
        return {"address": [self._address_of(each) for each in tensors if is_eager(each)]}

    def is_view(self, array: object) -> bool:
        return False

    def _address_of(self, tensor: object) -> int:
        """The first word of the tensor's DLPack form, which copies nothing."""
        to_capsule = self._function("TFE_ToDlpackCapsule")
        if self.may_be_pending:
            return 0
        try:
            capsule = to_capsule(tensor)
        except Exception as error:
            if is_meant_for_job(error):
                raise
            return 0  # Strings, resources and variants have no such form.
        return _word_at(_capsule_pointer(capsule, b"dltensor")).value

    def bytes_of(self, result: object) -> int:
        """0 if it cannot be asked."""
        if self.may_be_pending or not self._size_switch.on:
            return 0
        tensors: list[Any] = result if isinstance(result, list) else [result]
        try:
            return sum(tensor._num_elements() * tensor.dtype.size for tensor in tensors if is_eager(tensor))
        except (AttributeError, TypeError) as error:
            self._size_switch.fail(error)
            return 0

    def is_tape_recording(self) -> bool:
        return not self._function("TFE_Py_TapeSetIsEmpty")()

    def report_batch(self, values: Iterable[Any]) -> None:
        """The first dimension of the first tensor that has one."""
        shapes = (value._shape_tuple() for value in values if is_eager(value))
        self._report_size(lambda: next((shape[0] for shape in shapes if shape), 0))

    def report_batch_of_keras(self, given: dict[str, Any]) -> None:
        self._report_size(lambda: _batch_size_in_call(given))

    def _report_size(self, find: Callable[[], int]) -> None:
        def report() -> None:
            if size := find():
                self._channel.send(message("batch", size=size))

        if not self.may_be_pending:
            self._batch_switch.run(report)

    def _function(self, name: str) -> Callable[..., Any]:
        """From the library itself, as a test replaces only the name that TensorFlow's own code calls."""
        if name not in self._functions:
            module = sys.modules.get("tensorflow.python._pywrap_tfe") or sys.modules["tensorflow.python.pywrap_tfe"]
            self._functions[name] = getattr(module, name)
        return self._functions[name]

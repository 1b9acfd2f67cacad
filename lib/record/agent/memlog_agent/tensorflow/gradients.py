"""Tells the ops of an eager backward pass, and finds the layer of the forward op that each comes from."""

from __future__ import annotations

from types import FrameType
from typing import Iterable

from ..frames import variables_of
from ..stack import FrameReader, Layer, Where
from .tensors import ids_of

# More tensors than one forward pass makes. It bounds a tape whose gradient is never taken.
MOST_REMEMBERED_TENSORS = 100_000


class Gradients:
    def __init__(self) -> None:
        self._by_tensor: dict[tuple[str, int], Layer] = {}
        self._going_backward = False

    def reader_for(self, file: str) -> FrameReader | None:
        return self._in_gradient if file.endswith("/eager/backprop.py") else None

    def note_forward_op(self, op: str, tensor_ids: Iterable[int], layer: Layer) -> None:
        if self._going_backward or len(self._by_tensor) > MOST_REMEMBERED_TENSORS:
            self._by_tensor.clear()
            self._going_backward = False
        for tensor_id in tensor_ids:
            self._by_tensor[op, tensor_id] = layer

    def of_forward_op(self, op: str, tensor_ids: Iterable[int]) -> Layer | None:
        """A gradient function is given its op's type, and those of its tensors that it needs."""
        self._going_backward = True
        return next(filter(None, (self._by_tensor.get((op, tensor_id)) for tensor_id in tensor_ids)), None)

    def _in_gradient(self, frame: FrameType, where: Where) -> Where:
        # The tape itself adds up the gradients of a tensor that was used twice.
        if frame.f_code.co_name == "gradient":
            return where._replace(gradient=True)
        if frame.f_code.co_name != "_gradient_function":
            return where
        given = variables_of(frame)
        tensors = [*(given.get("outputs") or ()), *(given.get("inputs") or ())]
        layer = self.of_forward_op(given.get("op_name", ""), ids_of(tensors))
        where = where._replace(gradient=True)
        return where if layer is None else where.in_layer(layer)

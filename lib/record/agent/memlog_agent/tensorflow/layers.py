"""Finds the Keras layer that an op, a gradient or a weight belongs to, from the libraries' frames above it."""

from __future__ import annotations

import re
from types import FrameType
from typing import Iterable

from ..frames import callers_of, variables_of
from ..holders import is_model
from ..stack import FrameReader, Layer, Where
from ..user_code import UserCode
from ..weak_notes import WeakNotes
from .tensors import ids_of

# More tensors than one forward pass makes. It bounds a tape whose gradient is never taken.
MOST_REMEMBERED_TENSORS = 100_000

LAYER_FILES = ("/layers/layer.py", "/engine/base_layer.py")
GRADIENT_FILE = "/eager/backprop.py"
OPTIMIZER_FILE = re.compile(r"/(optimizers|optimizer_v2)/(\w+/)?\w+\.py$|/training/(optimizer|slot_creator)\.py$")
# These of an optimizer's methods may run the forward pass.
NOT_THE_UPDATE = ("minimize", "compute_gradients", "_compute_gradients")
# The methods that work on one weight, and what the versions of Keras call it.
WEIGHT_ARGUMENTS = {"update_step": ("variable",), "add_slot": ("var",), "apply_grad_to_update_var": ("var",),
                    "add_variable_from_reference": ("reference_variable", "model_variable")}


def is_in_build_of_sequential(frame: FrameType | None) -> bool:
    """Keras 3 makes a model inside a Sequential, and a new one for each layer that is added."""
    return any(each.f_code.co_name == "build" and each.f_code.co_filename.endswith("sequential.py")
               for each in callers_of(frame))


class Layers:
    """What is known of each layer, and of the eager ops that its gradients will come from."""

    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        self._made_at: WeakNotes[str] = WeakNotes()
        self._by_weight: WeakNotes[Layer] = WeakNotes()
        self._by_tensor: dict[tuple[str, int], Layer] = {}
        self._going_backward = False
        self._kinds: WeakNotes[tuple[bool, bool]] = WeakNotes()

    def note_made(self, layer: object, source: str) -> None:
        self._made_at.set(layer, source)

    def note_weight(self, variable: object, layer: Layer) -> None:
        self._by_weight.set(variable, layer)

    def of_weight(self, variable: object) -> Layer | None:
        """Keras 3 wraps TensorFlow's variable, and so does Keras 2 for mixed precision."""
        names = getattr(variable, "__dict__", {})
        return self._by_weight.get(variable) or self._by_weight.get(names.get("_value", names.get("_variable")))

    def describe(self, layer: object) -> Layer:
        # Not through a property, which may be the user's code.
        names = vars(layer)
        name = names.get("name") or names.get("_name")
        kind = self._kinds.get(type(layer))
        if kind is None:
            kind = self._kinds.set(type(layer), (not self._user_code.wrote_class(type(layer)), is_model(layer)))
        is_built_in, is_a_model = kind
        source = (self._made_at.get(layer) or "") if is_built_in else ""
        return Layer(name if isinstance(name, str) else "", source, is_built_in and not is_a_model)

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


class TensorFlowFrames:
    """What a frame of TensorFlow's or Keras's says of the ops that run below it: their layer and their pass."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers

    def reader_for(self, file: str) -> FrameReader | None:
        if "__autograph_generated_file" in file:
            return lambda frame, where: where._replace(converted=True)
        if file.endswith(LAYER_FILES):
            return self._in_layer
        if file.endswith(GRADIENT_FILE):
            return self._in_gradient
        return self._in_optimizer if OPTIMIZER_FILE.search(file) else None

    def _in_layer(self, frame: FrameType, where: Where) -> Where:
        method = frame.f_code.co_name
        if method == "add_weight":
            where = where._replace(makes_weight=True)
        elif method != "__call__":
            return where
        if where.layer is not None and where.layer.hides_its_parts:
            return where
        layer = variables_of(frame).get("self")
        return where if layer is None else where.in_layer(self._layers.describe(layer))

    def _in_optimizer(self, frame: FrameType, where: Where) -> Where:
        method = frame.f_code.co_name
        if method in NOT_THE_UPDATE:
            return where
        if not where.optimizer:
            where = where._replace(optimizer=True)
        if method not in WEIGHT_ARGUMENTS:
            return where
        given = variables_of(frame)
        layer = next((self._layers.of_weight(given[name]) for name in WEIGHT_ARGUMENTS[method] if name in given), None)
        return where if layer is None else where.in_layer(layer)

    def _in_gradient(self, frame: FrameType, where: Where) -> Where:
        # The tape itself adds up the gradients of a tensor that was used twice.
        if frame.f_code.co_name == "gradient":
            return where._replace(gradient=True)
        if frame.f_code.co_name != "_gradient_function":
            return where
        given = variables_of(frame)
        tensors = [*(given.get("outputs") or ()), *(given.get("inputs") or ())]
        layer = self._layers.of_forward_op(given.get("op_name", ""), ids_of(tensors))
        where = where._replace(gradient=True)
        return where if layer is None else where.in_layer(layer)

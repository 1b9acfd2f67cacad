"""What a frame of TensorFlow's or Keras's says of the ops that run below it: their layer and their pass."""

from __future__ import annotations

import re
from types import FrameType
from typing import Callable

from ..frames import variables_of
from ..stack import Where
from .layers import Layers
from .tensors import ids_of

LAYER_FILES = ("/layers/layer.py", "/engine/base_layer.py")
GRADIENT_FILE = "/eager/backprop.py"
OPTIMIZER_FILE = re.compile(r"/(optimizers|optimizer_v2)/(\w+/)?\w+\.py$|/training/(optimizer|slot_creator)\.py$")
# These of an optimizer's methods may run the forward pass.
NOT_THE_UPDATE = ("minimize", "compute_gradients", "_compute_gradients")
# The methods that work on one weight, and what the versions of Keras call it.
WEIGHT_ARGUMENTS = {"update_step": ("variable",), "add_slot": ("var",), "apply_grad_to_update_var": ("var",),
                    "add_variable_from_reference": ("reference_variable", "model_variable")}


class TensorFlowFrames:
    def __init__(self, layers: Layers) -> None:
        self._layers = layers

    def reader_for(self, file: str) -> Callable[[FrameType, Where], Where] | None:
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

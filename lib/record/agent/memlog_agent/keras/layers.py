"""Finds the Keras layer that an op or a weight belongs to, from Keras's frames above it."""

from __future__ import annotations

import re
from types import FrameType
from weakref import ref

from ..channel import Channel, message
from ..frames import callers_of, variables_of
from ..holders import is_model
from ..stack import FrameReader, Layer, Where
from ..system import System
from ..user_code import UserCode
from ..weak_notes import WeakNotes

LAYER_FILES = ("/layers/layer.py", "/engine/base_layer.py")
OPTIMIZER_FILE = re.compile(r"/(optimizers|optimizer_v2)/(\w+/)?\w+\.py$|/training/(optimizer|slot_creator)\.py$")
# These of an optimizer's methods may run the forward pass.
NOT_THE_UPDATE = ("minimize", "compute_gradients", "_compute_gradients")
# The methods that work on one weight, and what the versions of Keras call it.
WEIGHT_ARGUMENTS = {"update_step": ("variable",), "add_slot": ("var",), "apply_grad_to_update_var": ("var",),
                    "add_variable_from_reference": ("reference_variable", "model_variable")}


def _is_in_build_of_sequential(frame: FrameType | None) -> bool:
    """Keras 3 makes a model inside a Sequential, and a new one for each layer that is added."""
    return any(each.f_code.co_name == "build" and each.f_code.co_filename.endswith("sequential.py")
               for each in callers_of(frame))


class Layers:
    def __init__(self, channel: Channel, user_code: UserCode) -> None:
        self._channel = channel
        self._user_code = user_code
        self._made: WeakNotes[tuple[ref[object], str]] = WeakNotes()
        self._by_weight: WeakNotes[Layer] = WeakNotes()
        self._kinds: WeakNotes[tuple[bool, bool]] = WeakNotes()

    def add(self, where: Where, layer: object) -> None:
        if isinstance(layer, BaseException):
            return
        self._made.set(layer, (ref(layer), where.source))
        if is_model(layer) and not _is_in_build_of_sequential(System.frame()):
            self._channel.send(message("model_made", source=where.user_line))

    def living(self) -> list[Layer]:
        layers = (reference() for reference, _ in self._made.all())
        return [self.describe(layer) for layer in layers if layer is not None]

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
        made = self._made.get(layer)
        source = made[1] if is_built_in and made else ""
        return Layer(name if isinstance(name, str) else "", source, is_built_in and not is_a_model)


class KerasFrames:
    """What a frame of Keras's says of the ops that run below it: their layer, and whether an optimizer runs them."""

    def __init__(self, layers: Layers) -> None:
        self._layers = layers

    def reader_for(self, file: str) -> FrameReader | None:
        if file.endswith(LAYER_FILES):
            return self._in_layer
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

"""What is known of each Keras layer, and of the eager ops that its gradients will come from."""

from __future__ import annotations

from types import FrameType
from typing import Iterable

from ..frames import callers_of
from ..stack import Layer
from ..user_code import UserCode
from ..weak_notes import WeakNotes

# More tensors than one forward pass makes. It bounds a tape whose gradient is never taken.
MOST_REMEMBERED_TENSORS = 100_000


def is_model(layer: object) -> bool:
    return any(kind.__name__ == "Model" for kind in type(layer).__mro__)


def is_in_build_of_sequential(frame: FrameType | None) -> bool:
    """Keras 3 makes a model inside a Sequential, and a new one for each layer that is added."""
    return any(each.f_code.co_name == "build" and each.f_code.co_filename.endswith("sequential.py")
               for each in callers_of(frame))


class Layers:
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

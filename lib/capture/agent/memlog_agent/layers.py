"""What is known of each Keras layer, and of the eager ops that its gradients will come from."""

from __future__ import annotations

import weakref
from typing import Any, Iterable, NamedTuple

from .user_code import UserCode

# More tensors than one forward pass makes. It bounds a tape whose gradient is never taken.
MOST_REMEMBERED_TENSORS = 100_000


class Layer(NamedTuple):
    name: str
    source: str  # Where it was made, if it is built in. The ops of the user's own layers have their own lines.
    hides_its_parts: bool  # The user knows an LSTM, and not its cell.

    def for_gradient_of(self, line: str) -> Layer:
        """The gradient of an op in the user's own layer belongs to that op's line."""
        return self if self.source else self._replace(source=line)


def is_model(layer: object) -> bool:
    return any(kind.__name__ == "Model" for kind in type(layer).__mro__)


class Layers:
    def __init__(self, user_code: UserCode) -> None:
        self._user_code = user_code
        # By identity, since a layer of the user's may define equality.
        self._made_at: dict[int, tuple[str, weakref.ref[Any]]] = {}
        self._by_tensor: dict[tuple[str, int], Layer] = {}
        self._going_backward = False
        self._kinds: weakref.WeakKeyDictionary[type, tuple[bool, bool]] = weakref.WeakKeyDictionary()

    def note_made(self, layer: object, source: str) -> None:
        key = id(layer)
        made_at = self._made_at
        made_at[key] = (source, weakref.ref(layer, lambda _: made_at.pop(key, None)))

    def describe(self, layer: object) -> Layer:
        # Not through a property, which may be the user's code.
        names = vars(layer)
        name = names.get("name") or names.get("_name")
        kind = self._kinds.get(type(layer))
        if kind is None:
            kind = self._kinds[type(layer)] = (not self._user_code.wrote_class(type(layer)), is_model(layer))
        is_built_in, is_a_model = kind
        made = self._made_at.get(id(layer))
        source = made[0] if made is not None and is_built_in else ""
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

"""Reports each variable's size, without reading it: a read can copy the whole variable."""

from __future__ import annotations

from itertools import count
from typing import Any
from weakref import ref

from ..channel import Channel, message
from ..stack import Where
from .layers import Layers


class Variables:
    def __init__(self, channel: Channel, layers: Layers) -> None:
        self._channel = channel
        self._layers = layers
        self._numbers = count(1)
        self._watched: list[ref[object]] = []
        self._tidy_at = 0

    def report(self, variable: Any, where: Where) -> None:
        elements = variable._shape.num_elements()
        if not elements or not variable._dtype.size:
            return
        number = next(self._numbers)
        if where.layer is not None and not where.optimizer:
            self._layers.note_weight(variable, where.layer.for_gradient_of(where.source))
        self._channel.send(message("variable", id=number, name=variable._handle_name.rpartition(":")[0],
                                   bytes=elements * variable._dtype.size, of_optimizer=where.optimizer,
                                   source=where.source, layer=where.layer.name if where.layer else ""))
        if len(self._watched) > self._tidy_at:
            self._watched = [each for each in self._watched if each() is not None]
            self._tidy_at = 2 * len(self._watched)
        self._watched.append(ref(variable, self._channel.sender_of(message("variable_gone", id=number))))

"""Reports each variable's size, without reading it: a read can copy the whole variable."""

from __future__ import annotations

import functools
import itertools
import weakref
from typing import Any

from .channel import Channel, message
from .layers import Layers
from .patching import Switch
from .stack import Where


class Variables:
    def __init__(self, channel: Channel, layers: Layers) -> None:
        self._channel = channel
        self._layers = layers
        self._switch = Switch("variables", channel)
        self._numbers = itertools.count(1)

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
        tell = functools.partial(self._channel.send, message("variable_gone", id=number))
        weakref.finalize(variable, self._switch.run, tell).atexit = False

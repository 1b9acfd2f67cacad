"""Numbers the places at which ops run, so that each is spelled out only once."""

from __future__ import annotations

import itertools

from .channel import Channel, message
from .stack import Where


class Sites:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._numbers = itertools.count(1)
        self._known: dict[tuple[str, str, str, int, bool], int] = {}

    def number_of(self, op: str, where: Where) -> int:
        layer = where.layer.name if where.layer else ""
        loop = where.loop.number if where.loop else 0
        key = (op, where.source, layer, loop, where.gradient)
        number = self._known.get(key)
        if number is None:
            number = next(self._numbers)
            self._channel.send(message("op_site", id=number, op=op, source=where.source, layer=layer, loop=loop,
                                       gradient=where.gradient))
            self._known[key] = number
        return number

"""Numbers the places at which ops run, so that each is spelled out only once."""

from __future__ import annotations

from itertools import count
from typing import Callable

from .channel import Channel, message
from .stack import Where


class Sites:
    def __init__(self, channel: Channel) -> None:
        self.on_new_op: Callable[[str], object] = lambda op: None
        self._channel = channel
        self._numbers = count(1)
        self._known: dict[tuple[str, Where], int] = {}

    def restart_after_fork(self) -> None:
        self._known.clear()

    def number_of(self, op: str, where: Where) -> int:
        number = self._known.get((op, where))
        if number is None:
            self.on_new_op(op)
            number = next(self._numbers)
            self._channel.send(message("op_site", id=number, op=op, source=where.source,
                                       layer=where.layer.name if where.layer else "",
                                       loop=where.loop.number if where.loop else 0, gradient=where.gradient,
                                       optimizer=where.optimizer))
            self._known[op, where] = number
        return number

"""Numbers the places at which ops run, so that each is spelled out only once."""

from __future__ import annotations

import itertools

from .channel import Channel, message
from .stack import Where

SPARSE_OPS = ("ResourceGather", "ResourceScatter", "ResourceSparse")


class Sites:
    def __init__(self, channel: Channel) -> None:
        self.has_sparse_access = False
        self._channel = channel
        self._numbers = itertools.count(1)
        self._known: dict[tuple[str, Where], int] = {}

    def restart_after_fork(self) -> None:
        self._known.clear()

    def number_of(self, op: str, where: Where) -> int:
        number = self._known.get((op, where))
        if number is None:
            if op.startswith(SPARSE_OPS):
                self.has_sparse_access = True
            number = next(self._numbers)
            self._channel.send(message("op_site", id=number, op=op, source=where.source,
                                       layer=where.layer.name if where.layer else "",
                                       loop=where.loop.number if where.loop else 0, gradient=where.gradient,
                                       optimizer=where.optimizer))
            self._known[op, where] = number
        return number

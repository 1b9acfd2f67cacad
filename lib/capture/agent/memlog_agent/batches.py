"""Reports the first dimension of the tensors that may be a batch."""

from __future__ import annotations

from typing import Any, Iterable

from .channel import Channel, message


def report_batch(channel: Channel, values: Iterable[Any]) -> None:
    for value in values:
        if type(value).__name__ == "EagerTensor" and (shape := value._shape_tuple()):
            channel.send(message("batch", size=shape[0]))
            return

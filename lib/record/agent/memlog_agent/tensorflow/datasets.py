"""Asks each dataset that keeps its elements how many it will keep."""

from __future__ import annotations

import sys
from typing import Any

from ..channel import Channel, message
from ..stack import Where
from .tensors import EagerTensors, is_eager

# A value of tf.data.Dataset.cardinality.
INFINITE = -1


class Datasets:
    def __init__(self, channel: Channel, tensors: EagerTensors) -> None:
        self._channel = channel
        self._tensors = tensors

    def add_buffer(self, where: Where, dataset: Any) -> None:
        """For a cache or a shuffle buffer that has just been made."""
        names = vars(dataset)
        handle = names.get("_variant_tensor_attr")
        if not is_eager(handle) or self._tensors.may_be_pending:
            return
        if "_filename" in names and names["_filename"]._numpy():
            return
        size = int(sys.modules["tensorflow.python.ops.gen_dataset_ops"].dataset_cardinality(handle)._numpy())
        limits = [size] if "_filename" in names else [size, int(names["_buffer_size"]._numpy())]
        elements = min((limit for limit in limits if limit > 0), default=0)
        if elements == 0 and size == INFINITE:
            return  # It has no bound.
        shapes = zip(dataset._flat_shapes, dataset._flat_types)
        tensor_bytes = [(shape.num_elements() or 0) * dtype.size for shape, dtype in shapes]
        self._channel.send(message("dataset_buffer", source=where.user_line, elements=elements,
                                   tensor_bytes=tensor_bytes, is_cache="_filename" in names))

"""Reports each op and function that Python calls. This is what the agent costs, so it makes as few calls as it can."""

from __future__ import annotations

import os
import sys
import threading
from time import monotonic
from types import FrameType
from typing import Any, Callable, Iterable, Optional, Tuple

from . import xla_flags
from .batches import report_batch
from .channel import Channel
from .eager_records import log_eager_ops_if_untraced
from .host import HostMemory
from .layers import Layers
from .patching import Arguments, Switch
from .sites import Sites
from .stack import Stack, Where

BegunOp = Optional[Tuple[str, Where]]

# TensorFlow keeps a tensor for each Python number that it has met, so only the first use of one allocates.
CACHED_NUMBERS = (int, float, bool)
MOST_REMEMBERED_NUMBERS = 1024


def _takes_a_batch(op: str, where: Where) -> bool:
    if where.gradient or where.optimizer or where.makes_weight:
        return False
    return where.layer is not None or op.startswith("__inference_")


class ThreadLines(threading.local):
    def __init__(self) -> None:
        self.begins: dict[tuple[str, Where], bytes] = {}
        self.end = b""


class Ops:
    def __init__(self, channel: Channel, stack: Stack, sites: Sites, layers: Layers, host: HostMemory,
                 on_error: Callable[[BaseException, Where], None]) -> None:
        self.has_run_any = False
        self._channel = channel
        self._write = channel.write
        self._stack = stack
        self._sites = sites
        self._layers = layers
        self._host = host
        self._on_error = on_error
        self._lines = ThreadLines()
        self._numbers: set[object] = set()
        self._seen_fetches: set[BegunOp] = set()
        self._eager_records = Switch("eager records", channel)

    def restart_after_fork(self) -> None:
        self.has_run_any = False
        self._lines = ThreadLines()

    def begin(self, caller: FrameType, given: Arguments) -> BegunOp:
        """`given` is the context, the op's type, and its operands among other things."""
        op = given[1]
        # A fifth of an optimizer's ops only read a variable, which allocates nothing until it is accessed sparsely.
        if op == "ReadVariableOp" and not self._sites.has_sparse_access:
            return None
        where = self._stack.locate(caller)
        begun = (op, where)
        line = self._lines.begins.get(begun) or self._first_line_for(op, where, given)
        # Outside any loop that can be seen, the calls of a function may be the steps.
        if monotonic() >= self._host.due or (where.loop is None and op.startswith("__inference_")):
            self._host.sample()
        if where.layer is not None and not where.optimizer:
            self._note_forward_op(op, where, given)
        self._write(line)
        return begun

    def begin_slow(self, caller: FrameType, given: Arguments) -> BegunOp:
        """For functions, and the ops whose arguments need converting."""
        return self.begin(caller, (None, os.fsdecode(given[2]), *given[3]))

    def begin_constant(self, caller: FrameType, given: Arguments) -> BegunOp:
        if given and type(given[0]) in CACHED_NUMBERS:
            if given[0] in self._numbers:
                return None
            if len(self._numbers) < MOST_REMEMBERED_NUMBERS:
                self._numbers.add(given[0])
        return self.begin(caller, (None, "Const"))

    def end(self, begun: BegunOp, outcome: object) -> None:
        if begun is None or not self._lines.end:  # The latter after a fork inside the op.
            return
        self._write(self._lines.end)
        if isinstance(outcome, BaseException):
            self._on_error(outcome, begun[1])
        elif begun[1].layer is not None and not begun[1].optimizer:
            self._note_forward_op(*begun, outcome if isinstance(outcome, list) else [outcome])
        elif begun[0] == "IteratorGetNext" and begun not in self._seen_fetches and isinstance(outcome, list):
            self._seen_fetches.add(begun)
            report_batch(self._channel, outcome)

    def _first_line_for(self, op: str, where: Where, given: Arguments) -> bytes:
        if not self.has_run_any:
            xla_flags.join_with_scripts()
        self.has_run_any = True
        if where.loop is not None and _takes_a_batch(op, where):
            report_batch(self._channel, given)
        self._eager_records.run(self._set_up_eager_records)
        line = self._channel.line(f"op_begin {{ site: {self._sites.number_of(op, where)} }}")
        self._lines.end = self._channel.line("op_end { }")
        self._write = self._channel.write
        if not self._eager_records.on:
            self._lines.begins[op, where] = line
        return line

    def _set_up_eager_records(self) -> None:
        if log_eager_ops_if_untraced():
            self._eager_records.on = False

    def _note_forward_op(self, op: str, where: Where, values: Iterable[Any]) -> None:
        if where.layer is None or where.gradient or sys.modules["tensorflow.python.pywrap_tfe"].TFE_Py_TapeSetIsEmpty():
            return
        ids = [value._id for value in values if type(value).__name__ == "EagerTensor"]
        self._layers.note_forward_op(op, ids, where.layer.for_gradient_of(where.source))

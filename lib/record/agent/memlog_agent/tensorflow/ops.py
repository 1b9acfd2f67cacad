"""Reports each op and function that Python calls. This is what the agent costs, so it makes as few calls as it can."""

from __future__ import annotations

from types import FrameType
from typing import Any, Iterable, Optional, Tuple

from ..channel import message
from ..core import Core
from ..holders import LargeResults
from ..loops import BATCHES
from ..patching import Arguments, Switch
from ..stack import Where
from ..system import System, to_text
from .gradients import Gradients
from .leftovers import Leftovers
from .tensors import EagerTensors, ids_of

BegunOp = Optional[Tuple[str, Where]]

# TensorFlow keeps a tensor for each Python number that it has met, so only the first use of one allocates.
CACHED_NUMBERS = (int, float, bool)
MOST_REMEMBERED_NUMBERS = 1024
SPARSE_OPS = ("ResourceGather", "ResourceScatter", "ResourceSparse")
# TensorFlow's status codes.
RESOURCE_EXHAUSTED = 8
OUT_OF_RANGE = 11
# As kLargePythonData in books.h.
LARGE_DATA = 1 << 16


def _takes_a_batch(op: str, where: Where) -> bool:
    if where.gradient or where.optimizer or where.makes_weight:
        return False
    return where.layer is not None or op.startswith("__inference_")


class Ops:
    def __init__(self, core: Core, gradients: Gradients, tensors: EagerTensors, leftovers: Leftovers) -> None:
        self._leftovers = leftovers
        self._growth = core.growth
        self._core = core
        self._write = core.channel.write
        self._stack = core.stack
        self._sites = core.sites
        self._host = core.host
        self._gradients = gradients
        self._tensors = tensors
        self._begins: dict[tuple[str, Where], bytes] = {}
        self._numbers: set[object] = set()
        self._seen_fetches: set[BegunOp] = set()
        self._gradient_switch = Switch("the layers of gradients", core.channel)
        self._has_sparse_access = False
        self._largest_data: dict[str, int] = {}
        self._is_new_site = False
        self._large_results = LargeResults()
        core.sites.on_new_op = self._note_kind
        core.after_fork.append(self._begins.clear)

    def begin(self, caller: FrameType, given: Arguments) -> BegunOp:
        """`given` is the context, the op's type, and its operands among other things."""
        op = given[1]
        # A fifth of an optimizer's ops only read a variable, which allocates nothing until it is accessed sparsely.
        if op == "ReadVariableOp" and not self._has_sparse_access:
            return None
        if self._large_results.is_scan_due:
            self._large_results.is_scan_due = False
            self._core.scan()
        where = self._stack.locate(caller)
        begun = (op, where)
        line = self._begins.get(begun) or self._first_line_for(op, where, given)
        # Outside any loop that can be seen, the calls of a function may be the steps.
        if System.monotonic() >= self._host.due or (where.loop is None and op.startswith("__inference_")):
            self._host.sample()
        if where.layer is not None and not where.optimizer:
            self._note_forward_op(op, where, given)
        self._write(line)
        if self._growth.is_measuring:
            self._leftovers.begin_op(begun, line, given)
        return begun

    def begin_slow(self, caller: FrameType, given: Arguments) -> BegunOp:
        """For functions, and the ops whose arguments need converting."""
        op = given[2] if isinstance(given[2], str) else to_text(given[2])
        return self.begin(caller, (None, op, *given[3]))

    def begin_constant(self, caller: FrameType, given: Arguments) -> BegunOp:
        if given and type(given[0]) in CACHED_NUMBERS:
            if given[0] in self._numbers:
                return None
            if len(self._numbers) < MOST_REMEMBERED_NUMBERS:
                self._numbers.add(given[0])
        return self.begin(caller, (None, "Const"))

    def end(self, begun: BegunOp, outcome: object) -> None:
        if begun is None or not self._begins:  # The latter after a fork inside the op.
            return
        if self._leftovers.measured:
            self._leftovers.end_op(begun, outcome)
        self._write(b"op_end { }")
        if begun[0] == "Const":
            self._note_data(begun[1].user_line, self._tensors.bytes_of(outcome))
        if self._is_new_site:
            self._note_first_result(begun[1], outcome)
        if isinstance(outcome, BaseException):
            self._on_error(outcome, begun[1])
        elif begun[1].layer is not None and not begun[1].optimizer:
            self._note_forward_op(*begun, outcome if isinstance(outcome, list) else [outcome])
        elif begun[0] == "IteratorGetNext" and begun not in self._seen_fetches and isinstance(outcome, list):
            self._seen_fetches.add(begun)
            self._tensors.report_batch(outcome)

    def _note_data(self, line: str, size: int) -> None:
        if size >= LARGE_DATA and size > (before := self._largest_data.get(line, 0)):
            self._largest_data[line] = size
            self._core.channel.send(message("python_data", more_bytes=size - before))

    def _note_first_result(self, where: Where, outcome: object) -> None:
        self._is_new_site = False
        # What a library makes for itself has no variable of the user's.
        is_users = where.source == where.user_line and not (where.gradient or where.optimizer or where.makes_weight)
        if is_users:
            self._large_results.note(self._tensors.bytes_of(outcome))

    def _note_kind(self, op: str) -> None:
        self._has_sparse_access = self._has_sparse_access or op.startswith(SPARSE_OPS)

    def _first_line_for(self, op: str, where: Where, given: Arguments) -> bytes:
        self._core.has_run_ops = self._is_new_site = True
        if where.loop is not None and _takes_a_batch(op, where):
            self._tensors.report_batch(given)
        line = self._begins[op, where] = f"op_begin {{ site: {self._sites.number_of(op, where)} }}".encode()
        return line

    def _note_forward_op(self, op: str, where: Where, values: Iterable[Any]) -> None:
        if where.layer is None or where.gradient or not self._gradient_switch.on:
            return
        try:
            if self._tensors.is_tape_recording():
                self._gradients.note_forward_op(op, ids_of(values), where.layer.called_at(where.source))
        except Exception as error:
            self._gradient_switch.fail(error)

    def _on_error(self, error: BaseException, where: Where) -> None:
        # A single op raises a bare status, and a function one of tf.errors. Any other error is the job's own object.
        if not type(error).__module__.startswith("tensorflow"):
            return
        code = getattr(error, "code", None) or getattr(error, "error_code", None)
        if code == OUT_OF_RANGE and where.loop is not None and where.loop.kind in BATCHES:
            self._core.channel.send(message("end_of_data", loop=where.loop.number))
        if code == RESOURCE_EXHAUSTED:
            self._core.on_out_of_memory()

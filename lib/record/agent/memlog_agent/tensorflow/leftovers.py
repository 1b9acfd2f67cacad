"""What TensorFlow keeps outside Python and outside its allocators: its part of each graph, and cached kernels."""

from __future__ import annotations

import sys
from functools import partial
from types import FrameType
from typing import Any, Iterable, NamedTuple
from weakref import ref

from ..core import Core
from ..frames import callers_of, variables_of
from ..leftovers import Leftover
from ..logging_switch import LoggingSwitch
from ..patching import Arguments, Switch
from ..stack import Where
from ..system import System
from .tensors import EagerTensors, is_eager

GRAPHS = "tensorflow.python.framework.ops"
# Values of TensorFlow's DataType: strings, resources and variants keep their contents in malloc.
DTYPES_WITH_CONTENTS = (7, 20, 21)


class Charge(NamedTuple):
    """A call whose gain will go to a graph."""
    graph: object
    used: int
    source: str


def _is_building() -> bool:
    return any(graph.building_function for graph in sys.modules[GRAPHS]._default_graph_stack.stack)


def _keeps_only_a_kernel(op: str, values: Iterable[Any]) -> bool:
    """A new dataset holds next to nothing itself."""
    if "Dataset" in op and not op.startswith("Dataset"):
        return True
    tensors = (each for value in values for each in (value if type(value) in (list, tuple) else [value]))
    has_contents = any(is_eager(each) and each._datatype_enum() in DTYPES_WITH_CONTENTS for each in tensors)
    return not has_contents and not op.startswith("__")


class Leftovers:
    """A graph is charged with what malloc gains while it is built, and in the calls that first run it."""

    def __init__(self, core: Core, tensors: EagerTensors, logging: LoggingSwitch) -> None:
        self.measured: dict[int, tuple[bytes, int, Arguments]] = {}  # The ops that are running.
        self._growth = core.growth
        self._weights = core.growth.weights
        self._calls = core.growth.calls
        self._stack = core.stack
        self._tensors = tensors
        self._logging = logging
        self._switch = Switch("cached kernels", core.channel)
        self._building_since: int | None = None
        self._node_since: int | None = None
        self._has_new_ops = False
        self._newest: ref[object] | None = None
        self._never_called: dict[str, ref[object]] = {}

    def begin_graph(self, caller: FrameType, given: Arguments) -> None:
        if not self._growth.is_measuring:
            self._building_since = self._newest = None
        elif self._building_since is None or not _is_building():
            self._building_since = self._weights.meter.read()

    def end_graph(self, caller: FrameType, function: str, graph: object) -> None:
        """A graph that is built inside another takes what that had gained so far. They go together, as a rule."""
        gain = self._weights.meter.gain_since(self._building_since)
        if gain is not None and self._building_since is not None:
            self._building_since += gain
            self._weights.add(graph, gain, self._stack.locate(caller).user_line, function)
            self._newest = self._never_called[function] = ref(graph, partial(self._never_called.pop, function))

    def begin_registration(self, caller: FrameType, given: Arguments) -> Charge | None:
        """The context takes a copy of the function that was just finished."""
        graph = None if self._newest is None or _is_building() else self._newest()
        used = None if graph is None else self._weights.meter.read()
        return None if used is None else Charge(graph, used, "")

    def begin_node(self, caller: FrameType, given: Arguments) -> None:
        """Of a graph that is no function, and so is never finished."""
        if self._growth.is_measuring and not variables_of(caller)["graph"].building_function:
            self._node_since = self._weights.meter.read()

    def end_node(self, graph: object, where: Where) -> None:
        gain, self._node_since = self._weights.meter.gain_since(self._node_since), None
        if gain is not None:
            self._has_new_ops = True
            self._weights.add(graph, gain, where.user_line)

    def begin_run(self, caller: FrameType, given: Arguments) -> Charge | None:
        """A run that follows new ops is planned anew, and the session keeps that."""
        has_new_ops, self._has_new_ops = self._has_new_ops, False
        used = self._weights.meter.read() if has_new_ops else None
        return None if used is None else Charge(given[0].graph, used, self._stack.locate(caller).user_line)

    def end_charge(self, charge: Charge | None, outcome: object) -> None:
        if charge is not None and (gain := self._weights.meter.gain_since(charge.used)) is not None:
            self._weights.add(charge.graph, gain, charge.source)

    def begin_op(self, begun: tuple[str, Where], site: bytes, given: Arguments) -> None:
        """`site` stands for `begun`, and is quicker to look up."""
        if begun[0] == "Const":
            return  # It runs no kernel, and its result may borrow an array from malloc.
        used = self._weights.meter.read() if begun[0] in self._never_called else self._calls.begin(site)
        if used is not None:
            self.measured[id(begun)] = site, used, given

    def end_op(self, begun: tuple[str, Where], outcome: object) -> None:
        if id(begun) in self.measured:
            self._switch.run(partial(self._charge, *begun, *self.measured.pop(id(begun)), outcome))

    def _charge(self, op: str, where: Where, site: bytes, used: int, given: Arguments, outcome: object) -> None:
        is_first_call = op in self._never_called
        gain = (self._weights.meter if is_first_call else self._calls.meter).gain_since(used)
        if gain is None or isinstance(outcome, BaseException):
            return
        if not self._logging.has_cpu_pool and gain >= (result := self._tensors.bytes_of(outcome)):
            gain -= result
        if not is_first_call:
            is_by_keras = any("data_adapter" in each.f_code.co_filename for each in callers_of(System.frame()))
            is_kernel = _keeps_only_a_kernel(op, [*given, outcome])
            self._calls.end(site, Leftover(where.user_line, op, gain, is_kernel, is_by_keras))
        elif (graph := self._never_called.pop(op)()) is not None:
            self._weights.add(graph, gain, where.user_line, op)

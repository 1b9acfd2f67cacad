"""Turns the calls that the hooks see, other than ops, into facts: graphs and variables."""

from __future__ import annotations

import sys
from itertools import count
from types import FrameType
from typing import Any
from weakref import ref

from ..channel import Channel, in_parts, message
from ..core import Core
from ..frames import variables_of
from ..keras.layers import Layers
from ..logging_switch import LoggingSwitch
from ..patching import Arguments
from ..stack import Layer, Sites, Where
from ..user_code import UserCode
from ..weak_notes import WeakNotes
from .leftovers import Leftovers

GRADIENT_SCOPE = "gradient_tape/"
# The ops whose functions may be inlined, and the attributes that name those.
FUNCTION_ATTRIBUTES = {
    "PartitionedCall": ["f"], "StatefulPartitionedCall": ["f"],
    "While": ["body", "cond"], "StatelessWhile": ["body", "cond"],
    "If": ["then_branch", "else_branch"], "StatelessIf": ["then_branch", "else_branch"],
}


class TracedGraph:
    def __init__(self) -> None:
        # As text, since more objects of the kinds that the collector counts would bring the job's collections forward.
        self.nodes: list[str] = []
        self.layer_by_scope: dict[str, Layer | None] = {}

    def forward_layer_of(self, gradient: str) -> Layer | None:
        """A gradient is named after its forward op, or the scope of that, and may add scopes of its own."""
        scope = gradient.rpartition(GRADIENT_SCOPE)[2]
        while scope and scope not in self.layer_by_scope:
            scope = scope.rpartition("/")[0]
        return self.layer_by_scope.get(scope)


class Graphs:
    """Reports the line and layer of each node of a traced function."""

    def __init__(self, channel: Channel, user_code: UserCode, sites: Sites) -> None:
        self._channel = channel
        self._user_code = user_code
        self._sites = sites
        self._graphs: WeakNotes[TracedGraph] = WeakNotes()

    def add_node(self, graph: Any, op: Any, where: Where) -> None:
        name, kind = op.name, op.type
        # An argument's buffer was made elsewhere, and a graph that is no function is never asked for.
        if kind == "Placeholder" or not graph.building_function:
            return
        traced = self._graphs.get(graph) or self._graphs.set(graph, TracedGraph())
        if where.converted:
            where = self._before_conversion(op, where)
        if GRADIENT_SCOPE not in name and not where.optimizer:
            forward = where.layer.called_at(where.source) if where.layer else None
            traced.layer_by_scope[name] = forward
            traced.layer_by_scope.setdefault(name.rpartition("/")[0], forward)
        elif not where.optimizer and (layer := traced.forward_layer_of(name)) is not None:
            where = where.in_layer(layer)
        callees = [op.get_attr(attribute).name for attribute in FUNCTION_ATTRIBUTES.get(kind, ())]
        site = self._sites.number_of(kind, where._replace(loop=None))
        traced.nodes.append(message("node", name=name, site=site, callee=callees))

    def report(self, function: str, graph: Any) -> None:
        traced = self._graphs.get(graph) or TracedGraph()
        for part in in_parts(message("graph", function=function), traced.nodes):
            self._channel.send(part)

    def _before_conversion(self, op: Any, where: Where) -> Where:
        """The op's own traceback has AutoGraph's lines mapped back. It is slow to read, so only this case does."""
        for frame in reversed(list(op.traceback or ())):
            if self._user_code.wrote_file(frame.filename):
                line = self._user_code.source(frame.filename, frame.lineno)
                return where if line == where.user_line else where._replace(source=line)
        return where


class Variables:
    """Reports each variable's size, without reading it: a read can copy the whole variable."""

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
            self._layers.note_weight(variable, where.layer.called_at(where.source))
        self._channel.send(message("variable", id=number, name=variable._handle_name.rpartition(":")[0],
                                   bytes=elements * variable._dtype.size, of_optimizer=where.optimizer,
                                   source=where.source, layer=where.layer.name if where.layer else ""))
        if len(self._watched) > self._tidy_at:
            self._watched = [each for each in self._watched if each() is not None]
            self._tidy_at = 2 * len(self._watched)
        self._watched.append(ref(variable, self._channel.sender_of(message("variable_gone", id=number))))


class Reporter:
    """The hooks themselves. Each is given the calling frame and the arguments."""

    def __init__(self, core: Core, layers: Layers, logging: LoggingSwitch, leftovers: Leftovers) -> None:
        self._leftovers = leftovers
        self._stack = core.stack
        self._host = core.host
        self._logging = logging
        self._graphs = Graphs(core.channel, core.user_code, core.sites)
        self._variables = Variables(core.channel, layers)

    def begin_context(self, caller: FrameType, given: Arguments) -> None:
        """The CPU's allocator is chosen now. A machine's GPU may be hidden by then, or lack its libraries."""
        context = sys.modules["tensorflow.python.eager.context"]._context
        if all(device.device_type == "CPU" for device in context._visible_device_list):
            self._logging.note_no_gpu()

    def add_node(self, caller: FrameType, given: Arguments) -> None:
        graph, op = given[:2]
        where = self._stack.locate(caller)
        self._leftovers.end_node(graph, where)
        self._graphs.add_node(graph, op, where)

    def define_function(self, caller: FrameType, given: Arguments) -> None:
        # TensorFlow's C API is given only the graph's handle. Its caller has changed its name from version to version,
        # but always has the graph itself.
        graph = variables_of(caller).get("graph")
        if graph is not None:
            self._graphs.report(given[1], graph)
            self._leftovers.end_graph(caller, given[1], graph)

    def begin_session_run(self, caller: FrameType, given: Arguments) -> None:
        self._host.sample()

    def locate(self, caller: FrameType, given: Arguments) -> Where:
        return self._stack.locate(caller)

    def begin_variable(self, caller: FrameType, given: Arguments) -> tuple[object, Where]:
        return given[0], self._stack.locate(caller)

    def add_variable(self, begun: tuple[object, Where], outcome: object) -> None:
        if not isinstance(outcome, BaseException):
            self._variables.report(*begun)

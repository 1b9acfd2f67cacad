"""Reports the line and layer of each node of a traced function."""

from __future__ import annotations

from typing import Any

from ..channel import Channel, in_parts, message
from ..sites import Sites
from ..stack import Layer, Where
from ..user_code import Author, UserCode
from ..weak_notes import WeakNotes

GRADIENT_SCOPE = "gradient_tape/"
# The ops whose functions may be inlined, and the attributes that name those.
FUNCTION_ATTRIBUTES = {
    "PartitionedCall": ["f"], "StatefulPartitionedCall": ["f"],
    "While": ["body", "cond"], "StatelessWhile": ["body", "cond"],
    "If": ["then_branch", "else_branch"], "StatelessIf": ["then_branch", "else_branch"],
}


class TracedGraph:
    def __init__(self) -> None:
        self.nodes: list[tuple[str, str, Where, list[str]]] = []  # Name, type, place and the functions that it calls.
        self.layer_by_scope: dict[str, Layer | None] = {}

    def forward_layer_of(self, gradient: str) -> Layer | None:
        """A gradient is named after its forward op, or the scope of that, and may add scopes of its own."""
        scope = gradient.rpartition(GRADIENT_SCOPE)[2]
        while scope and scope not in self.layer_by_scope:
            scope = scope.rpartition("/")[0]
        return self.layer_by_scope.get(scope)


class Graphs:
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
            forward = where.layer.for_gradient_of(where.source) if where.layer else None
            traced.layer_by_scope[name] = forward
            traced.layer_by_scope.setdefault(name.rpartition("/")[0], forward)
        elif not where.optimizer and (layer := traced.forward_layer_of(name)) is not None:
            where = where.in_layer(layer)
        callees = [op.get_attr(attribute).name for attribute in FUNCTION_ATTRIBUTES.get(kind, ())]
        traced.nodes.append((name, kind, where._replace(loop=None), callees))

    def report(self, function: str, graph: Any) -> None:
        traced = self._graphs.get(graph) or TracedGraph()
        nodes = [message("node", name=name, site=self._sites.number_of(kind, where), callee=callees)
                 for name, kind, where, callees in traced.nodes]
        for part in in_parts(message("graph", function=function), nodes):
            self._channel.send(part)

    def _before_conversion(self, op: Any, where: Where) -> Where:
        """The op's own traceback has AutoGraph's lines mapped back. It is slow to read, so only this case does."""
        for frame in reversed(list(op.traceback or ())):
            if self._user_code.author_of(frame.filename) is Author.USER:
                line = self._user_code.source(frame.filename, frame.lineno)
                return where if line == where.user_line else where._replace(source=line)
        return where

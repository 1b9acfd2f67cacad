"""Turns the calls that the hooks see, other than ops, into facts. Each is given the calling frame and the arguments."""

from __future__ import annotations

import sys
from types import FrameType

from ..channel import message
from ..core import Core
from ..frames import variables_of
from ..logging_switch import LoggingSwitch
from ..patching import Arguments
from ..stack import Where
from ..system import System
from ..user_code import Author
from .graphs import Graphs
from .layers import Layers, is_in_build_of_sequential, is_model
from .tensors import EagerTensors
from .variables import Variables


class Reporter:
    def __init__(self, core: Core, layers: Layers, tensors: EagerTensors, logging: LoggingSwitch) -> None:
        self._channel = core.channel
        self._user_code = core.user_code
        self._loops = core.loops
        self._stack = core.stack
        self._host = core.host
        self._layers = layers
        self._tensors = tensors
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
        self._graphs.add_node(graph, op, self._stack.locate(caller))

    def define_function(self, caller: FrameType, given: Arguments) -> None:
        # TensorFlow's C API is given only the graph's handle. Its caller has changed its name from version to version,
        # but always has the graph itself.
        graph = variables_of(caller).get("graph")
        if graph is not None:
            self._graphs.report(given[1], graph)

    def begin_session_run(self, caller: FrameType, given: Arguments) -> None:
        self._host.sample()

    def locate(self, caller: FrameType, given: Arguments) -> Where:
        return self._stack.locate(caller)

    def add_layer(self, where: Where, layer: object) -> None:
        if isinstance(layer, BaseException):
            return
        self._layers.note_made(layer, where.source)
        if is_model(layer) and not is_in_build_of_sequential(System.frame()):
            self._channel.send(message("model_made", source=where.user_line))

    def begin_variable(self, caller: FrameType, given: Arguments) -> tuple[object, Where]:
        return given[0], self._stack.locate(caller)

    def add_variable(self, begun: tuple[object, Where], outcome: object) -> None:
        if not isinstance(outcome, BaseException):
            self._variables.report(*begun)

    def begin_batch(self, phase: int, caller: FrameType, given: Arguments) -> None:
        # A loop of the user's that drives the callbacks itself is found like any other.
        if self._user_code.author_of(caller.f_code.co_filename) is Author.USER:
            return
        where = self._stack.locate(caller)
        loop = where.loop
        if loop is None or loop.kind != phase:
            loop = self._loops.find(where.loop, phase, phase, where.user_line)
            self._stack.enter_loop(caller, where, loop)
        self._loops.begin_iteration(loop)
        # Keras fetches its batches inside a function, where only a record shows their shape.
        if loop.iterations == 1 and not self._logging.has_records:
            self._tensors.report_batch_of_keras(variables_of(caller))

"""Turns the calls that the hooks see into facts. Each process has its own."""

from __future__ import annotations

import os
import platform
import sys
from types import FrameType
from typing import Any

from .channel import Channel, message
from .frames import variables_of
from .graphs import Graphs
from .host import HostMemory
from .layers import Layers, is_model
from .loops import USER_LOOP, Loop, Loops
from .patching import Arguments, Switch
from .scans import Scans, is_scan_due
from .sites import Sites
from .stack import Stack
from .user_code import Author, UserCode

# TensorFlow's status codes.
RESOURCE_EXHAUSTED = 8
OUT_OF_RANGE = 11
# A job that searches for its batch size runs out of memory again and again.
MOST_SCANS_AT_FAILURES = 4


def calling_frame() -> FrameType:
    """The frame that called the hooked function."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame


class Reporter:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._user_code = UserCode()
        self._layers = Layers(self._user_code)
        self._loops = Loops(channel, self._on_iteration)
        self._stack = Stack(self._user_code, self._layers, self._loops)
        self._sites = Sites(channel)
        self._graphs = Graphs(channel, self._user_code, self._sites)
        self._host = HostMemory(channel)
        self._host_switch = Switch("host memory", channel)
        self._scans = Scans(channel, self._user_code)
        self._scan_switch = Switch("holders", channel)
        self._failures = 0
        self._ran_ops = False
        channel.send(message("agent_start", pid=os.getpid(), python=platform.python_version()))

    def begin_op(self, op: str | bytes, operands: Arguments = ()) -> None:
        if isinstance(op, bytes):
            op = op.decode()
        self._ran_ops = True
        where = self._stack.locate(calling_frame())
        self.sample_host_memory()
        if where.layer is not None and not where.gradient and operands:
            self._layers.note_forward_op(op, _taped_ids(operands), where.layer)
        self._channel.send(f"op_begin {{ site: {self._sites.number_of(op, where)} }}")

    def end_op(self, op: str | bytes, result: Any) -> None:
        self._channel.send("op_end { }")
        if isinstance(result, Exception):
            self._on_error(result)
        elif isinstance(op, str) and (ids := _taped_ids(result if type(result) is list else [result])):
            where = self._stack.recall(calling_frame())
            if where.layer is not None and not where.gradient:
                self._layers.note_forward_op(op, ids, where.layer)

    def add_node(self, graph: object, op: object) -> None:
        self._graphs.add_node(graph, op, self._stack.locate(calling_frame()))

    def define_function(self, name: str) -> None:
        # TensorFlow's C API is given only the graph's handle. Its caller has changed its name from version to version,
        # but always has the graph itself.
        graph = variables_of(calling_frame()).get("graph")
        if graph is not None:
            self._graphs.report(name, graph)

    def add_layer(self, layer: object) -> None:
        if isinstance(layer, Exception):
            return
        where = self._stack.locate(calling_frame())
        self._layers.note_made(layer, where.source)
        if is_model(layer):
            self._channel.send(message("model_made", source=where.user_line))

    def begin_batch(self, phase: int) -> None:
        frame = calling_frame()
        # A loop of the user's that drives the callbacks itself is found like any other.
        if self._user_code.author_of(frame.f_code.co_filename) is Author.USER:
            return
        where = self._stack.locate(frame)
        loop = where.loop
        if loop is None or loop.kind != phase:
            loop = self._loops.find(where.loop, phase, phase, where.user_line)
            self._stack.enter_loop(frame, where, loop)
        self._loops.begin_iteration(loop)

    def sample_host_memory(self) -> None:
        self._host_switch.run(self._host.sample_if_due)

    def finish(self) -> None:
        self._host_switch.run(self._host.report_peak)
        if self._ran_ops:
            self._scan_switch.run(self._scans.scan)

    def _on_iteration(self, loop: Loop) -> None:
        self._host_switch.run(self._host.sample)
        if is_scan_due(loop):
            self._scan_switch.run(self._scans.scan)

    def _on_error(self, error: Exception) -> None:
        # A single op raises a bare status, and a function one of tf.errors.
        code = getattr(error, "code", None) or getattr(error, "error_code", None)
        loop = self._stack.recall(calling_frame()).loop
        if code == OUT_OF_RANGE and loop is not None and loop.kind != USER_LOOP:
            self._channel.send(message("end_of_data", loop=loop.number))
        if code == RESOURCE_EXHAUSTED and self._failures < MOST_SCANS_AT_FAILURES:
            self._failures += 1
            self._scan_switch.run(self._scans.scan)


def _taped_ids(values: Any) -> list[int]:
    """Of the eager tensors among the values, if a gradient tape is recording."""
    if sys.modules["tensorflow.python.pywrap_tfe"].TFE_Py_TapeSetIsEmpty():
        return []
    return [value._id for value in values if type(value).__name__ == "EagerTensor"]

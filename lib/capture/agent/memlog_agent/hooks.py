"""Where the agent attaches to TensorFlow and Keras. A module or function that a version lacks is left out."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from typing import Any, Callable

from .channel import Channel
from .loops import PREDICT, TEST, TRAIN
from .patching import Switch, wrap
from .reporter import Reporter

CALLBACK_MODULES = ["keras.src.callbacks.callback_list", "keras.src.callbacks", "keras.callbacks",
                    "tf_keras.src.callbacks", "tensorflow.python.keras.callbacks"]
LAYER_MODULES = ["keras.src.layers.layer", "keras.src.engine.base_layer", "keras.engine.base_layer",
                 "tf_keras.src.engine.base_layer", "tensorflow.python.keras.engine.base_layer"]


class Hooks:
    def __init__(self, channel: Channel) -> None:
        self._reporter = Reporter(channel)
        self._ops = Switch("ops", channel)
        self._graphs = Switch("graphs", channel)
        self._keras = Switch("Keras", channel)
        self._variables = Switch("variables", channel)
        self._attached: set[int] = set()
        # By module and the name in it that shows that it has loaded far enough.
        self._awaited: dict[tuple[str, str], Callable[[Any], None]] = {
            ("tensorflow.python.pywrap_tfe", "TFE_Py_FastPathExecute"): self._attach_to_ops,
            ("tensorflow.python.framework.constant_op", "convert_to_eager_tensor"): self._attach_to_constants,
            ("tensorflow.python.framework.ops", "Graph"): self._attach_to_graphs,
            ("tensorflow.python.client.pywrap_tf_session", "TF_GraphToFunction_wrapper"): self._attach_to_c_api,
            ("tensorflow.python.ops.resource_variable_ops", "UninitializedVariable"): self._attach_to_variables,
            **{(module, "CallbackList"): self._attach_to_callbacks for module in CALLBACK_MODULES},
            **{(module, "Layer"): self._attach_to_layers for module in LAYER_MODULES},
        }
        atexit.register(self._reporter.finish)
        os.register_at_fork(after_in_child=self._reporter.restart_after_fork)

    def attach_to_loaded_modules(self) -> None:
        for module_name, name in list(self._awaited):
            module = sys.modules.get(module_name)
            if module is None or name not in vars(module):
                continue
            attach = self._awaited.pop((module_name, name), None)
            # Keras offers one class under several names.
            if attach is not None and id(vars(module)[name]) not in self._attached:
                self._attached.add(id(vars(module)[name]))
                attach(module)

    def _attach_to_ops(self, module: Any) -> None:
        ops = self._reporter.ops
        wrap(module, "TFE_Py_FastPathExecute", self._ops, ops.begin, ops.end)
        wrap(module, "TFE_Py_Execute", self._ops, ops.begin_slow, ops.end)

    def _attach_to_constants(self, module: Any) -> None:
        wrap(module, "convert_to_eager_tensor", self._ops, self._reporter.ops.begin_constant, self._reporter.ops.end)

    def _attach_to_graphs(self, module: Any) -> None:
        wrap(module.Graph, "_create_op_helper", self._graphs, self._reporter.add_node)

    def _attach_to_c_api(self, module: Any) -> None:
        wrap(module, "TF_GraphToFunction_wrapper", self._graphs, self._reporter.define_function)
        wrap(module, "TF_SessionRun_wrapper", self._ops, self._reporter.begin_session_run)

    def _attach_to_variables(self, module: Any) -> None:
        # The second is for variables that are loaded, or made while a function is traced.
        for kind, method in (module.ResourceVariable, "_init_from_args"), (module.UninitializedVariable, "__init__"):
            wrap(kind, method, self._variables, self._reporter.begin_variable, self._reporter.add_variable)

    def _attach_to_callbacks(self, module: Any) -> None:
        for name, phase in (("train", TRAIN), ("test", TEST), ("predict", PREDICT)):
            begin_batch = functools.partial(self._reporter.begin_batch, phase)
            wrap(module.CallbackList, f"on_{name}_batch_begin", self._keras, begin_batch)

    def _attach_to_layers(self, module: Any) -> None:
        # Not __init__, whose signature Keras inspects; nor __call__, which would show in every op's traceback.
        wrap(module.Layer, "__new__", self._keras, self._reporter.locate, self._reporter.add_layer)

"""Where the agent attaches to TensorFlow and Keras. A module or function that a version lacks is left out."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from typing import Any, Callable

from .channel import Channel
from .loops import PREDICT, TEST, TRAIN
from .patching import Arguments, Switch, wrap
from .reporter import Reporter

# Set by `record`: the allocators that it gets no trace of. "cpu", "all" or nothing.
UNTRACED = "MEMLOG_UNTRACED"

CALLBACK_MODULES = ["keras.src.callbacks.callback_list", "keras.src.callbacks", "keras.callbacks",
                    "tf_keras.src.callbacks", "tensorflow.python.keras.callbacks"]
LAYER_MODULES = ["keras.src.layers.layer", "keras.src.engine.base_layer", "keras.engine.base_layer",
                 "tf_keras.src.engine.base_layer", "tensorflow.python.keras.engine.base_layer"]


class Hooks:
    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._reporter = Reporter(channel)
        self._pid = os.getpid()
        self._ops = Switch("ops", channel)
        self._graphs = Switch("graphs", channel)
        self._keras = Switch("Keras", channel)
        self._eager_records = Switch("eager records", channel)
        self._attached: set[int] = set()
        # By module and the name in it that shows that it has loaded far enough.
        self._awaited: dict[tuple[str, str], Callable[[Any], None]] = {
            ("tensorflow.python.pywrap_tfe", "TFE_Py_FastPathExecute"): self._attach_to_ops,
            ("tensorflow.python.framework.constant_op", "convert_to_eager_tensor"): self._attach_to_constants,
            ("tensorflow.python.framework.ops", "Graph"): self._attach_to_graphs,
            ("tensorflow.python.client.pywrap_tf_session", "TF_GraphToFunction_wrapper"): self._attach_to_c_api,
            **{(module, "CallbackList"): self._attach_to_callbacks for module in CALLBACK_MODULES},
            **{(module, "Layer"): self._attach_to_layers for module in LAYER_MODULES},
        }
        atexit.register(Switch("exit", channel).run, lambda: self.reporter.finish())

    @property
    def reporter(self) -> Reporter:
        if self._pid != os.getpid():
            # A forked child's facts cannot lean on what its parent has reported.
            self._pid = os.getpid()
            self._reporter = Reporter(self._channel)
        return self._reporter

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
        wrap(module, "TFE_Py_FastPathExecute", self._ops,
             before=lambda given: self._begin_op(given[1], given[3:]),
             after=lambda given, result: self.reporter.end_op(given[1], result))
        # Functions, and the ops whose arguments need converting.
        wrap(module, "TFE_Py_Execute", self._ops,
             before=lambda given: self._begin_op(given[2], given[3]),
             after=lambda given, result: self.reporter.end_op(given[2], result))

    def _attach_to_constants(self, module: Any) -> None:
        wrap(module, "convert_to_eager_tensor", self._ops,
             before=lambda given: self._begin_op("Const", ()),
             after=lambda given, result: self.reporter.end_op("Const", result))

    def _attach_to_graphs(self, module: Any) -> None:
        wrap(module.Graph, "_create_op_helper", self._graphs, before=lambda given: self.reporter.add_node(*given[:2]))

    def _attach_to_c_api(self, module: Any) -> None:
        wrap(module, "TF_GraphToFunction_wrapper", self._graphs,
             before=lambda given: self.reporter.define_function(given[1]))
        wrap(module, "TF_SessionRun_wrapper", self._ops, before=lambda given: self.reporter.sample_host_memory())

    def _attach_to_callbacks(self, module: Any) -> None:
        for name, phase in (("train", TRAIN), ("test", TEST), ("predict", PREDICT)):
            wrap(module.CallbackList, f"on_{name}_batch_begin", self._keras,
                 before=functools.partial(self._begin_batch, phase))

    def _attach_to_layers(self, module: Any) -> None:
        # Not __init__, whose signature Keras inspects; nor __call__, which would show in every op's traceback.
        wrap(module.Layer, "__new__", self._keras, after=lambda given, layer: self.reporter.add_layer(layer))

    def _begin_batch(self, phase: int, arguments: Arguments) -> None:
        self.reporter.begin_batch(phase)

    def _begin_op(self, op: str | bytes, operands: Arguments) -> None:
        self._eager_records.run(self._log_eager_ops_if_untraced)
        self.reporter.begin_op(op, operands)

    def _log_eager_ops_if_untraced(self) -> None:
        """TensorFlow runs an eager op as a small function, which writes no records. Run directly, it does."""
        context = sys.modules["tensorflow.python.eager.context"].context_safe()
        # Asking for the devices any earlier would fix the settings that the script may yet change.
        if context is None or not context._initialized:
            return
        self._eager_records.on = False
        untraced = os.environ.get(UNTRACED)
        run_as_function = getattr(sys.modules["tensorflow.python.pywrap_tfe"], "TFE_ContextSetRunEagerOpAsFunction", None)
        only_cpu = all(":CPU:" in device for device in context.devices())
        if run_as_function is not None and (untraced == "all" or (untraced == "cpu" and only_cpu)):
            run_as_function(context._handle, False)

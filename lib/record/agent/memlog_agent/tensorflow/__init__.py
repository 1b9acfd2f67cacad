"""The adapter for TensorFlow and Keras. This file is the table of where it attaches to them."""

from __future__ import annotations

from functools import partial

from ..channel import Channel
from ..core import Core
from ..logging_switch import LoggingSwitch
from ..loops import PREDICT, TEST, TRAIN
from ..patching import After, Before, Hook, Hooks
from ..system import System
from ..user_code import UserCode
from .checkpoints import Checkpoints
from .datasets import Datasets
from .keras_loops import KerasLoops
from .layers import Layers, TensorFlowFrames
from .leftovers import GRAPHS, Leftovers
from .ops import Ops
from .reporter import Reporter
from .tensors import EagerTensors

EAGER = "tensorflow.python.pywrap_tfe"
SESSIONS = "tensorflow.python.client.pywrap_tf_session"
VARIABLES = "tensorflow.python.ops.resource_variable_ops"
DATASETS = "tensorflow.python.data.ops.dataset_ops"
# For each Keras, the modules that may have its callbacks and its layers. A job may load all three.
KERASES = [("keras.src.callbacks.callback_list keras.src.callbacks keras.callbacks",
            "keras.src.layers.layer keras.src.engine.base_layer keras.engine.base_layer"),
           ("tf_keras.src.callbacks", "tf_keras.src.engine.base_layer"),
           ("tensorflow.python.keras.callbacks", "tensorflow.python.keras.engine.base_layer")]


def follow(channel: Channel, logging: LoggingSwitch, hooks: Hooks) -> None:
    user_code = UserCode()
    layers, tensors = Layers(user_code), EagerTensors(channel)
    core = Core(channel, user_code, TensorFlowFrames(layers).reader_for, tensors, logging.has_step_limit)
    leftovers = Leftovers(core, tensors, logging)
    ops, reporter = Ops(core, layers, tensors, leftovers), Reporter(core, layers, logging, leftovers)
    datasets, keras = Datasets(channel, tensors), KerasLoops(core, tensors, logging)
    core.growth.agents_parts += [core, ops, reporter, layers, leftovers]
    hooks.add(
        Hook("eager ops", EAGER, "TFE_Py_FastPathExecute", ops.begin, ops.end),
        Hook("function calls", EAGER, "TFE_Py_Execute", ops.begin_slow, ops.end),
        Hook("constants", "tensorflow.python.framework.constant_op", "convert_to_eager_tensor", ops.begin_constant,
             ops.end),
        Hook("devices", EAGER, "TFE_NewContext", reporter.begin_context),
        Hook("asynchronous ops", EAGER, "TFE_NewExecutor", lambda caller, given: tensors.note_mode(given[0])),
        Hook("asynchronous mode", EAGER, "TFE_ContextOptionsSetAsync",
             lambda caller, given: tensors.note_mode(given[1])),
        Hook("graph nodes", GRAPHS, "Graph._create_op_helper", reporter.add_node),
        Hook("traced functions", SESSIONS, "TF_GraphToFunction_wrapper", reporter.define_function),
        Hook("Session.run", SESSIONS, "TF_SessionRun_wrapper", reporter.begin_session_run),
        Hook("the memory of graphs", GRAPHS, "Graph.__init__", leftovers.begin_graph),
        Hook("the memory of graphs", SESSIONS, "TF_NewOperation", leftovers.begin_node),
        Hook("the memory of graphs", "tensorflow.python.client.session", "BaseSession._do_run", leftovers.begin_run,
             leftovers.end_charge),
        Hook("the memory of graphs", EAGER, "TFE_ContextAddFunction", leftovers.begin_registration,
             leftovers.end_charge),
        Hook("variables", VARIABLES, "ResourceVariable._init_from_args", reporter.begin_variable,
             reporter.add_variable),
        # For those that are loaded, or made while a function is traced.
        Hook("loaded variables", VARIABLES, "UninitializedVariable.__init__", reporter.begin_variable,
             reporter.add_variable))
    for method in "cache", "shuffle":
        hooks.add(Hook("datasets' bounds", DATASETS, f"DatasetV2.{method}", reporter.locate, datasets.add_buffer,
                       is_optional=True))
    if logging.has_step_limit:
        hooks.add(*Checkpoints().guards())
    for callbacks, base_layers in KERASES:
        is_optional = callbacks.startswith("tensorflow.")
        events: list[tuple[str, Before, After]] = [
            ("epoch_begin", keras.begin_epoch, None), ("epoch_end", keras.end_epoch, None),
            ("train_batch_begin", partial(keras.begin_batch, TRAIN), None),
            ("test_batch_begin", partial(keras.begin_batch, TEST), None),
            ("predict_batch_begin", partial(keras.begin_batch, PREDICT), None)]
        if logging.has_step_limit:
            events.append(("train_batch_end", keras.note_batch, keras.end_batch))
        for event, before, after in events:
            hooks.add(Hook("Keras's loops", callbacks, f"CallbackList.on_{event}", before, after, is_optional))
        # Not __init__, whose signature Keras inspects; nor __call__, which would show in every op's traceback.
        hooks.add(Hook("Keras's layers", base_layers, "Layer.__new__", reporter.locate, reporter.add_layer,
                       is_optional))
    # A job may import nothing after TensorFlow, and must still learn of a hook that is missing.
    System.at_exit(hooks.attach_to_loaded_modules)

"""The adapter for TensorFlow. This file is the table of where it attaches."""

from __future__ import annotations

from types import FrameType

from ..core import Core
from ..frames import variables_of
from ..keras import Keras
from ..logging_switch import LoggingSwitch
from ..loops import Loop
from ..patching import Hook, Hooks
from ..stack import FrameReader
from .datasets import Datasets
from .gradients import Gradients
from .leftovers import GRAPHS, Leftovers
from .ops import Ops
from .reporter import Reporter
from .tensors import EagerTensors

EAGER = "tensorflow.python.pywrap_tfe"
SESSIONS = "tensorflow.python.client.pywrap_tf_session"
VARIABLES = "tensorflow.python.ops.resource_variable_ops"
DATASETS = "tensorflow.python.data.ops.dataset_ops"


def _reader_for_autograph(file: str) -> FrameReader | None:
    return (lambda frame, where: where._replace(converted=True)) if "__autograph_generated_file" in file else None


def follow(core: Core, keras: Keras, logging: LoggingSwitch, hooks: Hooks) -> None:
    gradients, tensors = Gradients(), EagerTensors(core.channel)
    leftovers = Leftovers(core, tensors, logging)
    ops, reporter = Ops(core, gradients, tensors, leftovers), Reporter(core, keras.layers, logging, leftovers)
    datasets = Datasets(core.channel, tensors)

    def report_batch(fit: FrameType, loop: Loop) -> None:
        """Keras fetches its batches inside a function, where only a record shows their shape."""
        if loop.iterations == 1 and not logging.has_records:
            tensors.report_batch_of_keras(variables_of(fit))

    keras.loops.on_new_pass.append(report_batch)
    core.scans.frameworks.append(tensors)
    core.stack.readers_for_files += [_reader_for_autograph, gradients.reader_for]
    core.growth.agents_parts += [ops, reporter, gradients, leftovers]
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

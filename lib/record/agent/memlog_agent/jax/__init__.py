"""The adapter for JAX. This file is the table of where it attaches.

JAX writes no memory records. So the adapter says which arrays each call makes and when they go, and the recorder writes
the records (jax_records.h). It never waits for an array, and never asks for its address, which would wait too.
"""

from __future__ import annotations

import sys
from types import FrameType

from ..core import Core
from ..keras import Keras
from ..logging_switch import LoggingSwitch
from ..patching import Arguments, Hook, Hooks, Rewrite, Switch
from ..stack import FrameReader, Where
from ..system import folder_of
from .arrays import Arrays
from .calls import Calls
from .programs import Programs
from .reporter import Reporter
from .transfers import Transfers
from .unseen import Unseen
from .variables import Variables

API = "jax._src.api"
ARRAY = "jax._src.array"
DISPATCH = "jax._src.dispatch"
PXLA = "jax._src.interpreters.pxla"
SOURCES = "jax._src.source_info_util"
COMPILER = "jax._src.compiler"
# As kHookForJaxCalls in jax.h.
CALLS = "JAX's calls"


def _in_backward_pass(frame: FrameType, where: Where) -> Where:
    return where._replace(gradient=True) if frame.f_code.co_name.startswith("backward_pass") else where


def _reader_for(file: str) -> FrameReader | None:
    if file.endswith("/jax/_src/interpreters/ad.py"):
        return _in_backward_pass
    # Its losses are part of the forward pass.
    is_optimizer = "/optax/" in file and "/losses/" not in file
    return (lambda frame, where: where._replace(optimizer=True)) if is_optimizer else None


def _leave_agent_out_of_sources(caller: FrameType, given: Arguments) -> None:
    """JAX names the user's line in its errors and profiles, and must not take one of ours for that. It excludes its
    own files as it loads, which is the moment for this."""
    folder = folder_of(folder_of(__file__))
    sources = sys.modules[SOURCES]
    if folder not in (*given, *sources._exclude_paths):
        sources.register_exclusion(folder)


def follow(core: Core, keras: Keras, logging: LoggingSwitch, hooks: Hooks) -> None:
    arrays = Arrays(core.channel)
    reporter = Reporter(core, arrays, keras.layers)
    variables = Variables(core, arrays, keras.layers)
    programs = Programs(core.user_code, reporter, variables)
    unseen = Unseen(core, arrays, reporter)
    switch = Switch(CALLS, core.channel, on_failure=unseen.begin_polling)
    transfers = Transfers(arrays, reporter)
    calls = Calls(core, arrays, reporter, programs, variables, transfers, switch)

    def begin_backend(caller: FrameType, given: Arguments) -> None:
        # A job may import nothing after JAX, and a hook that is missing must be known before it runs.
        hooks.attach_to_loaded_modules()
        unseen.look_at_exit()

    keras.loops.on_new_pass.append(lambda fit, loop: variables.name_those_of_keras())
    core.loops.before_iteration = unseen.before_iteration
    core.scans.frameworks.append(unseen)
    core.stack.readers_for_files.append(_reader_for)
    core.growth.agents_parts += [arrays, reporter, variables, programs, calls]
    core.after_fork += [arrays.restart_after_fork, reporter.restart_after_fork]
    hooks.add(
        Hook(CALLS, PXLA, "ExecuteReplicated.__call__", calls.begin, calls.end, switch=switch),
        Rewrite(CALLS, PXLA, "MeshExecutableFastpathData.__new__", calls.follow_repeats, switch=switch),
        # Later versions have built pmap from jit.
        Rewrite(CALLS, API, "_PmapFastpathData.__new__", calls.follow_repeats, is_optional=True, switch=switch),
        Hook(CALLS, PXLA, "shard_args", transfers.begin_list, transfers.end, switch=switch),
        Hook(CALLS, PXLA, "batched_device_put", transfers.begin_one, transfers.end, switch=switch),
        # These two give the arrays of those above new objects. Versions call one or the other.
        Hook(CALLS, DISPATCH, "_batched_device_put_impl", transfers.begin, transfers.end, switch=switch),
        Hook(CALLS, DISPATCH, "device_put_p.impl", transfers.begin, transfers.end, switch=switch),
        Hook("arrays made of shards", ARRAY, "make_array_from_single_device_arrays", transfers.begin_assembly,
             transfers.end),
        Hook("deleted arrays", ARRAY, "ArrayImpl.delete", lambda caller, given: given[0],
             lambda array, outcome: arrays.let_go(array)),
        Hook("JAX's devices", "jax._src.xla_bridge", "_init_backend", begin_backend, arrays.add_devices),
        Hook("JAX's programs", "jax._src.interpreters.mlir", "lower_jaxpr_to_module", programs.begin_lowering,
             programs.end_lowering),
        Hook("JAX's programs", COMPILER, "compile_or_get_cached", programs.begin_compiling, programs.end_compiling),
        Hook("JAX's source lines", SOURCES, "register_exclusion", _leave_agent_out_of_sources),
        Hook("JAX's persistent cache", COMPILER, "_cache_read", lambda caller, given: None, programs.end_cache_read),
        Hook("Keras's variables", "keras.src.backend.common.variables", "Variable.__init__",
             lambda caller, given: (given[0], core.stack.locate(caller)), variables.add_one_of_keras, is_optional=True))
    for name in "_single_device_array_to_np_array", "_single_device_array_to_np_array_did_copy":
        hooks.add(Hook("NumPy's views", ARRAY, f"ArrayImpl.{name}", lambda caller, given: given[0], arrays.add_view,
                       is_optional=True))
    # jax.grad calls the first where there is one.
    for name in "_vjp", "vjp":
        hooks.add(Hook("JAX's weights", API, name, variables.begin_gradient, variables.end_gradient,
                       is_optional=name == "_vjp"))

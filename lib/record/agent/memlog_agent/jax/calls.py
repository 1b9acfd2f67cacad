"""Sees each call of a compiled program. An eager op is such a program too.

The first call goes through Python. JAX then repeats it in C++, where the only code of ours that it can be made to run
is that which puts the results back into their pytree. So a repeated call is seen after it was made, and without its
arguments; what it does with those is known from the first.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, Sequence

from ..core import Core
from ..patching import Arguments, Switch
from ..stack import Where
from ..system import System
from ..weak_notes import WeakNotes
from .arrays import Arrays, Layout, plain
from .donations import find_donations
from .programs import Program, Programs
from .reporter import Described, Part, Reporter, Signature, batch_among
from .transfers import TRANSFER, Transfers
from .variables import Variables

# As in jax.cpp.
ARGUMENT = "(arguments put on the device)"
# What jnp.asarray and its like run on data from the host.
TRANSFERRING_OPS = ("stage", "convert_element_type", "copy")
# Beside its data, a function that has no known weights takes few arguments.
MOST_ARGUMENTS_OF_A_BATCH = 4


class FirstCall:
    def __init__(self, executor: Any, arguments: Arguments, where: Where, outer: FirstCall | None) -> None:
        self.executor = executor
        self.arguments = [each for index, each in enumerate(arguments) if index in executor.kept_var_idx]
        self.on_device = list(map(plain, self.arguments))
        self.where = where
        self.outer = outer  # A callback of that has made this call.


class Repeats:
    """The calls that JAX makes in C++ after one first call. It is the root of their results' pytree."""

    def __init__(self, executable: object, call: Described | None = None, donations: int = 0) -> None:
        self.executable = id(executable)
        self.call = call
        self.donations = donations
        self.tree: Any = None


class Calls:
    def __init__(self, core: Core, arrays: Arrays, reporter: Reporter, programs: Programs, variables: Variables,
                 transfers: Transfers, switch: Switch) -> None:
        self._core = core
        self._arrays = arrays
        self._reporter = reporter
        self._programs = programs
        self._variables = variables
        self._switch = switch
        self._described: WeakNotes[dict[tuple[Layout, ...], Described]] = WeakNotes()
        self._registry: Any = None
        # By thread.
        self._running: dict[int, FirstCall] = {}
        self._ended: dict[int, Repeats] = {}
        self._transferring = transfers.threads
        transfers.on_arguments = self._note_arguments

    def begin(self, caller: FrameType, given: Arguments) -> FirstCall | None:
        thread = System.thread()
        if thread in self._transferring:
            return None
        self._arrays.report_gone()
        call = FirstCall(given[0], given[1:], self._reporter.locate(caller), self._running.get(thread))
        self._running[thread] = call
        return call

    def _note_arguments(self, on_device: list[Any]) -> None:
        if (call := self._running.get(System.thread())) is not None:
            call.on_device = on_device

    def end(self, call: FirstCall | None, outcome: Any) -> None:
        if call is None:
            return
        thread = System.thread()
        del self._running[thread]
        if call.outer is not None:
            self._running[thread] = call.outer
        if isinstance(outcome, BaseException):
            return self._end_in_error(call, outcome)
        results = list(map(plain, outcome))
        described = self._describe_once(call, results)
        donated = self._arrays.take_deleted(map(self._arrays.watch_of, map(plain, call.arguments)))
        self._reporter.report(described, results, call.where, donated)
        self._ended[thread] = Repeats(call.executor.xla_executable, described, len(donated))

    def _end_in_error(self, call: FirstCall, error: BaseException) -> None:
        name = self._programs.of(call.executor.xla_executable).name
        self._reporter.report(self._reporter.describe_simple(name), (), call.where)
        if type(error).__module__.startswith("jax") and "RESOURCE_EXHAUSTED" in str(error):
            self._core.on_out_of_memory()

    def _describe_once(self, call: FirstCall, results: list[Any]) -> Described:
        """A program with effects is called through Python each time."""
        copies = [index for index, (given, used) in enumerate(zip(call.arguments, call.on_device))
                  if not self._arrays.lie_alike(plain(given), used)]
        key = tuple(self._arrays.layout_of(call.on_device[index]) for index in copies)
        known = self._described.get(call.executor) or self._described.set(call.executor, {})
        if key not in known:
            known[key] = self._describe(call, copies, results)
        return known[key]

    def _describe(self, call: FirstCall, copies: list[int], results: list[Any]) -> Described:
        executable = call.executor.xla_executable
        program = self._programs.of(executable)
        taken, made = (list(map(self._arrays.layout_of, each)) for each in (call.on_device, results))
        held, updated = self._variables.of_call(program, call.arguments, taken, made, call.where)
        is_transfer = program.name in TRANSFERRING_OPS and len(copies) == len(taken)
        names = [TRANSFER] * len(made) if is_transfer else program.names_of_results(len(made))
        parts = [Part(variable and variable.root or name, layout, variable)
                 for name, layout, variable in zip(names, made, updated)]
        could_donate = [None if index in copies or each is None or each.is_deleted() else layout
                        for index, (each, layout) in enumerate(zip(call.on_device, taken))]
        data = [layout for index, (layout, variable) in enumerate(zip(taken, held))
                if variable is None and (program.is_function or index in copies)]
        return self._reporter.describe(Signature(
            program.name, parts, [Part(ARGUMENT, taken[index], held[index]) for index in copies],
            program.module if program.is_function else "", program.has_gradient,
            getattr(executable.get_compiled_memory_stats(), "temp_size_in_bytes", 0),
            self._arrays.numbers_of(executable.local_devices()), program.is_from_cache,
            batch=self._batch_among(data, program, any(held)),
            donations=find_donations(program, could_donate, held, parts)))

    def _batch_among(self, data: list[Layout], program: Program, knows_weights: bool) -> int:
        if not knows_weights and (len(data) > MOST_ARGUMENTS_OF_A_BATCH or program.has_gradient):
            return 0
        return batch_among(layout for layout in data if not self._variables.has_shape_of_one(layout))

    def follow_repeats(self, data: Any) -> Any:
        """`data` is what JAX's C++ needs to repeat the call that has just ended."""
        repeats = self._ended.pop(System.thread(), None)
        if repeats is None or repeats.executable != id(data.xla_executable):
            repeats = Repeats(data.xla_executable)
        repeats.tree = data.out_pytree_def
        if self._registry is None:
            self._registry = sys.modules["jax._src.tree_util"].dispatch_registry
            self._registry.register_node(Repeats, lambda root: ([0] * root.tree.num_leaves, root), self._end_repeat)
        return data._replace(out_pytree_def=self._registry.flatten(repeats)[1])

    def _end_repeat(self, repeats: Repeats, results: Sequence[Any]) -> Any:
        """This is what the agent costs."""
        if self._switch.on and not (self._transferring and System.thread() in self._transferring):
            try:
                if repeats.call is None:
                    repeats.call = self._reporter.describe_simple(Program().name, *map(self._arrays.layout_of, results))
                donated = self._arrays.find_deleted(repeats.donations) if repeats.donations else ()
                self._reporter.report(repeats.call, results, System.frame(1), donated)
            except RecursionError:
                pass
            except Exception as error:
                self._switch.fail(error)
        return repeats.tree.unflatten(results)

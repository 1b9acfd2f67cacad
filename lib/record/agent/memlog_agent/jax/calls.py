"""Sees each call of a compiled program, and each transfer to a device. An eager op is such a program too.

The first call goes through Python. JAX then repeats it in C++, where the only code of ours that it can be made to run
is that which puts the results back into their pytree. So a repeated call is seen after it was made, and without its
arguments; what it does with those is known from the first.
"""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any, NamedTuple, Sequence

from ..core import Core
from ..patching import Arguments, Switch
from ..stack import Where
from ..system import System
from ..weak_notes import WeakNotes
from .arrays import Arrays, Layout, plain
from .programs import Program, Programs
from .reporter import Described, Part, Reporter, Signature, batch_among
from .variables import Variables

# As in jax.h.
TRANSFER, ARGUMENT = "device_put", "(arguments put on the device)"
# JAX's C++ has these functions transfer an argument for it.
FALLBACKS = ("cc_shard_arg", "<lambda>")
# Beside its data, a function that has no known weights takes few arguments.
MOST_ARGUMENTS_OF_A_BATCH = 4


class FirstCall:
    def __init__(self, executor: Any, arguments: Arguments, where: Where, outer: FirstCall | None) -> None:
        self.executor = executor
        self.arguments = [each for index, each in enumerate(arguments) if index in executor.kept_var_idx]
        self.on_device = list(map(plain, self.arguments))
        self.where = where
        self.outer = outer  # A callback of that has made this call.


class Transfers(NamedTuple):
    caller: FrameType
    sources: Sequence[Any]


class Repeats:
    """The calls that JAX makes in C++ after one first call. It is the root of their results' pytree."""

    def __init__(self, executable: object, call: Described | None = None, donations: int = 0) -> None:
        self.executable = id(executable)
        self.call = call
        self.donations = donations
        self.tree: Any = None


class Calls:
    def __init__(self, core: Core, arrays: Arrays, reporter: Reporter, programs: Programs, variables: Variables,
                 switch: Switch) -> None:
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
        self._transferring: set[int] = set()  # What a transfer calls is part of it.

    def begin(self, caller: FrameType, given: Arguments) -> FirstCall | None:
        thread = System.thread()
        if thread in self._transferring:
            return None
        self._arrays.report_gone()
        call = FirstCall(given[0], given[1:], self._reporter.locate(caller), self._running.get(thread))
        self._running[thread] = call
        return call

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
                  if not self._has_same_buffers(plain(given), used)]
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
        names = program.names_of_results(len(made))
        data = [layout for index, (layout, variable) in enumerate(zip(taken, held))
                if variable is None and (program.is_function or index in copies)]
        return self._reporter.describe(Signature(
            program.name,
            [Part(variable.name if variable else name, layout, variable)
             for name, layout, variable in zip(names, made, updated)],
            [Part(variable.name if (variable := held[index]) else ARGUMENT, taken[index]) for index in copies],
            program.module if program.is_function else "", program.has_gradient,
            getattr(executable.get_compiled_memory_stats(), "temp_size_in_bytes", 0),
            self._arrays.numbers_of(executable.local_devices()), program.is_from_cache,
            batch=self._batch_among(data, program, any(held))))

    def _batch_among(self, data: list[Layout], program: Program, knows_weights: bool) -> int:
        if not knows_weights and (len(data) > MOST_ARGUMENTS_OF_A_BATCH or program.has_gradient):
            return 0
        return batch_among(layout for layout in data if not self._variables.has_shape_of_one(layout))

    def _has_same_buffers(self, given: Any, used: Any) -> bool:
        return given is used or (given is not None and self._arrays.layout_of(given) == self._arrays.layout_of(used))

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

    def begin_transfers(self, caller: FrameType, given: Arguments) -> Transfers | None:
        """The last argument has a source for each array."""
        thread = System.thread()
        if thread in self._transferring:
            return None
        self._transferring.add(thread)
        return Transfers(caller, given[-1])

    def begin_puts(self, caller: FrameType, given: Arguments) -> Transfers | None:
        return self.begin_transfers(caller, (given,))

    def begin_transfer(self, caller: FrameType, given: Arguments) -> Transfers | None:
        """Of one array, whose third argument has a source for each device."""
        return self.begin_transfers(caller, ([given[2][0] if len(given[2]) == 1 else None],))

    def begin_assembly(self, caller: FrameType, given: Arguments) -> Transfers | None:
        """The buffers of the shards become those of the whole."""
        for shard in given[2] if len(given) > 2 and type(given[2]) in (list, tuple) else ():
            self._arrays.let_go(shard)
        return self.begin_transfers(caller, ([None],))

    def end_transfers(self, transfers: Transfers | None, outcome: Any) -> None:
        if transfers is None:
            return
        thread = System.thread()
        self._transferring.discard(thread)
        purpose = transfers.caller.f_code.co_name
        if isinstance(outcome, BaseException) or purpose in FALLBACKS:
            return
        arrays = list(map(plain, outcome if type(outcome) is list else [outcome]))
        if purpose == "__call__" and thread in self._running:
            self._running[thread].on_device = arrays
            return
        copies = []
        for source, array in zip(map(plain, transfers.sources), arrays):
            if array is None or self._arrays.watch_of(array) is not None:
                continue
            other = self._arrays.watch_of(source)
            if other is not None and self._has_same_buffers(source, array):
                self._arrays.add_sharer(array, other)
            else:
                copies.append(array)
        if copies:
            call = self._reporter.describe_simple(TRANSFER, *map(self._arrays.layout_of, copies))
            self._reporter.report(call, copies, transfers.caller)

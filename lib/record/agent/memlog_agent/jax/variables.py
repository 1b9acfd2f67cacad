"""Tells which arrays are weights and which an optimizer's state. JAX has no variables, so these are what the job takes
the gradient of, and what optax or Keras keeps beside that."""

from __future__ import annotations

import re
import sys
from collections import Counter, defaultdict, deque
from itertools import count
from types import FrameType
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Sequence
from weakref import ref

from ..channel import message
from ..classes import bases_of, module_of, name_of
from ..core import Core
from ..keras.layers import Layers
from ..patching import Arguments
from ..stack import Where
from ..system import System
from ..weak_notes import WeakNotes
from .arrays import Arrays, Layout, Shape, plain
from .names import Named, first_word, name_arrays

if TYPE_CHECKING:
    from .programs import Program

# Where no gradient shows them, as in a job that only predicts, the user's word has to do.
NAME_OF_WEIGHTS = re.compile(r"(?i)(^|[\W_])(params?|weights?|model|variables)([\W_]|$)")


class Variable(NamedTuple):
    name: str
    size: int
    of_optimizer: bool
    number: int

    @property
    def root(self) -> str:
        """The whole that it is a part of, as `state.params` or `model`. Empty for one of Keras's."""
        if "[" in self.name:
            return self.name.partition("[")[0]
        return "" if "/" in self.name else first_word(self.name)


Held = Sequence[Optional[Variable]]


def _squeezed(shape: Shape) -> Shape:
    """Under pmap, a device has its weights with or without a first dimension of 1."""
    return tuple(each for each in shape if each != 1)


def _kind_of(layout: Layout) -> tuple[str, Shape]:
    return layout.dtype, layout.shape


def find_updates(held: Held, taken: Sequence[Layout], made: Sequence[Layout], gradients: frozenset[int]) -> Held:
    """For each result, the variable whose new value it is. A function returns those in the order that it takes them."""
    waiting: dict[tuple[str, Shape], deque[Variable]] = defaultdict(deque)
    for variable, layout in zip(held, taken):
        if variable is not None:
            waiting[_kind_of(layout)].append(variable)
    updated = [waiting[_kind_of(layout)].popleft() if waiting[_kind_of(layout)] and index not in gradients else None
               for index, layout in enumerate(made)]
    # One result may have a weight's shape by chance.
    is_update = sum(map(bool, updated)) >= min(2, sum(map(bool, held)))
    return updated if is_update else [None] * len(made)


def find_slots(held: Held, taken: Sequence[Layout], made: Sequence[Layout], gradients: frozenset[int]) -> list[int]:
    """The arguments that an optimizer of the user's own keeps: whole copies of the weights that come back changed."""
    weights = Counter(_kind_of(layout) for layout, each in zip(taken, held) if each and not each.of_optimizer)
    others = [index for index, layout in enumerate(taken) if held[index] is None and _kind_of(layout) in weights]
    all_taken = Counter(map(_kind_of, taken))
    returned = Counter(_kind_of(layout) for index, layout in enumerate(made) if index not in gradients)
    are_copies = sum(weights.values()) > 1 and len(others) % sum(weights.values()) == 0
    return others if are_copies and all(returned[kind] >= all_taken[kind] for kind in weights) else []


class Variables:
    def __init__(self, core: Core, arrays: Arrays, layers: Layers) -> None:
        self._core = core
        self._arrays = arrays
        self._layers = layers
        self._numbers = count(1)
        self._by_name: dict[str, Variable] = {}
        self._shapes: set[Shape] = set()
        self._of_keras: WeakNotes[tuple[ref[object], Where]] = WeakNotes()
        self._differentiating: set[int] = set()  # The threads.
        self._traced: list[Shape] = []
        self._eager: dict[tuple[Shape, ...], Held] = {}

    def has_shape_of_one(self, layout: Layout) -> bool:
        return layout.shape in self._shapes

    def begin_gradient(self, caller: FrameType, given: Arguments) -> bool:
        """Returns whether it is the outermost. One inside it is of something else, such as a penalty on the inputs."""
        if System.thread() in self._differentiating:
            return False
        leaves = sys.modules["jax._src.tree_util"].tree_leaves(given[1:])
        if any(name_of(type(leaf)).endswith("Tracer") for leaf in leaves):
            self._traced += [_squeezed(leaf.shape) for leaf in leaves if hasattr(leaf, "shape")]
        else:
            self._note_eager_weights([leaf for leaf in leaves if plain(leaf) is leaf], caller)
        self._differentiating.add(System.thread())
        return True

    def end_gradient(self, is_outermost: bool, outcome: object) -> None:
        if is_outermost:
            self._differentiating.discard(System.thread())

    def take_traced_weights(self) -> list[Shape]:
        traced, self._traced = self._traced, []
        return traced

    def _note_eager_weights(self, weights: list[Any], caller: FrameType) -> None:
        """Each step has new arrays for them. The optimizer's are found once, and known by their sizes from then on."""
        key = tuple(array.shape for array in weights)
        if key not in self._eager:
            self.name_those_of_keras()
            line = self._core.stack.locate(caller).user_line
            names = name_arrays(self._core.user_code)
            self._eager[key] = [
                self._known(array) or self._add(array, self._arrays.layout_of(array), False, line,
                                                names[id(array)].path if id(array) in names else f"weights[{index}]")
                for index, array in enumerate(weights)]
            for named in names.values():
                if named.in_optimizer and plain(named.array) is not None and self._known(named.array) is None:
                    self._define(named.path, self._arrays.layout_of(named.array), True, self._source_of(named.array))
        for array, variable in zip(weights, self._eager[key]):
            self._name(array, variable)

    def of_call(self, program: Program, arguments: list[Any], taken: list[Layout], made: list[Layout],
                where: Where) -> tuple[Held, Held]:
        """The variable that each argument holds, and each result."""
        if not program.is_function or len(arguments) != len(taken):
            return [None] * len(taken), [None] * len(made)
        self.name_those_of_keras()
        held = list(map(self._known, arguments))
        if not where.gradient and any(each is None and len(layout.shape) > 0 for each, layout in zip(held, taken)):
            self._find_new(program, arguments, taken, made, held, where)
        return held, find_updates(held, taken, made, program.gradient_results)

    def _find_new(self, program: Program, arguments: list[Any], taken: list[Layout], made: list[Layout],
                  held: list[Variable | None], where: Where) -> None:
        found = name_arrays(self._core.user_code)
        names = [found.get(id(each), Named("", False, None)) for each in arguments]
        if len(program.argument_names) == len(names):
            # The same array may also be reached by an old name. But a library may have boxed the argument's parts.
            names = [named if first_word(named.path) == first_word(name) else named._replace(path=name)
                     for named, name in zip(names, program.argument_names)]

        def add(index: int, of_optimizer: bool) -> None:
            held[index] = self._add(arguments[index], taken[index], of_optimizer, where.source,
                                    names[index].path or f"{program.name}'s argument {index + 1}")

        known = (_squeezed(layout.shape) for layout, each in zip(taken, held) if each and not each.of_optimizer)
        shapes = Counter(program.weight_shapes) - Counter(known)
        has_weights = bool(program.weight_shapes) or any(held)
        # A batch may have a weight's shape, so those that the user calls weights go first.
        for index in sorted(range(len(held)), key=lambda index: not NAME_OF_WEIGHTS.search(names[index].path)):
            layout = taken[index]
            shape = next((each for each in map(_squeezed, (layout.shape, layout.shard)) if shapes[each] > 0), None)
            if held[index] is not None:
                continue
            if names[index].in_optimizer:
                add(index, True)
            elif shape is not None:
                shapes[shape] -= 1
                add(index, False)
            elif not has_weights and NAME_OF_WEIGHTS.search(names[index].path):
                add(index, False)
        for index in find_slots(held, taken, made, program.gradient_results):
            add(index, True)

    def add_one_of_keras(self, begun: tuple[object, Where], outcome: object) -> None:
        variable, where = begun
        is_on_jax = any(".backend.jax." in module_of(kind) for kind in bases_of(type(variable)))
        if is_on_jax and not isinstance(outcome, BaseException):
            self._of_keras.set(variable, (ref(variable), where))
            if where.layer is not None and not where.optimizer:
                self._layers.note_weight(variable, where.layer.called_at(where.source))

    def name_those_of_keras(self) -> None:
        """While `fit` runs, they hold no arrays."""
        for reference, where in self._of_keras.all():
            own = getattr(reference(), "__dict__", {})
            array = plain(own.get("_value"))
            if array is not None and self._known(array) is None and not array.is_deleted():
                name, layout = str(own.get("_path") or own.get("path", "")), self._arrays.layout_of(array)
                layer = where.layer.name if where.layer else ""
                self._name(array, self._define(name, layout, where.optimizer, where.source, layer))

    def _known(self, array: object) -> Variable | None:
        watch = self._arrays.watch_of(array)
        return None if watch is None else watch.variable

    def _source_of(self, array: object) -> str:
        watch = self._arrays.watch_of(array)
        return "" if watch is None else watch.source

    def _add(self, array: object, layout: Layout, of_optimizer: bool, line: str, name: str) -> Variable | None:
        variable = self._define(name, layout, of_optimizer, self._source_of(array) or line)
        self._name(array, variable)
        return variable

    def _define(self, name: str, layout: Layout, of_optimizer: bool, source: str, layer: str = "") -> Variable | None:
        """A single number is none: too many results have its shape."""
        if not layout.shape or not name:
            return None
        known = self._by_name.get(name)
        if known is not None and (known.size, known.of_optimizer) == (layout.size, of_optimizer):
            return known
        if known is not None:
            self._core.channel.send(message("variable_gone", id=known.number))
        variable = self._by_name[name] = Variable(name, layout.size, of_optimizer, next(self._numbers))
        self._shapes.add(layout.shape)
        self._core.channel.send(message("variable", id=variable.number, name=name, bytes=layout.size,
                                        of_optimizer=of_optimizer, source=source, layer=layer))
        return variable

    def _name(self, array: object, variable: Variable | None) -> None:
        watch = self._arrays.watch_of(array)
        if watch is not None and variable is not None and watch.variable is None:
            watch.variable = variable
            self._core.channel.send(message("jax", [message("named", array=watch.number, name=variable.name)]))

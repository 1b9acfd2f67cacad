"""Finds what holds the job's tensors and NumPy arrays: now and then, a scan walks to them from the user's variables.

It runs none of the job's code, and so does without isinstance, which asks an object for its __class__.
"""

from __future__ import annotations

import ctypes
import enum
import re
import sys
import types
from collections import defaultdict, deque
from itertools import count, islice
from typing import Any, Callable, Collection, Iterable, Iterator, NamedTuple, Protocol

from .channel import Channel, message
from .classes import bases_of, module_of, name_of, names_in_class
from .frames import callers_of, frames_in, variables_of
from .loops import BATCHES, Loop
from .patching import is_meant_for_job
from .system import CollectorPaused, System
from .user_code import UserCode

# A scan of this many objects takes some tens of milliseconds.
MOST_OBJECTS = 20_000
# Of a longer collection, an even sample is walked, so that a dataset cannot use up the scan.
MOST_MEMBERS = 500
# What a library keeps for the user lies near its surface. Its graphs go on and on.
DEEPEST_IN_LIBRARY = 4
# Up to this length, a list or dict may be a fixed arrangement, whose members are worth naming.
SHORT_LIST = 4
SHORT_DICT = 32
NAME = re.compile(r"(?:[^\W\d]|[ /.-]){1,40}")

ATOMS = frozenset([int, float, complex, bool, str, bytes, type(None), range, types.CodeType, types.FrameType,
                   types.BuiltinFunctionType])
COLLECTIONS = (list, tuple, deque, set, frozenset)

# Scans come at this iteration and at each doubling, so a run that is long enough for a verdict has two.
FIRST_SCAN = 4
# A loop inside one that has run this often is seen well enough from the outer one's scans.
SETTLED_OUTER_LOOP = 8
MOST_HOLDERS = 40
MOST_ADDRESSES = 64
# A smaller array is not worth a system call.
LARGE_ARRAY = 1 << 18
# A few scans must do for each doubling of a result's size.
LARGE_RESULT = 1 << 20
SCANS_OF_LARGE_RESULTS = 4


class Naming(enum.Enum):
    OPEN = enum.auto()  # The path grows with each attribute or key.
    IN_COLLECTION = enum.auto()  # The collection is the holder, whatever its members are made of.
    IN_LIBRARY = enum.auto()  # The path stops at what the user can see, unless it leads to an object of theirs.


class Fill(NamedTuple):
    """Of a container with a bound."""
    length: int = 0
    capacity: int = 0


class Path(NamedTuple):
    text: str
    naming: Naming = Naming.OPEN
    weight: int = 1  # How many objects each one stands for, in a sample.
    library_depth: int = 0
    fill: Fill = Fill()  # Of the container that it leads through.

    def add(self, suffix: str) -> Path:
        return self._replace(text=self.text + suffix) if self.naming is Naming.OPEN else self

    def close(self, naming: Naming) -> Path:
        return self._replace(naming=naming) if self.naming is Naming.OPEN else self

    def into_library(self) -> Path:
        return self.close(Naming.IN_LIBRARY)._replace(library_depth=self.library_depth + 1)


class Holding:
    def __init__(self) -> None:
        self.tensors: list[Any] = []  # Those that were walked.
        self.tensor_count = 0
        self.models = 0
        self.array_bytes = 0
        self.untouched_bytes = 0
        self.fills: set[Fill] = set()

    def fill(self) -> Fill:
        """One path may lead through several containers, and has a bound only if each has."""
        return min(self.fills, key=lambda each: each.length / each.capacity if each.capacity else 0)


class HolderWalk:
    """Breadth first, so that each object is found by its shortest path. But containers with a bound come last, since
    what is also kept elsewhere has none."""

    def __init__(self, user_code: UserCode, tensor_types: Collection[type], array_type: type,
                 is_view: Callable[[object], bool] = lambda array: False) -> None:
        self._is_view = is_view
        self._user_code = user_code
        self._tensor_types = frozenset(tensor_types)
        self._array_type = array_type
        self._users_classes: dict[int, bool] = {}
        self._holdings: dict[str, Holding] = defaultdict(Holding)

    def run(self, roots: Iterable[tuple[Path, object]]) -> dict[str, Holding]:
        # The objects are kept until the end, so that no id is used twice.
        seen: dict[int, object] = {}
        waiting: deque[Iterable[tuple[Path, object]]] = deque([roots])
        bounded: deque[Iterable[tuple[Path, object]]] = deque()
        while (waiting or bounded) and len(seen) < MOST_OBJECTS:
            # A library's objects may go on and on, so the containers get at least half of the scan.
            is_turn_of_bounded = bounded and (not waiting or len(seen) > MOST_OBJECTS // 2)
            for path, value in (bounded if is_turn_of_bounded else waiting).popleft():
                if type(value) in ATOMS or id(value) in seen:
                    continue
                seen[id(value)] = value
                fill = fill_of(value)
                if fill.capacity and path.naming is not Naming.IN_COLLECTION:
                    path = path._replace(fill=fill)
                (bounded if path.fill.capacity else waiting).append(self._visit(path, value))
        return self._holdings

    def _holding_at(self, path: Path) -> Holding:
        holding = self._holdings[path.text]
        holding.fills.add(path.fill)
        return holding

    def _visit(self, path: Path, value: Any) -> Iterable[tuple[Path, object]]:
        kind = type(value)
        if kind in self._tensor_types or (kind is self._array_type and self._is_view(value)):
            holding = self._holding_at(path)
            holding.tensors.append(value)
            holding.tensor_count += path.weight
        elif issubclass(kind, self._array_type):
            return self._visit_array(path, value)
        elif path.library_depth <= DEEPEST_IN_LIBRARY and not issubclass(kind, types.ModuleType):
            return self._members(path, value)
        return ()

    def _visit_array(self, path: Path, array: Any) -> Iterable[tuple[Path, object]]:
        """A view holds what it is a view of, which may be a tensor."""
        plain: Any = self._array_type
        base = plain.base.__get__(array)
        if type(base) is memoryview:
            base = base.obj
        if type(base) in self._tensor_types or issubclass(type(base), plain):
            return [(path, base)]
        if name_of(type(base)) != "mmap":
            holding, size = self._holding_at(path), plain.nbytes.__get__(array)
            holding.array_bytes += size * path.weight
            if size >= LARGE_ARRAY:
                address = plain.__array_interface__.__get__(array)["data"][0]
                holding.untouched_bytes += _untouched_bytes(address, size) * path.weight
        return ()

    def _members(self, path: Path, value: Any) -> Iterator[tuple[Path, object]]:
        kind = type(value)
        collection = next((base for base in COLLECTIONS if issubclass(kind, base)), None)
        if issubclass(kind, dict):
            yield from _dict_members(path, value)
        elif collection is not None:
            yield from self._collection_members(path, value, collection)
        elif issubclass(kind, types.FunctionType):
            yield from _function_members(path, value)
        elif issubclass(kind, type):
            if self._is_users(value):
                yield from ((path.add(f".{name}"), member) for name, member in list(names_in_class(value).items()))
        else:
            yield from self._attributes(path, value)

    def _collection_members(self, path: Path, members: Any, base: Any) -> Iterator[tuple[Path, object]]:
        length = base.__len__(members)
        sample, inside = _sample(path, base.__iter__(members), length)
        for index, member in enumerate(sample):
            if length <= SHORT_LIST and self._is_users(type(member)):
                yield path.add(f"[{index}]"), member
            else:
                yield inside, member

    def _attributes(self, path: Path, value: object) -> Iterator[tuple[Path, object]]:
        kind = type(value)
        is_users = self._is_users(kind)
        if is_users and path.naming is Naming.IN_LIBRARY:
            path = Path(name_of(kind), weight=path.weight, fill=path.fill)
        if path.naming is Naming.IN_COLLECTION and not path.library_depth and is_model(value):
            self._holding_at(path).models += path.weight  # Its weights are no tensors of Python's.
        hidden = path.into_library()
        for name, member in named_attributes(value):
            if type(member) in ATOMS:
                continue
            if is_users:
                yield path.add(f".{name}"), member
            elif name.startswith("_"):
                yield hidden, member
            else:
                yield path.add(f".{name}")._replace(library_depth=hidden.library_depth), member
        # What is written in C, as lru_cache is, has no attributes to show.
        yield from ((hidden, member) for member in System.referents(value)[:MOST_MEMBERS])

    def _is_users(self, kind: type) -> bool:
        if id(kind) not in self._users_classes:
            self._users_classes[id(kind)] = self._user_code.wrote_class(kind)
        return self._users_classes[id(kind)]


def is_model(value: object) -> bool:
    """Of Keras, on any framework."""
    return any(name_of(kind) == "Model" for kind in bases_of(type(value)))


def is_lru_cache(value: object) -> bool:
    return name_of(type(value)) == "_lru_cache_wrapper" and module_of(type(value)) == "functools"


def fill_of(value: Any) -> Fill:
    kind = type(value)
    if issubclass(kind, deque):
        capacity = vars(deque)["maxlen"].__get__(value)
        return Fill(deque.__len__(value), capacity) if capacity else Fill()
    if is_lru_cache(value):
        info = kind.cache_info(value)
        return Fill(info.currsize, info.maxsize or 0)
    if module_of(kind) == "queue" and type(getattr(value, "maxsize", None)) is int:
        return Fill(len(value.queue), max(value.maxsize, 0))
    return Fill()


def _untouched_bytes(address: int, size: int) -> int:
    """An array of zeros takes its RAM page by page, as it is filled in."""
    page = System.sysconf("SC_PAGE_SIZE")
    pages = (ctypes.c_char * (size // page))()
    failed = System.libc.mincore(ctypes.c_size_t(address // page * page), ctypes.c_size_t(len(pages) * page), pages)
    return 0 if failed else bytes(pages).count(0) * page


def _sample(path: Path, members: Iterator[object], length: int) -> tuple[list[Any], Path]:
    stride = length // MOST_MEMBERS + 1
    inside = path.close(Naming.IN_COLLECTION)._replace(weight=path.weight * stride)
    try:
        return list(islice(members, 0, None, stride)), inside
    except RuntimeError as error:
        if is_meant_for_job(error):
            raise
        return [], inside  # Another thread has changed the collection.


def is_name(key: object, keys: int) -> bool:
    """Whether a dict's key belongs in a path. Any but a plain word or two is one of many, or the job's data."""
    return keys <= SHORT_DICT and type(key) is str and NAME.fullmatch(key) is not None


def _dict_members(path: Path, members: dict[object, object]) -> Iterator[tuple[Path, object]]:
    length = dict.__len__(members)
    items, inside = _sample(path, iter(dict.items(members)), length)
    for key, member in items:
        if is_name(key, length):
            yield path.add(f"[{key!r}]"), member
        else:
            yield inside, key
            yield inside, member


def _function_members(path: Path, function: types.FunctionType) -> Iterator[tuple[Path, object]]:
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        yield from ((path.add(f".{name}"), content) for content in System.referents(cell))
    yield from ((path.add(f".{name}"), member) for name, member in list(vars(function).items()))
    yield path.close(Naming.IN_COLLECTION), function.__defaults__


def named_attributes(value: object) -> list[tuple[str, object]]:
    """Through the descriptors that Python itself made, since any other may be the job's code."""
    found: list[tuple[str, object]] = []
    for kind in bases_of(type(value)):
        names = names_in_class(kind)
        if issubclass(type(names.get("__dict__")), types.GetSetDescriptorType):
            for own in _read(names["__dict__"], value):
                found += [(name, member) for name, member in _items_of(own) if type(name) is str]
        if "__slots__" in names:
            for name, slot in list(names.items()):
                if issubclass(type(slot), types.MemberDescriptorType):
                    found += [(name, member) for member in _read(slot, value)]
    return found


def _items_of(names: Any) -> list[tuple[object, object]]:
    return list(dict.items(names)) if issubclass(type(names), dict) else []


def _read(descriptor: Any, value: object) -> list[object]:
    """Empty where a proxy refuses its own descriptor, or a slot has not been set."""
    try:
        return [descriptor.__get__(value)]
    except (AttributeError, TypeError) as error:
        if is_meant_for_job(error):
            raise
        return []


class Tensors(Protocol):
    """An adapter's knowledge of its framework's tensors."""

    def begin_scan(self) -> type | None:
        """Returns their class, if the framework has loaded."""

    def identify(self, tensors: list[Any]) -> dict[str, list[int]]:
        """The fields of a Holder that lead to their buffers. It passes over those of other frameworks."""

    def is_view(self, array: object) -> bool:
        """Whether a NumPy array has a tensor's buffer, though its base does not lead to that."""


def is_scan_due(loop: Loop) -> bool:
    if loop.iterations < FIRST_SCAN:
        # Three epochs are enough to show a leak, and its holder may be gone by the job's end.
        is_due = loop.iterations == FIRST_SCAN - 1 and loop.has_inner
    else:
        is_due = not loop.iterations & (loop.iterations - 1)
    is_settled = loop.parent is not None and loop.parent.iterations >= SETTLED_OUTER_LOOP
    return is_due and (loop.kind in BATCHES or not is_settled)


class LargeResults:
    """The first result of a line may be part of the peak, so its variable is sought. By the next op it has its name."""

    def __init__(self) -> None:
        self.is_scan_due = False
        self._large = LARGE_RESULT
        self._scans_left = SCANS_OF_LARGE_RESULTS

    def note(self, size: int) -> None:
        if size >= 4 * self._large:
            self._large, self._scans_left = size // 2, SCANS_OF_LARGE_RESULTS
        if size >= self._large and self._scans_left > 0:
            self._scans_left -= 1
            self.is_scan_due = True


def users_variables(user_code: UserCode) -> Iterator[tuple[Path, object]]:
    """The outermost name comes first: `trainer.cache` says more than `self.cache`."""
    frames = list(callers_of(System.frame().f_back))[::-1]
    # After an uncaught error, its traceback still has the variables of the functions that it ended.
    frames += frames_in(getattr(sys, "last_traceback", None))
    yield from _named(vars(sys.modules["__main__"]))
    for frame in frames:
        if user_code.wrote_file(frame.f_code.co_filename):
            yield from _named(variables_of(frame))
    for name, module in user_code.modules().items():
        yield from _named(vars(module), f"{name}.")
    # A callback that is made in the call of `fit` has no name of the user's.
    for frame in frames:
        if frame.f_code.co_name in ("fit", "evaluate", "predict"):
            yield Path("callbacks", Naming.IN_LIBRARY), variables_of(frame).get("callbacks")


class Scans:
    def __init__(self, channel: Channel, user_code: UserCode) -> None:
        self.frameworks: list[Tensors] = []
        self._channel = channel
        self._user_code = user_code
        self._numbers = count(1)

    def scan(self) -> None:
        array_type = sys.modules["numpy"].ndarray
        with CollectorPaused():
            kinds = [kind for each in self.frameworks if (kind := each.begin_scan()) is not None]
            walk = HolderWalk(self._user_code, kinds, array_type,
                              lambda array: any(each.is_view(array) for each in self.frameworks))
            self._report(walk.run(users_variables(self._user_code)))

    def _report(self, holdings: dict[str, Holding]) -> None:
        number = next(self._numbers)
        paths = sorted(holdings, key=lambda path: -holdings[path].tensor_count)[:MOST_HOLDERS]
        paths += sorted(holdings, key=lambda path: -holdings[path].array_bytes)[:MOST_HOLDERS]
        paths += [path for path in holdings if holdings[path].models][:MOST_HOLDERS]
        for path in dict.fromkeys(paths):
            holding = holdings[path]
            sample = holding.tensors[::len(holding.tensors) // MOST_ADDRESSES + 1]
            buffers = {field: ids for each in self.frameworks for field, ids in each.identify(sample).items()}
            self._channel.send(message("holder", scan=number, path=path, tensors=holding.tensor_count, **buffers,
                                       array_bytes=holding.array_bytes, untouched_bytes=holding.untouched_bytes,
                                       models=holding.models, **holding.fill()._asdict()))


def _named(variables: dict[str, Any], prefix: str = "") -> Iterator[tuple[Path, object]]:
    for name, value in list(variables.items()):
        if isinstance(name, str) and not name.startswith("__"):
            yield Path(prefix + name), value

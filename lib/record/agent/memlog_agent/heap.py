"""Weighs Python's objects with the tap's walk, and finds what has gained between two walks.

The walk gives a tree of the heavy branches. The holder of a gain is found by following the gain down from the roots,
to the collection that has got longer.
"""

from __future__ import annotations

import ctypes
import sys
import types
from collections import defaultdict, deque
from typing import Any, Iterator, NamedTuple

from .channel import Channel
from .classes import module_of, name_of, names_in_module
from .frames import callers_of, variables_of
from .holders import Fill, fill_of, is_lru_cache
from .paths import has_attributes_of, is_instance, path_through
from .system import System, read_long_file
from .user_code import UserCode

# The branches that have no object, as heap_walk.cpp numbers them.
NAMED, UNNAMED, GARBAGE = range(3)
# No variable has this name.
AGENT = "the agent"
# A holder is reported if it has this part of all that the process has gained.
PARTS_OF_GAIN = 100
# Less may be a branch that was too light to be listed before.
LEAST_GAIN = 64 << 10
MOST_HOLDERS = 8
PARTS_FOR_OLD_MEMBERS = 10
# With more, as in a table of lists, the collection itself is the holder.
MOST_GROWING_MEMBERS = 2
# As in a linked list, a path may go on and on.
LONGEST_PATH = 24
SHARED_MEMORY = (b"/dev/shm/", b"/dev/zero", b"/memfd:", b"/SYSV")


class Root(NamedTuple):
    name: str
    value: object
    is_users: bool


class Name(NamedTuple):
    path: str
    is_users: bool


class Weight(NamedTuple):
    """Memory that an object keeps outside Python, and the user's line that made it."""
    address: int
    size: int
    source: str = ""
    function: str = ""  # Whose graph it is.


class Gain(NamedTuple):
    name: Name
    size: int
    gained: int
    items_gained: int
    fill: Fill
    weights: list[Weight]


class Gains(NamedTuple):
    reachable: int = 0
    garbage: int = 0
    own: int = 0  # The agent's, which is not part of `reachable`.
    holders: tuple[Gain, ...] = ()
    weights_in_garbage: tuple[Weight, ...] = ()


def can_walk() -> bool:
    """A Python without a GIL has larger objects, and so has one built for debugging."""
    return sys.implementation.name == "cpython" and object.__basicsize__ == 16


def shared_mappings() -> list[Weight]:
    found = []
    for line in read_long_file("/proc/self/maps").splitlines():
        span, _, rest = line.partition(b" ")
        if rest[3:4] == b"s" and any(name in rest for name in SHARED_MEMORY):
            start, end = (int(address, 16) for address in span.split(b"-"))
            found.append(Weight(start, end - start))
    return found


def _roots(user_code: UserCode) -> Iterator[Root]:
    """Of two paths of one length, the earlier root's is taken."""
    frames = [each for each in callers_of(System.frame()) if not _is_agents(each)][::-1]
    scopes = [("", dict(vars(sys.modules["__main__"])), True)]
    for frame in sorted(frames, key=lambda each: not user_code.wrote_file(each.f_code.co_filename)):
        if frame.f_code.co_name != "<module>":
            is_users = user_code.wrote_file(frame.f_code.co_filename)
            scopes.append(("" if is_users else f"{frame.f_code.co_name}().", variables_of(frame), is_users))
    for prefix, variables, is_users in scopes:
        for name, value in variables.items():
            if type(name) is str and not name.startswith("__") and not issubclass(type(value), types.ModuleType):
                yield Root(prefix + name, value, is_users)


def _is_agents(frame: types.FrameType) -> bool:
    return str(frame.f_globals.get("__package__")).partition(".")[0] == __package__


class Tree:
    """One walk's heavy branches, by number. It holds the job's objects, and so must not outlast the walk. Of those that
    another thread might want to resize meanwhile, it has only the address."""

    def __init__(self, channel: Channel, roots: list[Root], weights: list[Weight]) -> None:
        self.roots = {id(root.value): root._replace(value=None) for root in reversed(roots)}
        weights = sorted(weights)
        table = (ctypes.c_int64 * (3 * len(weights)))(*(n for each in weights for n in (each.address, each.size, -1)))
        modules = [each for each in sys.modules.copy().values() if issubclass(type(each), types.ModuleType)]
        branches = channel.walk_heap([root.value for root in roots] + modules, table, len(weights))
        self.addresses: list[int] = branches[1::5]
        self.objects: list[Any] = [each if id(each) == at else None for each, at in zip(branches[::5], self.addresses)]
        self.kinds: list[type] = [type(each) if id(each) == at else each
                                  for each, at in zip(branches[::5], self.addresses)]
        self.parents: list[int] = branches[2::5]
        self.sizes: list[int] = branches[3::5]
        self.lengths: list[int] = branches[4::5]
        for branch, value in enumerate(self.objects):
            if is_lru_cache(value):
                self.lengths[branch] = fill_of(value).length
        self.weights = [(branch, weight) for branch, weight in zip(table[2::3], weights) if branch >= 0]
        self.children: dict[int, list[int]] = defaultdict(list)
        for branch in range(GARBAGE + 1, len(self.parents)):
            self.children[self.parents[branch]].append(branch)

    def keys(self, branch: int) -> list[int | str]:
        """They find it in another walk. A variable may have been given a new and larger object."""
        address = branch if branch <= GARBAGE else self.addresses[branch]
        return [address, self.roots[address].name] if address in self.roots else [address]

    def way_to(self, branch: int) -> list[int]:
        way = [branch]
        while way[-1] > GARBAGE:
            way.append(self.parents[way[-1]])
        return way[::-1]

    def is_collection(self, branch: int) -> bool:
        return self.lengths[branch] >= 0 and not has_attributes_of(self.objects[self.parents[branch]],
                                                                   self.objects[branch])

    def fill(self, branch: int) -> Fill:
        """A queue or a cache has its bound above its contents."""
        above = [each for each in self.way_to(branch)[1:-1][-2:] if not self.is_collection(each)]
        return max(fill_of(self.objects[each]) for each in [branch, *above])


class Snapshot:
    """What is kept of a walk."""

    def __init__(self, tree: Tree) -> None:
        self.branches = {key: branch for branch in range(len(tree.sizes)) for key in tree.keys(branch)}
        self.sizes, self.lengths = tree.sizes, tree.lengths


class Comparison:
    def __init__(self, before: Snapshot, tree: Tree, user_code: UserCode) -> None:
        self._before = before
        self._tree = tree
        self._user_code = user_code
        self._earlier = [next((before.branches[key] for key in tree.keys(branch) if key in before.branches), None)
                         for branch in range(len(tree.sizes))]
        # A new object may lead to old ones.
        sizes = [0] * len(tree.sizes)
        for branch in reversed(range(len(sizes))):
            earlier = self._earlier[branch]
            below = (sizes[each] for each in tree.children.get(branch, ()))
            sizes[branch] = sum(below) if earlier is None else before.sizes[earlier]
        self._gained = [now - then for now, then in zip(tree.sizes, sizes)]

    def gains(self, least: int) -> Gains:
        tree, gained = self._tree, self._gained
        weights: dict[int, list[Weight]] = defaultdict(list)
        for branch, weight in tree.weights:
            if weight.source:
                for each in tree.way_to(branch):
                    weights[each].append(weight)
        own = [branch for branch in tree.children[NAMED] if AGENT in tree.keys(branch)]
        roots = [branch for branch in tree.children[NAMED] + tree.children[UNNAMED] if branch not in own]
        # What C code keeps for an object may be found twice: in that object's size, and without a name.
        found = sorted(self._holders(roots, least), reverse=True,
                       key=lambda each: each[0] // (2 if tree.way_to(each[1])[0] == UNNAMED else 1))[:MOST_HOLDERS]
        holders = tuple(Gain(self._name(branch), tree.sizes[branch], gain, self._items_gained(branch),
                             self._fill(branch), weights[branch]) for gain, branch in found)
        own_gain = sum(gained[branch] for branch in own)
        return Gains(gained[NAMED] + gained[UNNAMED] - own_gain, gained[GARBAGE], own_gain, holders,
                     tuple(weights[GARBAGE]))

    def _items_gained(self, branch: int) -> int:
        earlier = self._earlier[branch]
        return max(0, self._tree.lengths[branch] - (0 if earlier is None else max(0, self._before.lengths[earlier])))

    def _holders(self, roots: list[int], least: int) -> Iterator[tuple[int, int]]:
        """Each with its gain."""
        tree, gained = self._tree, self._gained
        waiting = deque((branch, gained[branch], 1) for branch in roots if gained[branch] >= least)
        while waiting:
            branch, gain, depth = waiting.popleft()
            heirs = [each for each in tree.children[branch] if gained[each] >= least]
            if heirs and (tree.is_collection(branch) or self._is_librarys(tree.objects[branch])):
                heirs = self._members_that_grow(branch, heirs)
            if 2 * sum(gained[each] for each in heirs) <= gain:
                yield gain, branch
            elif depth == LONGEST_PATH:
                yield gain, tree.way_to(branch)[1]
            else:
                waiting.extend((each, min(gain, gained[each]), depth + 1) for each in heirs)

    def _members_that_grow(self, branch: int, gainers: list[int]) -> list[int]:
        """A new member of a collection is the collection's own gain, and so is the inside of a library's new object.
        But a new thing may lead to one that was there before."""
        if is_lru_cache(self._tree.objects[branch]):
            return []
        if not self._is_old(branch):
            gainers = [each for each in gainers if self._gained[each] < self._tree.sizes[each]]
        elif self._items_gained(branch):
            gainers = list(filter(self._is_old, gainers))
        return gainers if len(gainers) <= MOST_GROWING_MEMBERS else []

    def _is_librarys(self, value: object) -> bool:
        return is_instance(value) and not self._user_code.wrote_class(type(value))

    def _is_old(self, branch: int) -> bool:
        return self._tree.addresses[branch] in self._before.branches

    def _name(self, branch: int) -> Name:
        tree = self._tree
        way = tree.way_to(branch)[1:]
        first = tree.objects[way[0]]
        if issubclass(type(first), types.ModuleType):
            start, is_users = str(names_in_module(first).get("__name__")), self._user_code.wrote_module(first)
        else:
            unnamed = Root(f"<{name_of(tree.kinds[way[0]])}>", None, not self._is_librarys(first))
            start, _, is_users = tree.roots.get(tree.addresses[way[0]], unnamed)
            # A variable that is new in each iteration, or a library's own, only happens to lead to what lasts.
            lasting = next(filter(self._is_old, way), None)
            if lasting is not None and (lasting != way[0] or not is_users) and is_instance(tree.objects[lasting]):
                way = way[way.index(lasting):]
                start, is_users = name_of(tree.kinds[lasting]), not self._is_librarys(tree.objects[lasting])
        objects = [tree.objects[each] for each in way]
        path = path_through(objects, [tree.addresses[each] for each in way])
        owner = next(filter(is_instance, reversed(objects)), None)
        if module_of(type(owner)) == "queue" and path.endswith(".queue"):
            path = path.rpartition(".")[0]
        return Name(start + path, is_users and not ("._" in path and self._is_librarys(owner)))

    def _fill(self, branch: int) -> Fill:
        """A bound says nothing of members that grow."""
        of_old, waiting = 0, list(self._tree.children[branch])
        while waiting:
            member = waiting.pop()
            # One that has only taken over what a variable had, as the newest does, has got no longer.
            if self._is_old(member) and self._items_gained(member):
                of_old += self._gained[member]
            else:
                waiting += self._tree.children[member]
        return self._tree.fill(branch) if of_old <= self._gained[branch] // PARTS_FOR_OLD_MEMBERS else Fill()


class Heap:
    def __init__(self, channel: Channel, user_code: UserCode) -> None:
        self._channel = channel
        self._user_code = user_code
        self._before: Snapshot | None = None

    def walk(self, agents_parts: list[object], weights: list[Weight], gain_of_process: int) -> Gains:
        """The collector must be paused. The first walk has nothing to compare with."""
        tree = Tree(self._channel, [Root(AGENT, agents_parts, False), *_roots(self._user_code)], weights)
        before, self._before = self._before, Snapshot(tree)
        if before is None:
            return Gains()
        return Comparison(before, tree, self._user_code).gains(max(LEAST_GAIN, gain_of_process // PARTS_OF_GAIN))

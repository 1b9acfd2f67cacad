"""Spells out the way from one of the job's objects to another, as in `.log['images']`."""

from __future__ import annotations

import types
from itertools import chain
from typing import Any, Iterable

from .classes import module_of, names_in_class, names_in_module
from .holders import is_lru_cache, is_name, named_attributes
from .system import System


def is_instance(value: object) -> bool:
    """Of a class that someone wrote, whose name says something."""
    return module_of(type(value)) not in ("builtins", "collections", "numpy") and not issubclass(type(value), type)


def _members(value: Any) -> Iterable[tuple[str, object]]:
    """With the suffix that each adds to a path."""
    kind = type(value)
    if issubclass(kind, (types.ModuleType, type)):
        names = names_in_class(value) if issubclass(kind, type) else names_in_module(value)
        return ((f".{name}", names[name]) for name in list(names) if type(name) is str and name in names)
    attributes = [(f".{name}", member) for name, member in named_attributes(value)]
    if issubclass(kind, types.FunctionType):
        cells = zip(value.__code__.co_freevars, value.__closure__ or ())
        return attributes + [(f".{name}", each) for name, cell in cells for each in System.referents(cell)]
    if issubclass(kind, dict):
        keys, members = list(dict.keys(value)), list(dict.values(value))
        return chain(attributes, zip((f"[{key!r}]" if is_name(key, len(keys)) else "[...]" for key in keys), members))
    if issubclass(kind, (list, tuple)):
        items = list.__iter__(value) if issubclass(kind, list) else tuple.__iter__(value)
        return chain(attributes, ((f"[{index}]", each) for index, each in enumerate(items)))
    return attributes


def has_attributes_of(owner: object, value: object) -> bool:
    """Whether it is the __dict__ of an object or a class, which C code may keep under no name."""
    if type(value) is not dict or not (is_instance(owner) or issubclass(type(owner), type)) or is_lru_cache(owner):
        return False
    return all(member is not value for _, member in _members(owner))


def path_through(objects: list[Any], addresses: list[int]) -> str:
    """A step with no name of its own, as a closure's cell is, is passed over."""
    path, at = "", 0
    while at + 1 < len(objects):
        members = _members(objects[at])
        if at > 0 and has_attributes_of(objects[at - 1], objects[at]):
            members = ((f".{name}", each) for name, each in objects[at].copy().items() if type(name) is str)
        ahead = {address: index for index, address in enumerate(addresses[at + 1:at + 4], at + 1)}
        at, suffix = next(((ahead[id(each)], suffix) for suffix, each in members if id(each) in ahead), (at + 1, ""))
        path += suffix
    return path

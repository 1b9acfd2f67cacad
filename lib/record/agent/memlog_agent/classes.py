"""Reads a class or a module without asking it: a metaclass may answer with the job's code, and a module may load."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Callable, Mapping

name_of: Callable[[type], str] = vars(type)["__name__"].__get__
bases_of: Callable[[type], tuple[type, ...]] = vars(type)["__mro__"].__get__
names_in_class: Callable[[type], Mapping[str, Any]] = vars(type)["__dict__"].__get__
_names_in_module: Callable[[object], dict[str, Any]] = vars(ModuleType)["__dict__"].__get__
_module_of: Callable[[type], object] = vars(type)["__module__"].__get__


def module_of(kind: type) -> str:
    try:
        name = _module_of(kind)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def names_in_module(module: object) -> dict[str, Any]:
    return _names_in_module(module) or {} if issubclass(type(module), ModuleType) else {}

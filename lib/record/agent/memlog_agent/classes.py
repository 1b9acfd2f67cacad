"""Reads a class or a module without asking it: a metaclass may answer with the job's code, and a module may load."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Callable, Mapping

name_of: Callable[[type], str] = vars(type)["__name__"].__get__
_bases_of: Callable[[type], tuple[type, ...] | None] = vars(type)["__mro__"].__get__
_names_in_class: Callable[[type], Mapping[str, Any] | None] = vars(type)["__dict__"].__get__
_names_in_module: Callable[[object], dict[str, Any]] = vars(ModuleType)["__dict__"].__get__
_module_of: Callable[[type], object] = vars(type)["__module__"].__get__


def bases_of(kind: type) -> tuple[type, ...]:
    """An extension's type may have neither these nor its names until something first asks it."""
    return _bases_of(kind) or ()


def names_in_class(kind: type) -> Mapping[str, Any]:
    return _names_in_class(kind) or {}


def module_of(kind: type) -> str:
    try:
        name = _module_of(kind)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def names_in_module(module: object) -> dict[str, Any]:
    return _names_in_module(module) or {} if issubclass(type(module), ModuleType) else {}

"""Tells the user's files from those of libraries, and finds and names their lines."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from types import CodeType, FunctionType
from typing import Iterator

from .classes import module_of, name_of, names_in_class, names_in_module
from .frames import callers_of
from .system import System, absolute, folder_of

# Known by their own folders too, since they may be installed anywhere.
LIBRARIES = ("tensorflow", "keras", "tf_keras", "jax", "flax", "optax", "numpy", __package__)


def _folder_of(module: object) -> str | None:
    file = vars(module).get("__file__") if module is not None else None
    return folder_of(file) if isinstance(file, str) else None


def _cells() -> dict[str, int]:
    shell = getattr(sys.modules.get("IPython.core.interactiveshell"), "InteractiveShell", None)
    compiler = getattr(getattr(shell, "_instance", None), "compile", None)
    return getattr(compiler, "_filename_map", {})


def cell_of(file: str) -> str | None:
    """A notebook's cell, as IPython's tracebacks name it. Its file's name is new in each run."""
    number = _cells().get(file)
    return None if number is None else f"In[{number}]"


class UserCode:
    def __init__(self) -> None:
        self._is_users: dict[str, bool] = {}
        self._names: dict[str, str] = {}
        # multiprocessing runs the script again in a spawned worker, under the first name.
        main = sys.modules.get("__mp_main__") or sys.modules.get("__main__")
        self._standard_library = folder_of(os.__file__)
        # What `python -m` runs is the user's, even if it is installed.
        package = (getattr(main, "__package__", None) or "").partition(".")[0]
        self._main_package = _folder_of(sys.modules.get(package))
        self._roots = [folder_of("any")]
        if self._main_package is not None:
            self._roots.insert(0, folder_of(self._main_package))
        elif (script_folder := _folder_of(main)) is not None:
            self._roots.insert(0, script_folder)

    def wrote_file(self, file: str) -> bool:
        is_users = self._is_users.get(file)
        if is_users is None:
            is_users = self._is_users[file] = self._judge(file)
        return is_users

    def wrote_class(self, kind: type) -> bool:
        return self.wrote_module(sys.modules.get(module_of(kind)))

    def wrote_module(self, module: object) -> bool:
        names = names_in_module(module)
        if names.get("__name__") in ("__main__", "__mp_main__"):
            return True
        file = names.get("__file__")
        return isinstance(file, str) and self.wrote_file(file)

    def modules(self) -> dict[str, object]:
        """A module of any other class may load itself when it is touched. And a list of all the items would be enough
        new objects to bring the next collection forward."""
        return {name: module for name, module in sys.modules.copy().items()
                if name_of(type(module)) == "module" and self.wrote_module(module)}

    def definitions(self) -> dict[str, list[CodeType]]:
        """The code of each function and class at the top of the user's modules, by its name."""
        defined: dict[str, list[CodeType]] = defaultdict(list)
        for module in self.modules().values():
            for name, value in vars(module).copy().items():
                members = list(names_in_class(value).values()) if issubclass(type(value), type) else [value]
                defined[name] += [each.__code__ for each in members
                                  if type(each) is FunctionType and self.wrote_file(each.__code__.co_filename)]
        return defined

    def all_code(self) -> Iterator[CodeType]:
        waiting = [each.f_code for each in callers_of(System.frame())]
        waiting += [code for codes in self.definitions().values() for code in codes]
        seen: set[CodeType] = set()
        while waiting:
            code = waiting.pop()
            if code not in seen and self.wrote_file(code.co_filename):
                seen.add(code)
                waiting += [constant for constant in code.co_consts if type(constant) is CodeType]
                yield code

    def files(self) -> set[str]:
        """Of the user's modules, cells and running code."""
        files = [names_in_module(module).get("__file__") for module in self.modules().values()]
        files += [*_cells(), *(frame.f_code.co_filename for frame in callers_of(System.frame())), *self._is_users]
        return {file for file in files if isinstance(file, str) and self.wrote_file(file)}

    def source(self, file: str, line: int) -> str:
        return f"{self.name_of_file(file)}:{line}"

    def name_of_file(self, file: str) -> str:
        """From the script's folder, so that it is the same on every machine."""
        name = self._names.get(file)
        if name is None:
            name = cell_of(file) or (file if file.startswith("<") else absolute(file))
            root = next((root for root in self._roots if name.startswith(root)), "")
            name = self._names[file] = name[len(root):]
        return name

    def _judge(self, file: str) -> bool:
        if cell_of(file):
            return True
        # AutoGraph's rewritten copy of some function, whose lines mean nothing to the user.
        if "__autograph_generated_file" in file:
            return False
        if file.startswith("<"):
            # Libraries compile strings too, as dataclasses does.
            typed_in = file.startswith(("<stdin", "<ipython", "<python-input"))
            is_command = file == "<string>" and sys.argv[:1] == ["-c"]
            return typed_in or is_command
        path = absolute(file)
        folders = [_folder_of(sys.modules.get(name)) for name in LIBRARIES]
        if any(folder is not None and path.startswith(folder) for folder in folders):
            return False
        if "/site-packages/" in path or "/dist-packages/" in path:
            return self._main_package is not None and path.startswith(self._main_package)
        return not path.startswith(self._standard_library)

"""Runs the agent's code around a library's function, without the job being able to tell."""

from __future__ import annotations

import ctypes
import sys
from functools import WRAPPER_ASSIGNMENTS, partial, update_wrapper, wraps
from opcode import opmap
from types import FrameType
from typing import Any, Callable, NamedTuple, Optional, Tuple

from .channel import Channel, message
from .frames import variables_of
from .system import System

Arguments = Tuple[Any, ...]
Before = Callable[[FrameType, Arguments], Any]
After = Optional[Callable[[Any, Any], object]]

NOTHING = object()
RAISE = opmap["RAISE_VARARGS"]


def is_meant_for_job(error: Exception) -> bool:
    """Tells an error of the agent's from one that only happened to be raised while the agent ran.

    A signal's handler raises wherever the main thread is. And a timeout library makes any thread raise, by naming only
    a class: one of its own, or a built-in one, which then has no message.
    """
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        # A handler is known by its argument: the frame that it interrupted, and so seems to be called from.
        interrupted, entry = entry.tb_frame, entry.tb_next
        for value in variables_of(entry.tb_frame).values():
            if value is interrupted or (type(value) is tuple and any(part is interrupted for part in value)):
                return True
    if entry is not None and entry.tb_frame.f_code.co_code[entry.tb_lasti] == RAISE:
        return False
    package = str(type(error).__module__).partition(".")[0]
    if package == "builtins":
        return not error.args and type(error) is not MemoryError
    return package not in ("ctypes", "tensorflow", "jax", "jaxlib")


class Switch:
    """For one hook. Its first error is reported, and turns it off."""

    def __init__(self, name: str, channel: Channel, on_failure: Callable[[], object] = lambda: None) -> None:
        self.on = True
        self._on_failure = on_failure
        self._name = name
        self._channel = channel

    def run(self, hook: Callable[[], object]) -> None:
        if self.on:
            try:
                hook()
            except RecursionError:
                pass  # The job is deep in its own calls, and will come back.
            except Exception as error:
                self.fail(error)

    def fail(self, error: Exception) -> None:
        if is_meant_for_job(error):
            raise error
        self.turn_off(f"{type(error).__name__}: {error}")

    def turn_off(self, cause: str) -> None:
        if self.on:
            self.on = False
            self._channel.send(message("hook_failure", hook=self._name, error=cause))
            self._on_failure()


def wrap(owner: object, name: str, switch: Switch, before: Before, after: After = None) -> None:
    """Replaces a function of a module or class.

    `before` gets the calling frame and the arguments. `after` gets what `before` returned, and then the function's
    result or the exception that it raised. This runs for every op, so it is written out rather than built of calls.
    """
    real = getattr(owner, name)
    if name != "__new__" and (not callable(real) or type(vars(owner).get(name)) in (staticmethod, classmethod)):
        raise TypeError(f"{name} is no plain function in this version")
    frame_at = System.frame

    # A method that is written in C++ may have None for its names.
    @wraps(real, [each for each in WRAPPER_ASSIGNMENTS if getattr(real, each, None) is not None])
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        try:
            if not switch.on:
                return real(*arguments, **keywords)
            noted = NOTHING
            try:
                noted = before(frame_at(1), arguments)
            except RecursionError:
                pass
            except Exception as error:
                switch.fail(error)
            outcome = None
            try:
                outcome = real(*arguments, **keywords)
                return outcome
            except BaseException as error:
                outcome = error
                raise
            finally:
                if after is not None and noted is not NOTHING:
                    try:
                        after(noted, outcome)
                    except RecursionError:
                        pass
                    except Exception as error:
                        switch.fail(error)
                del outcome  # An exception would make a cycle with this frame, and keep the job's tensors alive.
        except BaseException as error:
            _leave_agent_out_of_traceback(error)
            raise

    setattr(owner, name, staticmethod(wrapper) if name == "__new__" else wrapper)


def rewrite(owner: Any, switch: Switch, change: Callable[[Any], Any]) -> None:
    """Has `change` replace each new object of a class."""
    real = owner.__new__

    @wraps(real)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        made = [real(*arguments, **keywords)]
        switch.run(lambda: made.append(change(made[0])))
        return made[-1]

    setattr(owner, "__new__", staticmethod(wrapper))


def skip_where(owner: object, name: str, is_unwanted: Callable[[list[Any]], bool]) -> None:
    """Replaces a method by one that does nothing if the arguments, named ones last, are unwanted."""
    real = getattr(owner, name)

    @wraps(real)
    def wrapper(*arguments: Any, **keywords: Any) -> Any:
        try:
            return None if is_unwanted([*arguments, *keywords.values()]) else real(*arguments, **keywords)
        except BaseException as error:
            _leave_agent_out_of_traceback(error)
            raise

    setattr(owner, name, wrapper)


class Redirected:
    """Stands in for a built-in function, and makes the call that `change` returns. A function of Python's would not do,
    since it becomes a method when a class has it."""

    def __init__(self, real: Callable[..., Any],
                 change: Callable[[Callable[..., Any], Arguments], tuple[Callable[..., Any], Arguments]]) -> None:
        update_wrapper(self, real)
        self._real = real
        self._change = change

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        try:
            function = self._real
            try:
                function, arguments = self._change(function, arguments)
            except Exception as error:
                # The arguments may be wrong, which the function says best.
                if is_meant_for_job(error):
                    raise
            return function(*arguments, **keywords)
        except BaseException as error:
            _leave_agent_out_of_traceback(error)
            raise

    def __reduce__(self) -> str:
        return self._real.__name__


def _leave_agent_out_of_traceback(error: BaseException) -> None:
    """For the exception that is being handled, which a bare `raise` then sends on."""
    entry = error.__traceback__
    while entry is not None and str(entry.tb_frame.f_globals.get("__package__")).partition(".")[0] == __package__:
        entry = entry.tb_next
    error.__traceback__ = entry
    if sys.version_info >= (3, 11):
        return
    # Until then, `raise` takes the traceback from the thread's state, which only the C API can set.
    state = [ctypes.py_object(part) for part in (type(error), error, entry)]
    for part in state:
        System.libc.Py_IncRef(part)  # The call below takes these references over.
    System.libc.PyErr_SetExcInfo(*state)


class Hook(NamedTuple):
    name: str  # What the user is told of, if it fails.
    modules: str  # Those of one package, with spaces between. Versions have the function in different ones.
    path: str  # As in "function" or "Class.method".
    before: Before
    after: After = None
    is_optional: bool = False  # Its package need not load the module.
    switch: Switch | None = None  # If it shares one with other hooks.


class Rewrite(NamedTuple):
    """Like a hook on a class's `__new__`, but it replaces what that makes."""
    name: str
    modules: str
    path: str
    change: Callable[[Any], Any]
    is_optional: bool = False
    switch: Switch | None = None


class Guard(NamedTuple):
    """Like a hook, but it keeps some calls from being made."""
    name: str
    modules: str
    path: str
    is_unwanted: Callable[[list[Any]], bool]
    is_optional: bool = True
    switch: Switch | None = None


class Hooks:
    """Attaches each hook once its function is there. One that is missing costs nothing else, and is reported."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._awaited: dict[int, Hook | Guard | Rewrite] = {}

    def add(self, *hooks: Hook | Guard | Rewrite) -> None:
        self._awaited.update((id(hook), hook) for hook in hooks)

    def attach_to_loaded_modules(self) -> None:
        for key, hook in list(self._awaited.items()):
            modules = hook.modules.split()
            *classes, name = hook.path.split(".")
            owner = next(filter(None, (_find(module, classes, name) for module in modules)), None)
            is_missing = owner is None and not hook.is_optional and _has_loaded(modules[0].partition(".")[0])
            # Another thread may be importing too.
            if (owner is None and not is_missing) or self._awaited.pop(key, None) is None:
                continue
            switch = hook.switch or Switch(hook.name, self._channel)
            if is_missing:
                switch.turn_off(f"this version has no {hook.path} in {modules[0]}")
            if isinstance(hook, Guard):
                switch.run(partial(skip_where, owner, name, hook.is_unwanted))
            elif isinstance(hook, Rewrite):
                switch.run(partial(rewrite, owner, switch, hook.change))
            else:
                switch.run(partial(wrap, owner, name, switch, hook.before, hook.after))


def _find(module: str, classes: list[str], name: str) -> object:
    """The module or class that has the function. Asking a module for an attribute could load something."""
    owner: object = sys.modules.get(module)
    for part in classes:
        owner = getattr(owner, "__dict__", {}).get(part)
    has_it = hasattr(owner, name) if isinstance(owner, type) else name in getattr(owner, "__dict__", {})
    return owner if has_it else None


def _has_loaded(package: str) -> bool:
    names = getattr(sys.modules.get(package), "__dict__", {})
    return "__path__" in names and not getattr(names.get("__spec__"), "_initializing", False)

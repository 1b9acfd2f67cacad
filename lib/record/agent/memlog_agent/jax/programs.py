"""What is known of a program from its compilation: its names, whether it computes gradients, and why it was compiled
again."""

from __future__ import annotations

import re
from math import prod
from types import FrameType, FunctionType
from typing import TYPE_CHECKING, Any, Callable, Iterator, NamedTuple, Sequence
from weakref import ref

from ..classes import name_of
from ..frames import callers_of, variables_of
from ..patching import Arguments
from ..stack import Where
from ..system import System
from ..user_code import UserCode
from .arrays import Shape
from .reporter import Reporter

if TYPE_CHECKING:
    from .variables import Variables

COMPILING = "(compiling)"
# An op of JAX's own that has one of these runs the user's code.
CONTROL_FLOW = ("scan", "while", "cond", "shard_map", "xla_pmap", "remat", "checkpoint")
# Between a lowering and its first call, few others come.
MOST_REMEMBERED = 512
# A line may call one op on several arrays. Each call is compared with the one that is most like it.
CALLS_OF_A_LINE = 8
# The values of Compilation.Change in memlog.proto.
UNKNOWN_CHANGE, SHAPE, STATIC_ARGUMENT, STRUCTURE, NEW_FUNCTION = range(5)
MADE_UP_NAME = re.compile(r"^(args\b|kwargs\b|argument )|<flat index")
OUTERMOST_KEY = re.compile(r"(?:result)?(\[[^\]]*\]|\.\w+)?")


class Call(NamedTuple):
    """As far as it decides whether JAX compiles."""
    types: dict[str, str]  # Of the arguments, by name.
    result_types: Sequence[str]
    statics: dict[str, object]
    function: Callable[[], object] | None
    elements: int


class Program(NamedTuple):
    name: str = "(compiled program)"
    module: str = ""
    is_function: bool = False  # Not one of JAX's own ops.
    has_gradient: bool = False
    argument_names: Sequence[str] = ()  # Empty where a library's wrapper has named them.
    result_paths: Sequence[str] = ()
    gradient_results: frozenset[int] = frozenset()
    weight_shapes: Sequence[Shape] = ()
    call: Call | None = None
    is_from_cache: bool = False

    def names_of_results(self, count: int) -> list[str]:
        """By their place among what the function returns, as in `train_step[2]`."""
        if len(self.result_paths) != count or not self.is_function:
            return [self.name] * count
        keys = (OUTERMOST_KEY.match(path) for path in self.result_paths)
        return [self.name + (key and key[1] or "") for key in keys]


def _inner_jaxprs(equation: Any) -> Iterator[Any]:
    for value in equation.params.values():
        for each in value if type(value) in (tuple, list) else [value]:
            if name_of(type(each)) in ("Jaxpr", "ClosedJaxpr"):
                yield getattr(each, "jaxpr", each)


def _is_backward(equation: Any) -> bool:
    scopes = equation.source_info.name_stack.stack
    return any(scope.name == "transpose" and name_of(type(scope)) == "Transform" for scope in scopes)


def _has_gradient(jaxpr: Any) -> bool:
    waiting = [jaxpr]
    seen: set[int] = set()
    while waiting:
        for equation in waiting.pop().eqns:
            if _is_backward(equation):
                return True
            inner = [each for each in _inner_jaxprs(equation) if id(each) not in seen]
            seen.update(map(id, inner))
            waiting += inner
    return False


def _gradient_results(jaxpr: Any) -> frozenset[int]:
    """Those that the backward pass makes. They have the weights' shapes, and are not their new values."""
    while len(jaxpr.eqns) == 1 and len(inner := list(_inner_jaxprs(jaxpr.eqns[0]))) == 1:
        if list(map(id, jaxpr.eqns[0].outvars)) != list(map(id, jaxpr.outvars)):
            break
        jaxpr = inner[0]
    backward = {id(each) for equation in jaxpr.eqns if _is_backward(equation) for each in equation.outvars}
    return frozenset(index for index, each in enumerate(jaxpr.outvars) if id(each) in backward)


def _type_of(value: Any) -> str:
    return f"{getattr(value.aval, 'dtype', '')}{list(getattr(value.aval, 'shape', ()))}".replace(" ", "")


def _elements_of(value: Any) -> int:
    """A dimension may be a symbol, in a function that is exported."""
    return prod(each for each in getattr(value.aval, "shape", ()) if type(each) is int)


def _fingerprint(value: object) -> object:
    """Comparing any other would run the job's code."""
    if type(value) is tuple:
        return tuple(map(_fingerprint, value))
    return value if type(value) in (int, float, bool, str, bytes) else id(value)


def _arguments_of_jit(frame: FrameType) -> tuple[dict[str, object], Callable[[], object] | None]:
    """The static arguments and the function itself, which only the frame that has missed JAX's cache still has."""
    missed = next((each for each in callers_of(frame) if each.f_code.co_name == "cache_miss"), None)
    given = {} if missed is None else variables_of(missed)
    info, function = given.get("jit_info"), given.get("fun")
    if info is None:
        return {}, None
    arguments, keywords = given.get("args", ()), given.get("kwargs", {})
    names = list(getattr(getattr(info, "fun_signature", None), "parameters", ()))
    statics = {(names[index] if 0 <= index < len(names) else str(index)): arguments[index]
               for index in info.static_argnums if -len(arguments) <= index < len(arguments)}
    statics.update((name, keywords[name]) for name in info.static_argnames if name in keywords)
    return ({name: _fingerprint(value) for name, value in statics.items()},
            ref(function) if type(function).__weakrefoffset__ else None)


def _name_of_function(module: str, frame: FrameType) -> str:
    name = re.sub(r"^(?:p?jit|pmap)(?:_(.*)|\((.*)\))$", lambda match: match[1] or match[2], module)
    if name != "_fun":
        return name
    # Later versions of pmap put the function into two wrappers, of which the outer one still knows its name.
    outer = next((each for each in callers_of(frame) if each.f_code.co_filename.endswith("/pmap.py")), None)
    closure = getattr(variables_of(outer).get("infer_params"), "__closure__", ()) if outer else ()
    mapped = (getattr(each, "f", None) for cell in closure for each in System.referents(cell)
              if name_of(type(each)) == "WrappedFun")
    return next((each.__name__ for each in mapped if type(each) is FunctionType), "pmap")


def find_change(before: Call, now: Call, is_function: bool) -> dict[str, int | str]:
    """The fields of a Compilation that say what is different. An op's own arguments mean nothing to the user."""
    if before.types.keys() != now.types.keys():
        return {"change": STRUCTURE if is_function else UNKNOWN_CHANGE}
    for name, kind in now.types.items():
        if kind != before.types[name]:
            return {"change": SHAPE, "argument": name if is_function else "", "before": before.types[name],
                    "after": kind}
    if not is_function:
        pairs = ((old, new) for old, new in zip(before.result_types, now.result_types) if old != new)
        return next(({"change": SHAPE, "before": old, "after": new} for old, new in pairs), {})
    for name, value in now.statics.items():
        if value != before.statics.get(name):
            return {"change": STATIC_ARGUMENT, "argument": name}
    is_new = before.function is not None and now.function is not None and before.function() is not now.function()
    return {"change": NEW_FUNCTION if is_new else UNKNOWN_CHANGE}


def _remember(table: dict[Any, Any], key: object, value: object) -> None:
    table.pop(key, None)
    table[key] = value
    if len(table) > MOST_REMEMBERED:
        table.pop(next(iter(table)), None)


class Programs:
    """Neither a module nor an executable can be referred to weakly. But one that takes another's address has come
    through these hooks too."""

    def __init__(self, user_code: UserCode, reporter: Reporter, variables: Variables) -> None:
        self._user_code = user_code
        self._reporter = reporter
        self._variables = variables
        self._by_module: dict[int, Program] = {}
        self._by_executable: dict[int, Program] = {}
        self._latest: dict[tuple[str, str], list[Call]] = {}  # By name and line.
        self._from_cache = 0

    def of(self, executable: object) -> Program:
        return self._by_executable.get(id(executable), Program())

    def begin_lowering(self, caller: FrameType, given: Arguments) -> Program:
        jaxpr = given[1].jaxpr
        info = jaxpr.debug_info
        has_gradient = _has_gradient(jaxpr)
        file = (getattr(info, "func_src_info", None) or "").partition(" at ")[2].rpartition(":")[0]
        names = list(getattr(info, "arg_names", None) or ())
        if len(names) != len(jaxpr.invars) or len(set(names)) < len(names):
            names = [f"argument {index + 1}" for index in range(len(jaxpr.invars))]
        are_users = not any(map(MADE_UP_NAME.search, names))
        paths = getattr(info, "result_paths", None)
        return Program(
            _name_of_function(given[0], caller),
            is_function=(has_gradient or "/jax/_src/" not in file
                         or any(each.primitive.name in CONTROL_FLOW for each in jaxpr.eqns)),
            argument_names=names if are_users and file and self._user_code.wrote_file(file) else (),
            has_gradient=has_gradient, result_paths=paths if type(paths) is tuple else (),
            gradient_results=_gradient_results(jaxpr) if has_gradient else frozenset(),
            weight_shapes=self._variables.take_traced_weights() if has_gradient else (),
            call=Call(dict(zip(names, map(_type_of, jaxpr.invars))), list(map(_type_of, jaxpr.outvars)),
                      *_arguments_of_jit(caller),
                      elements=sum(map(_elements_of, jaxpr.invars))))

    def end_lowering(self, program: Program, outcome: Any) -> None:
        if not isinstance(outcome, BaseException):
            module = outcome.module
            _remember(self._by_module, id(module),
                      program._replace(module=module.operation.attributes["sym_name"].value))

    def begin_compiling(self, caller: FrameType, given: Arguments) -> tuple[Program, Where]:
        return self._by_module.get(id(given[1]), Program()), self._reporter.locate(caller)

    def end_cache_read(self, noted: object, outcome: Any) -> None:
        if not isinstance(outcome, BaseException):
            self._from_cache = id(outcome[0])

    def end_compiling(self, begun: tuple[Program, Where], executable: object) -> None:
        program, where = begun
        # On a GPU, XLA takes memory to try its kernels.
        self._reporter.report(self._reporter.describe_simple(COMPILING), (), where)
        if isinstance(executable, BaseException):
            return
        is_from_cache, self._from_cache = self._from_cache == id(executable), 0
        _remember(self._by_executable, id(executable), program._replace(call=None, is_from_cache=is_from_cache))
        change: dict[str, int | str] = {}
        if (now := program.call) is not None:
            earlier = self._latest.get((program.name, where.user_line), [])
            _remember(self._latest, (program.name, where.user_line), [now, *earlier][:CALLS_OF_A_LINE])
            distances = [abs(each.elements - now.elements) for each in earlier]
            if earlier:
                change = find_change(earlier[distances.index(min(distances))], now, program.is_function)
        self._reporter.send("compilation", function=program.name, source=where.user_line, **change)

"""Finds the arguments that a function could be given as a donation: those that it returns another array like."""

from __future__ import annotations

from collections import defaultdict, deque
from typing import Sequence

from .arrays import Layout
from .names import first_word
from .programs import Program
from .reporter import Part
from .variables import Held


def find_donations(program: Program, arguments: Sequence[Layout | None], held: Held,
                   results: Sequence[Part]) -> list[tuple[str, str]]:
    """The name of each such result, with that of its argument. `arguments` has None for one that is donated already,
    or that comes from the host. Whether the job still needs the argument shows only later."""
    has_names = len(program.argument_names) == len(arguments)
    waiting: dict[tuple[Layout, object], deque[str]] = defaultdict(deque)
    for index, (layout, variable) in enumerate(zip(arguments, held)):
        if layout is not None and layout.shape and program.is_function:
            name = program.argument_names[index] if has_names else variable.root if variable else ""
            waiting[layout, variable].append(first_word(name))
    alike = ((part.name, waiting[part.layout, part.variable]) for part in results)
    return sorted({(name, names.popleft()) for name, names in alike if names})

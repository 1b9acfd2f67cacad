"""Passes an error that ends a process on to the recorder, which does not see what Python prints."""

from __future__ import annotations

import sys

from .channel import Channel
from .patching import Hook, Hooks, Switch
from .system import System

MOST_CHAINED_ERRORS = 8
# XLA's message lists its largest buffers, and is still far shorter.
LONGEST_MESSAGE = 1 << 20


def describe(error: BaseException) -> str:
    """As Python prints it, but without the lines of code: reading those would open files."""
    chain = [error]
    while len(chain) < MOST_CHAINED_ERRORS:
        earlier = chain[-1].__cause__ or (None if chain[-1].__suppress_context__ else chain[-1].__context__)
        if earlier is None:
            break
        chain.append(earlier)
    lines = []
    for each in reversed(chain):
        lines.append("Traceback (most recent call last):")
        entry = each.__traceback__
        while entry is not None:
            code = entry.tb_frame.f_code
            lines.append(f'  File "{code.co_filename}", line {entry.tb_lineno}, in {code.co_name}')
            entry = entry.tb_next
        kind = type(each)
        name = kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"
        lines.append(f"{name}: {str(each)[:LONGEST_MESSAGE]}")
    return "\n".join(lines) + "\n"


def report_uncaught_errors(channel: Channel, hooks: Hooks) -> None:
    def report(error: object) -> None:
        if isinstance(error, Exception):
            channel.send_text(describe(error))

    System.at_exit(Switch("uncaught errors", channel).run, lambda: report(vars(sys).get("last_value")))
    # A worker prints its error itself, and ends without running what is registered for the exit.
    hooks.add(Hook("workers' errors", "multiprocessing.process", "BaseProcess.run", lambda caller, given: None,
                   lambda noted, outcome: report(outcome), is_optional=True))

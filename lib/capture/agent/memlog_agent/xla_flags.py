"""Keeps the flags that make XLA dump its programs beside the script's own XLA_FLAGS.

XLA reads the process's environment, and a script reads os.environ. Only the first has ours, so that a script which
calls setdefault finds none, and one which assigns its own has them joined with ours.
"""

from __future__ import annotations

import os

OURS = os.environ.get("MEMLOG_XLA_FLAGS", "")


def hide_from_script() -> None:
    if not OURS:
        return
    users = os.environ.pop("XLA_FLAGS", "").replace(OURS, "").strip()
    if users:
        os.environ["XLA_FLAGS"] = users
    join_with_scripts()


def join_with_scripts() -> None:
    users = os.environ.get("XLA_FLAGS", "").strip()
    names_a_file = users and not users.startswith("-")
    if OURS and not names_a_file and "--xla_dump_" not in users:
        os.putenv("XLA_FLAGS", f"{users} {OURS}".strip())

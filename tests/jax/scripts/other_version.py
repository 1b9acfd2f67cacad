"""Runs jobs.py as if JAX had renamed what the agent attaches to: other_version.py JOB [OPTION...]."""

import sys
from pathlib import Path

RENAMED = ("ExecuteReplicated", "FastpathData", "shard_args", "device_put")


def rename(hooks):
    add = hooks.add
    hooks.add = lambda *all: add(*(each._replace(path="gone") if any(map(each.path.count, RENAMED)) else each
                                   for each in all))


rename(next(finder for finder in sys.meta_path if type(finder).__name__ == "ImportWatch")._hooks)
exec(compile(Path("jobs.py").read_text(), "jobs.py", "exec"))

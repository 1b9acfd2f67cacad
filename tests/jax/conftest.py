"""MEMLOG_PYTHON must have JAX, optax and Keras. MEMLOG_OLDER_PYTHON may be one with an older JAX, and Flax."""

import shutil
from pathlib import Path

import pytest
from frameworks import pytest_configure, python  # noqa: F401
from program import memlog

SCRIPTS = Path(__file__).with_name("scripts")


@pytest.fixture
def record(tmp_path, python):  # noqa: F811
    """Records a script of scripts/, and returns the recording. No hook may fail unless the test says so."""
    shutil.copytree(SCRIPTS, tmp_path, dirs_exist_ok=True)

    def run(script, *arguments, options=(), status=0, env=None, fails_hooks=False):
        path = tmp_path / f"{len(list(tmp_path.glob('*.pb')))}.pb"
        done = memlog("record", "-o", path, *options, "--", python, script, *arguments, cwd=tmp_path, status=status,
                      env={"KERAS_BACKEND": "jax", "PYTHONDONTWRITEBYTECODE": "1", **(env or {})})
        assert (b"the agent's hooks" in done.stderr) == fails_hooks, done.stderr.decode()
        return path

    return run


def line_of(script, word):
    """The one whose comment has the word."""
    lines = (SCRIPTS / script).read_text().splitlines()
    (number,) = [number for number, line in enumerate(lines, 1) if word in line.partition("  # ")[2].split()]
    return f"{script}:{number}"


def in_ci(values, core):
    return [pytest.param(value, marks=[pytest.mark.core] if value in core else []) for value in values]


def words_of(*arguments, **options):
    return " ".join(memlog(*arguments, **options).stdout.decode().split())

"""Runs the built memlog, and finds the logs in testdata/."""

import gzip
import json
import os
import re
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "testdata"
BUILD = Path(os.environ.get("MEMLOG_BUILD", ROOT / "build"))
MEMLOG = os.environ.get("MEMLOG_PROGRAM", str(BUILD / "memlog"))
SANITIZED = os.environ.get("MEMLOG_SANITIZE") == "ON"
TRUTH = json.loads((DATA / "truth.json").read_text())
MARKER = ("--step-marker", r"^step (\d+)")
ENVIRONMENT = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "MEMLOG_FORMAT")}
ENVIRONMENT["PATH"] = f"{Path(MEMLOG).parent}:{os.environ['PATH']}"
ENVIRONMENT["XDG_CACHE_HOME"] = str(BUILD / "cache")


def log(name):
    return DATA / (name if name.endswith((".pb", ".dump", ".gz")) else name + ".log.gz")


def text_of(name):
    return gzip.decompress(log(name).read_bytes())


def zstd(data):
    return subprocess.run(["zstd", "-q"], input=data, capture_output=True, check=True).stdout


def memlog(*arguments, stdin=b"", status=0, env=None, **options):
    done = subprocess.run([MEMLOG, *map(str, arguments)], input=stdin, capture_output=True,
                          env={**ENVIRONMENT, **(env or {})}, **options)
    assert done.returncode == status, done.stderr.decode(errors="replace")
    return done


def commands_in_help():
    text = memlog("--help").stdout.decode()
    return re.findall(r"^  (\w+)  +\w", text[text.index("Commands:"):text.index("Examples:")], re.MULTILINE)


COMMANDS = commands_in_help()


def options_of(command):
    return re.findall(r"^  (?:-\w, )?(--[\w-]+)", memlog(command, "--help").stdout.decode(), re.MULTILINE)


def answer(*arguments, **options):
    return json.loads(memlog(*arguments, "--json", **options).stdout)


def refusal(*arguments, **options):
    done = memlog(*arguments, status=2, **options)
    assert done.stdout == b""
    return done.stderr.decode()


def shell(script, cwd, status=0):
    done = subprocess.run(["bash", "-e", "-o", "pipefail", "-c", script], cwd=cwd, env=ENVIRONMENT,
                          stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return done.stdout


def in_own_mounts(script, cwd):
    """Runs it with the stand-in for TensorFlow, where it may mount what it likes."""
    unshare = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*unshare, "true"]).returncode != 0:
        pytest.skip("this system allows no mount namespaces")
    return subprocess.check_output([*unshare, "sh", "-ec", script], cwd=cwd, env={**ENVIRONMENT, **STAND_IN}, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def codes(result):
    """The warnings that are more than notes."""
    return [warning["code"] for warning in result["warnings"] if warning["severity"] != "note"]


def growing(result):
    return [site for site in result["candidates"] if site["verdict"] == "growing"]


def figures(*arguments, **options):
    """Everything that must not depend on how a log was stored."""
    results = [answer(command, *arguments, **options) for command in ("summary", "steps", "kernels", "leaks", "peak")]
    for field in ("file", "files"):
        del results[0][field]
    return results


def allocation(kernel, number, size, step=1, allocator="cpu"):
    """One record as text. `kernel` is already escaped."""
    return (f'__LOG_MEMORY__ MemoryLogTensorAllocation {{ step_id: {step} kernel_name: "{kernel}" tensor {{ '
            f'dtype: DT_FLOAT shape {{ dim {{ size: {size // 4} }} }} allocation_description {{ '
            f'requested_bytes: {size} allocator_name: "{allocator}" allocation_id: {number} }} }} }}\n').encode()


def free(number, allocator="cpu"):
    return (f'__LOG_MEMORY__ MemoryLogTensorDeallocation {{ allocation_id: {number} '
            f'allocator_name: "{allocator}" }}\n').encode()


STAND_IN = {"PYTHONPATH": str(ROOT / "tests/support/stand_in"), "PYTHONDONTWRITEBYTECODE": "1"}


def record_script(folder, text, *options, status=0, env=None):
    """Records `text` as train.py, on the stand-in for TensorFlow, into run.pb."""
    (folder / "train.py").write_text(textwrap.dedent(text))
    return memlog("record", *options, "--", sys.executable, "train.py", cwd=folder, status=status,
                  env={**STAND_IN, **(env or {})})

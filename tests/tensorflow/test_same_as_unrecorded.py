"""With no options, a job computes, prints and ends as it does unrecorded, and its peak is the allocator's own."""

import json
import re
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from program import ENVIRONMENT, MEMLOG, ROOT, answer, growing, in_own_mounts, memlog

pytestmark = pytest.mark.core

SCRIPTS = Path(__file__).with_name("scripts")
LEAK_LINE = next(f"ordinary.py:{number}" for number, line in
                 enumerate((SCRIPTS / "ordinary.py").read_text().splitlines(), 1) if line.endswith("# LEAK"))
# Times, thread ids and folders differ between any two runs.
VARYING = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:[\d.]+|\d\d:\d\d:[\d.]+ +\d+|in [\d.]+s|Writing \d+ bytes"
                     r"|/(un)?recorded\b|/tmp/\w+\.py")


def run_in(folder, *command):
    done = subprocess.run(command, cwd=folder, env={**ENVIRONMENT, "PYTHONDONTWRITEBYTECODE": "1"},
                          stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
    own_lines = re.sub(r"(?m)^memlog: recorded .*\nmemlog: .*Next: .*\n\Z", "", done.stderr)
    return done.returncode, VARYING.sub("", done.stdout), VARYING.sub("", own_lines)


def record_and_compare(tmp_path, *command, options=(), files=None, status=0):
    """Returns the recording."""
    folders = tmp_path / "unrecorded", tmp_path / "recorded"
    for folder in folders:
        folder.mkdir()
        shutil.copy(SCRIPTS / "ordinary.py", folder)
        for name, text in (files or {}).items():
            (folder / name).write_text(text)
    with ThreadPoolExecutor(2) as pool:
        plain, recorded = pool.map(lambda folder, start: run_in(folder, *start, *command), folders,
                                   [[], [MEMLOG, "record", *options, "--"]])
    assert recorded == plain and plain[0] == status
    path = folders[1] / "run.pb"
    truth = sorted(int(file.read_text()) for file in folders[1].glob("peak-*"))
    allocators = [file["allocators"][0] for file in answer("summary", path)["files"]]
    assert truth and sorted(each["reported_peak_bytes"] for each in allocators) == truth
    slack = largest_request_at_peak(path) if "fit" in command or "asynchronous" in command else 0
    assert sorted(each["peak_bytes"] for each in allocators) == pytest.approx(truth, abs=slack, rel=0)
    return path


def largest_request_at_peak(path):
    """What the buffers may be off by. A thread can be held up between a request and its line. And without records, a
    chunk's padding is an estimate, which is wrong by less than the request."""
    return max(buffer["requested_bytes"] for buffer in answer("peak", path)["peaks"][0]["buffers"])


def leak_in(path):
    return [(site["source"], site["held_by"], site["bytes_per_step"]) for site in growing(answer("leaks", path))]


@pytest.mark.parametrize("name", ["eager", "fit", "channels_first", "own_locals", "asynchronous", "piped_child"])
def test_a_script(tmp_path, python, name):
    record_and_compare(tmp_path, python, "ordinary.py", name)


def test_a_script_without_records(tmp_path, python):
    path = record_and_compare(tmp_path, python, "ordinary.py", "fit", options=["--no-records"])
    (allocator,) = answer("summary", path)["allocators"]
    is_off = abs(allocator["peak_bytes"] - allocator["reported_peak_bytes"]) > allocator["peak_bytes"] // 100
    assert (b"estimated sizes" in memlog("summary", path).stderr) == is_off


def test_a_script_that_fails(tmp_path, python):
    record_and_compare(tmp_path, python, "ordinary.py", "fails", status=1)


@pytest.mark.parametrize("name", ["redirected", "mocked_open"])
def test_a_script_that_leaks_where_it_is_hard_to_see(tmp_path, python, name):
    path = record_and_compare(tmp_path, python, "ordinary.py", name)
    assert leak_in(path) == [(LEAK_LINE, "kept", 512 * 1024)]
    memlog("check", path, "--no-leaks", status=1)


def test_a_launcher_that_redirects_everything(tmp_path, python):
    path = record_and_compare(tmp_path, "sh", "run.sh", files={
        "run.sh": f"export TF_CPP_MIN_LOG_LEVEL=${{TF_CPP_MIN_LOG_LEVEL:-1}}\n"
                  f"{python} ordinary.py leak >train.log 2>&1\ncat train.log"})
    assert leak_in(path) == [(LEAK_LINE, "kept", 512 * 1024)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers(tmp_path, python, method):
    path = record_and_compare(tmp_path, python, "ordinary.py", "workers", method)
    assert [file["step_count"] for file in answer("summary", path)["files"]] == [12, 20]


def test_pytest(tmp_path, python):
    path = record_and_compare(tmp_path, python, "-m", "pytest", "-q", "-rP", "-p", "no:cacheprovider", "ordinary.py")
    assert leak_in(path) == [(LEAK_LINE, "ordinary.kept", 512 * 1024)]


def test_a_notebook(tmp_path, python):
    cells = ["import tensorflow as tf, ordinary\nhistory = []",
             "for step in range(20):\n    history.append(tf.random.stateless_normal((256, 512), (1, step)))",
             "ordinary.note_peak()\nordinary.digest(history)"]
    notebook = {"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": cell}
        for cell in cells]}
    path = record_and_compare(tmp_path, python, "-m", "nbconvert", "--execute", "--to", "markdown", "--stdout",
                              "train.ipynb", files={"train.ipynb": json.dumps(notebook)})
    assert leak_in(path) == [("In[2]:2", "history", 512 * 1024)]


def test_the_agent_reads_this_pythons_frames(python):
    subprocess.run([python, "-B", ROOT / "tests/agent/check_frames.py"], check=True)


def test_a_real_failures_dump_reaches_the_user(tmp_path, python):
    done = memlog("record", "--", python, SCRIPTS / "troubles.py", "out_of_memory", cwd=tmp_path, status=1,
                  env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": "48"})
    assert b"InUse at" in done.stderr and b"Sum Total of in-use" in done.stderr and b"AllocateRaw" not in done.stderr
    assert len(answer("oom", tmp_path / "run.pb")["failures"]) == 1


def test_a_gpu_that_tensorflow_does_not_use_costs_no_allocation(tmp_path, python):
    in_own_mounts("mkdir dev; for name in null urandom nvidiactl; do touch dev/$name; done; "
                  "mount --bind /dev/null dev/null; mount --bind /dev/urandom dev/urandom; mount --rbind dev /dev; "
                  f"PYTHONPATH= memlog record -- {python} {SCRIPTS}/ordinary.py leak", tmp_path)
    assert answer("summary", tmp_path / "run.pb")["records"] == 0
    assert leak_in(tmp_path / "run.pb") == [(LEAK_LINE, "kept", 512 * 1024)]


def shares_at_peak(path, *options):
    peak = answer("peak", path, *options)["peaks"][0]
    # Without records padding is an estimate, and its error would shift the share of every role.
    roles = {row["role"]: row["bytes"] for row in peak["roles"] if row["role"] != "padding"}
    shares = Counter({role: 100 * size / sum(roles.values()) for role, size in roles.items()})
    shares["with a line"] = 100 * sum(each["bytes"] for each in peak["buffers"] if each["source"]) / peak["peak_bytes"]
    return shares


def copy_without(path, kinds, copy):
    lines = memlog("convert", path, "--to", "jsonl").stdout.splitlines(keepends=True)
    memlog("convert", "-o", copy, stdin=b"".join(line for line in lines if kinds.isdisjoint(json.loads(line))))
    return copy


@pytest.mark.parametrize("kind", ["conv", "attention"])
def test_without_records_the_peak_has_its_lines(tmp_path, python, kind):
    memlog("record", "--no-records", "--", python, SCRIPTS / "models.py", kind, "graph", 32, cwd=tmp_path)
    summary = answer("summary", tmp_path / "run.pb")
    assert summary["records"] == 0 and summary["batch_size"] == 32
    assert shares_at_peak(tmp_path / "run.pb")["with a line"] >= 95


@pytest.mark.parametrize("kind", ["conv", "attention"])
def test_without_records_the_roles_are_those_of_a_full_recording(tmp_path, python, kind):
    # Two runs can take their kernels in different orders, and so have different peaks. So one run logs both ways.
    memlog("record", "--", python, SCRIPTS / "models.py", kind, "graph", 32, cwd=tmp_path,
           env={"TF_CPP_VMODULE": "executor=1"})
    records = {"step", "tensor_allocation", "tensor_output", "tensor_deallocation", "raw_allocation",
               "raw_deallocation"}
    full = copy_without(tmp_path / "run.pb", {"kernel_begin"}, tmp_path / "full.pb")
    bare = copy_without(tmp_path / "run.pb", records, tmp_path / "bare.pb")
    assert answer("summary", bare)["records"] == 0 < answer("summary", full)["records"]

    def gap_in(step):
        one, other = (shares_at_peak(path, "--step", step) for path in (full, bare))
        return max(abs(one[role] - other[role]) for role in {*one, *other})

    gaps = sorted(gap_in(step) for step in range(1, 11))
    print(f"\n{kind}: the roles at each step's peak differ by", *(f"{gap:.1f}" for gap in gaps), "points")
    # Where a step has two moments of nearly one height, an estimated size can tip its peak to the other.
    assert gaps[-2] <= 5

"""What the agent finds in untouched scripts."""

import functools
import subprocess
from pathlib import Path

import pytest
from program import ENVIRONMENT, answer, codes, growing, memlog

SCRIPTS = Path(__file__).with_name("scripts")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.pb"


def line_of(script, word):
    lines = (SCRIPTS / script).read_text().splitlines()
    return f"{script}:{next(number for number, line in enumerate(lines, 1) if line.endswith('# ' + word))}"


def record(path, python, script, *arguments, options=(), **more):
    return memlog("record", "-o", path, *options, "--", python, SCRIPTS / script, *arguments, **more)


@functools.lru_cache
def unrecorded(python, script, *arguments):
    return subprocess.run([python, SCRIPTS / script, *arguments], env=ENVIRONMENT, capture_output=True, check=True)


def share_with_a_line(path):
    kernels = answer("kernels", path)["kernels"]
    return sum(row["allocated_bytes"] for row in kernels if row["source"]) / sum(
        row["allocated_bytes"] for row in kernels)


@pytest.mark.parametrize("mode, options", [("eager", []), ("function", []), ("xla", []), ("eager", ["--no-records"]),
                                           ("function", ["--no-records"])])
def test_a_loop_of_the_users(path, python, mode, options):
    done = record(path, python, "own_loop.py", mode, "leak", options=options)
    assert done.stdout == unrecorded(python, "own_loop.py", mode).stdout, "the trained weights differ"
    # The script asks for quiet, which a few of XLA's messages ignore.
    assert done.stderr.count(b"\n") == unrecorded(python, "own_loop.py", mode).stderr.count(b"\n") + 2
    summary = answer("summary", path)
    assert (summary["step_count"], summary["loop_source"]) == (30, line_of("own_loop.py", "LOOP"))
    assert (summary["host"]["verdict"], codes(summary)) == ("stable", [])
    leak = growing(answer("leaks", path))[0]
    made = line_of("own_loop.py", "CALL" if mode == "xla" else "MADE")
    assert (leak["source"], leak["held_by"], leak["bytes_per_step"]) == (made, "history", 512 * 1024)
    assert share_with_a_line(path) >= 0.95


@pytest.mark.parametrize("mode", ["graph", "eager", pytest.param("xla", marks=pytest.mark.core)])
def test_keras(path, python, mode):
    done = record(path, python, "keras_fit.py", mode, "leak")
    assert done.stdout == unrecorded(python, "keras_fit.py", mode).stdout, "the trained weights differ"
    summary = answer("summary", path)
    assert (summary["step_count"], summary["step_source"], summary["host"]["verdict"]) == (36, "fit", "stable")
    assert [(leak["source"], leak["layer"], leak["held_by"]) for leak in growing(answer("leaks", path))] == [
        (line_of("keras_fit.py", "MADE"), "wide", "monitor.seen")]
    assert share_with_a_line(path) >= 0.95
    if mode != "xla":
        gradients = answer("kernels", path, "--kernel", "Conv2DBackpropFilter")["kernels"]
        assert {row["layer"] for row in gradients} == {"wide", "conv2d"}


@pytest.mark.core
def test_tracebacks_are_as_in_an_unrecorded_run(path, python):
    printed = record(path, python, "troubles.py", "errors").stdout
    assert printed.count(b"Traceback") >= 5 and printed == unrecorded(python, "troubles.py", "errors").stdout


def test_numpy_copies_are_a_leak_of_the_host(path, python):
    record(path, python, "troubles.py", "numpy_copies")
    host = answer("summary", path)["host"]
    assert (host["verdict"], host["held_by"]) == ("growing", "frames")
    assert host["rss_bytes_per_step"] == pytest.approx(2 << 20, rel=0.1)


@pytest.mark.parametrize("job, cause, function, word", [("retracing", "retracing", "scale", "RETRACED"),
                                                        ("model_search", "container", None, "BUILT")])
def test_a_cause_is_named(path, python, job, cause, function, word):
    record(path, python, "troubles.py", job)
    found = answer("leaks", path)["cause"]
    assert (found["kind"], found["function"], found["source"]) == (cause, function, line_of("troubles.py", word))


@pytest.mark.core
def test_the_holder_is_known_after_a_failure(path, python):
    record(path, python, "troubles.py", "out_of_memory", status=1, env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": "48"})
    assert answer("oom", path)["failures"][0]["holders"][0]["source"] == line_of("troubles.py", "EXHAUSTS")
    assert growing(answer("leaks", path))[0]["held_by"] == "kept"


@pytest.mark.core
def test_a_slow_leak_is_the_cause_in_a_folded_recording(path, python):
    record(path, python, "troubles.py", "slow_leak", options=["--max-size", "1MiB"], status=1,
           env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": "32"})
    assert path.stat().st_size <= 1024 * 1024
    [failure] = answer("oom", path)["failures"]
    assert (failure["cause"], failure["holders"][0]["source"]) == ("leak", line_of("troubles.py", "HIDDEN"))
    assert growing(answer("leaks", path))[0]["held_by"] == "activations"
    steps = answer("steps", path)["steps"]
    # A row may be a run of steps: that depends on the number of threads, and on when the last folding came.
    assert 2000 < sum(row["count"] for row in steps) <= 2048, "each step leaks 16 KiB of the 32 MiB"
    assert sum(row["count"] for row in steps if row["folded"]) > 1000
    assert not steps[0]["folded"] and not steps[-1]["folded"]


def test_a_model_that_does_not_fit_is_no_leak(path, python):
    record(path, python, "troubles.py", "large_model", status=1, env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": "24"})
    assert answer("oom", path)["failures"][0]["cause"] == "too_large"
    assert growing(answer("leaks", path)) == []


@pytest.mark.parametrize("job, options, steps", [("endless", ["--stop-after", 20], 20), ("unknown_length", [], 24)])
def test_the_step_count(path, python, job, options, steps):
    record(path, python, "troubles.py", job, options=options)
    summary = answer("summary", path)
    assert (summary["step_count"], summary["truncated"]) == (steps, False)


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_two_workers(path, python, method):
    record(path, python, "troubles.py", "two_workers", method)
    assert sorted((file["step_count"], file["leaked_bytes"] > 0) for file in answer("summary", path)["files"]) == [
        (40, False), (40, True)]

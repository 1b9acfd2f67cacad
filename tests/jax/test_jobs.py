"""The usual ways to train: steps, lines, holders, roles and gates."""

import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import SCRIPTS, in_ci, line_of, words_of
from program import ENVIRONMENT, MEMLOG, answer, codes, growing, memlog

JOBS = ["jitted", "donated", "eager", "split", "scan", "pmap", "sharded", "predict", "keras"]
WEIGHTS = 4 * 384 * (48 + 384 + 10)
HIDDEN = 4 * 128 * 384


def devices_of(job):
    return ["cpu:0", "cpu:1"] if job in ("pmap", "sharded") else ["cpu:0"]


def roles_at_peak(path):
    return {each["role"]: each["bytes"] for each in answer("peak", path)["peaks"][0]["roles"]}


@pytest.mark.parametrize("job", in_ci(JOBS, core=["donated", "eager", "sharded", "keras"]))
def test_a_leak_has_its_line_holder_and_rate(record, job):
    path = record("jobs.py", job, "--leak")
    found = [(site["allocator"], site["source"], site["held_by"], site["bytes_per_step"])
             for site in growing(answer("leaks", path))]
    devices = devices_of(job)
    assert sorted(found) == [(device, line_of("jobs.py", job), "samples", HIDDEN // len(devices)) for device in devices]
    memlog("check", path, "--no-leaks", status=1)


@pytest.mark.parametrize("steps", in_ci([30, 45, 120], core=[120]))
@pytest.mark.parametrize("job", JOBS[:2])
def test_the_ram_of_a_healthy_job_is_not_accused(record, job, steps):
    summary = answer("summary", record("jobs.py", job, "--steps", steps, "--batch", 512, "--width", 512))
    # While JAX's queue and the arenas of its threads fill, the RAM may be in doubt.
    assert summary["verdict"] in ("stable", "undecided") and summary["leaked_bytes"] == 0


@pytest.mark.parametrize("job", in_ci(JOBS, core=["split", "pmap"]))
def test_a_healthy_job(record, job):
    path = record("jobs.py", job)
    summary = answer("summary", path)
    assert (summary["step_count"], summary["batch_size"], summary["leaked_bytes"], codes(summary)) == (30, 128, 0, [])
    assert summary["verdict"] != "growing"
    assert [(each["name"], each["computed"]) for each in summary["allocators"]] == [
        (device, True) for device in devices_of(job)]
    assert [phase["iterations"] for phase in summary["phases"] if phase["iterations"] == 30] == [30]
    roles = roles_at_peak(path)
    slots = {"scan": 1, "predict": 0}.get(job, 2)
    # Without a donation the old values and the new ones are live at once.
    copies = 2 if job in ("jitted", "split", "scan") else 1
    assert roles.get("optimizer", 0) // WEIGHTS == slots * copies
    assert roles["weights"] == copies * WEIGHTS or (job == "eager" and WEIGHTS <= roles["weights"] <= 2 * WEIGHTS)
    assert roles.get("other", 0) == 0


@pytest.mark.core
def test_the_block_has_the_users_lines_and_the_state_the_users_names(record):
    peak = answer("peak", record("jobs.py", "donated", "--steps", 3, "--batch", 1024), "--top", 0)["peaks"][0]
    (parts,) = [buffer["parts"] for buffer in peak["buffers"] if buffer["parts"]]
    places = {(part["role"], part["layer"], part["source"]) for part in parts}
    assert {("activations", "lower", line_of("jobs.py", "lower")),
            ("gradients", "upper", line_of("jobs.py", "eager"))} <= places
    names = {buffer["variable"]: buffer["role"] for buffer in peak["buffers"]}
    assert (names["params['second']"], names["opt_state[0].mu['second']"]) == ("weights", "optimizer")


def test_what_a_scan_keeps_for_its_gradient_is_activations(record):
    peak = answer("peak", record("jobs.py", "scan", "--steps", 3))["peaks"][0]
    assert (peak["layers"][0]["source"], peak["roles"][0]["role"]) == (line_of("jobs.py", "cells"), "activations")


def test_keras_has_its_layers_and_its_validation(record):
    summary = answer("summary", record("jobs.py", "keras"))
    assert [phase["name"] for phase in summary["phases"]][1:3] == ["fit", "validation"]
    assert {each["layer"]: each["source"] for each in summary["layers"]}["lower"] == line_of("jobs.py", "keras")


@pytest.mark.parametrize("before, after, advice", [
    pytest.param(["jobs.py", "jitted"], ["jobs.py", "donated"], "`opt_state` and `params`", marks=pytest.mark.core),
    (["ways.py", "cache"], ["ways.py", "cache", "donated"], "`cache`")])
def test_a_donation_saves_what_memlog_says(record, before, after, advice):
    plain, donated = record(*before), record(*after)
    (first,), (second,) = (answer("peak", path)["peaks"] for path in (plain, donated))
    assert first["donation_bytes"] == pytest.approx(first["peak_bytes"] - second["peak_bytes"], rel=0.2)
    assert f"Donating {advice} to the call" in words_of("peak", plain)
    assert second["donation_bytes"] == 0


@pytest.mark.parametrize("job", ["jitted", "donated", "eager", "scan", "keras"])
def test_a_forecast_has_the_real_peak_in_its_range(record, job):
    small, large, real = (record("jobs.py", job, "--steps", 6, "--batch", batch) for batch in (256, 1024, 4096))
    forecast = answer("forecast", small, large, "--batch", 4096)
    peak = answer("summary", real)["allocators"][0]["peak_bytes"]
    assert forecast["low_bytes"] <= peak <= forecast["high_bytes"]


@pytest.mark.core
def test_a_baseline_holds_to_the_byte(record, tmp_path):
    first, again, larger = (record("jobs.py", "donated", "--steps", 4, "--batch", batch) for batch in (128, 128, 256))
    baseline = tmp_path / "baseline.json"
    memlog("check", first, "--save-baseline", baseline)
    memlog("check", again, "--baseline", baseline, "--max-increase", "0")
    assert "as computed" in words_of("check", larger, "--baseline", baseline, "--max-increase", "0", status=1)


@pytest.mark.parametrize("job", ["donated", "keras"])
def test_stop_after(record, job):
    summary = answer("summary", record("jobs.py", job, "--steps", 400, options=["--stop-after", 10]))
    assert (summary["step_count"], summary["truncated"]) == (10, False)


@pytest.mark.core
def test_a_program_from_the_persistent_cache_has_its_size_and_no_parts(record, tmp_path):
    env = {"JAX_COMPILATION_CACHE_DIR": str(tmp_path / "cache"), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    # JAX 0.4.38 can crash by itself on a cached program with donated arguments.
    cold, warm = (answer("peak", record("jobs.py", "jitted", "--steps", 3, env=env)) for _ in range(2))
    assert warm["peaks"][0]["peak_bytes"] == cold["peaks"][0]["peak_bytes"]
    assert [any(buffer["parts"] for buffer in each["peaks"][0]["buffers"]) for each in (cold, warm)] == [True, False]
    assert ["cached_program" in [warning["code"] for warning in each["warnings"]] for each in (cold, warm)] == [
        False, True]


@pytest.mark.parametrize("job", in_ci(["donated", "keras"], core=["donated"]))
def test_without_its_hooks_the_agent_looks_at_the_live_arrays(record, python, job):
    path = record("other_version.py", job, "--leak", fails_hooks=True)
    leaks = answer("leaks", path)
    assert "live_arrays_only" in codes(leaks)
    memlog("check", path, "--max-peak", "1g", status=2)
    sees_loops = job == "keras" or subprocess.run([python, "-c", "import sys; sys.monitoring"]).returncode == 0
    if sees_loops:
        assert [(site["source"], site["held_by"], site["bytes_per_step"]) for site in growing(leaks)] == [
            (line_of("jobs.py", job) if job == "donated" else line_of("jobs.py", "callback"), "samples", HIDDEN)]
    else:
        assert leaks["verdict"] == "undecided"


@pytest.mark.parametrize("job", [*in_ci(["jobs.py " + job for job in JOBS], core=["jobs.py pmap"]),
                                 pytest.param("ways.py failing", marks=pytest.mark.core), "ways.py effects"])
def test_the_job_prints_and_ends_as_it_does_unrecorded(tmp_path, python, job):
    def run(*start):
        done = subprocess.run([*start, python, "-B", *job.split()], cwd=SCRIPTS, env=ENVIRONMENT, capture_output=True,
                              text=True)
        own_lines = re.sub(r"(?m)^memlog: recorded .*\nmemlog: .*Next: .*\n\Z", "", done.stderr)
        return done.returncode, done.stdout, own_lines

    with ThreadPoolExecutor(2) as pool:
        plain, recorded = pool.submit(run), pool.submit(run, MEMLOG, "record", "-o", tmp_path / "run.pb", "--")
    assert recorded.result() == plain.result()
    assert plain.result()[0] == (1 if "failing" in job else 0)

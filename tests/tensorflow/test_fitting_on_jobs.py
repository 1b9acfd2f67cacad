"""Roles, XLA's block and forecasts, against what real jobs do. It prints the errors that the manual gives."""

import functools
import json
import subprocess
from pathlib import Path

import pytest
from program import ENVIRONMENT, answer, memlog
from real_tensorflow import IS_OLD, PYTHON

SCRIPT = Path(__file__).with_name("scripts") / "models.py"
JOBS = [(kind, mode) for kind in ("dense", "conv", "attention") for mode in ("graph", "xla")]
LIMIT_MB = 400
LEAK_LIMIT_MB = 250
XLA_FAILS_WITH = 1 if IS_OLD else 134  # A newer one aborts on a CPU when it cannot have its block.
RESCHEDULED = pytest.mark.xfail(IS_OLD, strict=True, reason="XLA orders the large batch's program differently")
FORECAST_JOBS = [pytest.param(*job, marks=[RESCHEDULED] if job == ("dense", "xla") else []) for job in JOBS]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Gives the recording of models.py with these arguments, and what it printed."""
    @functools.lru_cache
    def record(*arguments, limit=None, status=0):
        path = tmp_path_factory.mktemp("run") / "run.pb"
        done = memlog("record", "-o", path, "--", PYTHON, SCRIPT, *arguments, status=status,
                      env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": str(limit)} if limit else {})
        return path, done.stdout
    return record


def peak_of(path, *options):
    return answer("peak", path, *options)["peaks"][0]


def roles_of(peak):
    roles = {row["role"]: row["bytes"] for row in peak["roles"]}
    assert sum(roles.values()) == peak["peak_bytes"]
    return roles


def runs_unrecorded(kind, mode, batch):
    done = subprocess.run([PYTHON, SCRIPT, kind, mode, str(batch)], capture_output=True, text=True, env={
        **ENVIRONMENT, "TF_CPU_ALLOCATOR_USE_BFC": "true", "TF_CPU_BFC_MEM_LIMIT_IN_MB": str(LIMIT_MB)})
    assert done.returncode == 0 or "ResourceExhaustedError" in done.stderr, done.stderr
    return done.returncode == 0


@pytest.mark.parametrize("kind, mode", JOBS)
def test_roles_and_layers(recording, kind, mode):
    path, printed = recording(kind, mode, 32)
    truth = json.loads(printed)
    peak = peak_of(path)
    assert roles_of(peak).get("other", 0) < 0.1 * peak["peak_bytes"]
    # Until their first update, a graph's slots share one buffer of zeros, and so take less than their sizes.
    shares_zeros = mode == "graph" and peak["step"] == 1
    roles = roles_of(peak_of(path, "--step", "2..") if shares_zeros else peak)
    print(f"\n{kind} {mode}: weights {roles['weights'] / truth['weights'] - 1:+.2%}, "
          f"optimizer {roles['optimizer'] / truth['optimizer'] - 1:+.2%}, "
          f"other {roles.get('other', 0) / peak['peak_bytes']:.2%}")
    assert (roles["weights"], roles["optimizer"]) == pytest.approx((truth["weights"], truth["optimizer"]), rel=0.02)
    assert answer("kernels", path, "--by", "layer")["kernels"][0]["kernel"] == "wide"
    assert answer("summary", path)["batch_size"] == 32


@pytest.mark.parametrize("kind", ["dense", "conv", "attention"])
def test_the_inside_of_the_block(recording, kind):
    [block] = [buffer for buffer in peak_of(recording(kind, "xla", 32)[0])["buffers"] if buffer["parts"]]
    assert sum(part["bytes"] for part in block["parts"]) == block["requested_bytes"]
    told = sum(part["bytes"] for part in block["parts"] if part["shape"] is not None) / block["requested_bytes"]
    named = sum(part["bytes"] for part in block["parts"] if part["role"] != "scratch") / block["requested_bytes"]
    print(f"\n{kind}: {told:.1%} of the block has a shape, and {named:.1%} an op")
    assert told >= 0.9


@pytest.mark.parametrize("kind, mode", FORECAST_JOBS)
def test_the_peak_at_another_batch(recording, kind, mode):
    small, large, real = (recording(kind, mode, batch)[0] for batch in (8, 32, 256))
    forecast = answer("forecast", small, large, "--batch", 256)
    peak = peak_of(real)
    requested = peak["peak_bytes"] - roles_of(peak)["padding"]
    print(f"\n{kind} {mode}: requested {forecast['requested_peak_bytes'] / requested - 1:+.1%}, "
          f"with padding {forecast['peak_bytes'] / peak['peak_bytes'] - 1:+.1%}, "
          f"range {forecast['high_bytes'] / forecast['low_bytes']:.2f}")
    assert forecast["requested_peak_bytes"] == pytest.approx(requested, rel=0.15)
    assert forecast["low_bytes"] <= peak["peak_bytes"] <= forecast["high_bytes"] <= 2 * forecast["low_bytes"]


@pytest.mark.parametrize("kind, mode", FORECAST_JOBS)
def test_the_largest_batch_runs_and_half_as_much_again_does_not(recording, kind, mode):
    small, large = (recording(kind, mode, batch)[0] for batch in (8, 32))
    batch = answer("forecast", small, large, "--limit", f"{LIMIT_MB}MiB")["max_batch_size"]
    print(f"\n{kind} {mode}: the largest batch is {batch}")
    assert runs_unrecorded(kind, mode, batch)
    assert not runs_unrecorded(kind, mode, batch * 3 // 2)


@pytest.mark.parametrize("kind, mode", JOBS)
def test_a_leak_ends_the_job_when_it_was_said_to(recording, kind, mode):
    short, _ = recording(kind, mode, 8, 30, "leak", limit=LEAK_LIMIT_MB)
    foretold = answer("summary", short)["fails_at_step"]
    whole, _ = recording(kind, mode, 8, 1000, "leak", limit=LEAK_LIMIT_MB,
                         status=XLA_FAILS_WITH if mode == "xla" else 1)
    died = answer("oom", whole)["failures"][0]["step"]
    print(f"\n{kind} {mode}: foretold step {foretold}, died in step {died} ({foretold / died - 1:+.1%})")
    assert answer("forecast", short)["fails_at_step"] == foretold == pytest.approx(died, rel=0.1)


def test_the_users_own_xla_flags_go_on_working(tmp_path):
    memlog("record", "-o", tmp_path / "run.pb", "--", PYTHON, SCRIPT, "dense", "xla", 8, 3,
           env={"XLA_FLAGS": f"--xla_dump_to={tmp_path}/dump"})
    assert list(tmp_path.glob("dump/*after_optimizations.txt"))
    assert any(buffer["parts"] for buffer in peak_of(tmp_path / "run.pb")["buffers"])


def test_so_do_those_that_the_script_sets(tmp_path):
    done = memlog("record", "-o", tmp_path / "run.pb", "--", PYTHON, SCRIPT.with_name("softmax.py"))
    assert done.stdout == b"--xla_cpu_enable_fast_min_max=false\n" and b"HloModule dump" not in done.stderr
    [block] = [buffer for buffer in peak_of(tmp_path / "run.pb")["buffers"] if buffer["parts"]]
    assert ("MatMul", "softmax.py:11", [512, 1024]) in [
        (part["kernel"], part["source"], part["shape"]) for part in block["parts"]]

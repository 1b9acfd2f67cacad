"""What the agent and the allocator wrote in JAX jobs on a real GPU, sent through `record` again. Each capture ends in
the job's own memory_stats."""

import functools
import json
import subprocess

import pytest
from program import DATA, answer, codes, growing, memlog

MIB = 1 << 20
FAILING = ["full", "too-large"]
# Does what the job did: it dumps its program where XLA_FLAGS says, and writes its lines.
JOB = """
[ ! -e "$0.hlo.pb.zst" ] ||
    zstd -dc "$0.hlo.pb.zst" > "$(echo "$XLA_FLAGS" | cut -d"'" -f2)/step.gpu_after_optimizations.hlo.pb"
zstd -dc "$0.lines.zst" >&2
exit $1
"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    @functools.cache
    def of(name):
        path, status = tmp_path_factory.mktemp("gpu") / "run.pb", int(name in FAILING)
        memlog("record", "--no-agent", "-o", path, "--", "sh", "-c", JOB, DATA / "gpu" / name, status, status=status)
        return path

    return of


def counters(name):
    lines = subprocess.check_output(["zstd", "-dc", DATA / "gpu" / f"{name}.lines.zst"])
    return json.loads(lines.rpartition(b"counters")[2])


def roles_at_peak(path):
    return {each["role"]: each["bytes"] for each in answer("peak", path)["peaks"][0]["roles"]}


@pytest.mark.parametrize("name, steps", [("donated", 30), ("eager", 30), ("effects", 24), ("nnx", 40), ("full", 80),
                                         ("convolutions", 120), ("growing-pool", 120), ("too-large", 40)])
def test_the_peak_is_the_allocators_own(recording, name, steps):
    summary, truth = answer("summary", recording(name)), counters(name)
    pool = summary["allocators"][0]
    assert (pool["name"], pool["peak_bytes"], pool["allocations"]) == (
        "GPU_0_bfc", truth["peak_bytes_in_use"], truth["num_allocs"])
    assert (summary["step_count"], codes(summary)) == (steps, [])


@pytest.mark.parametrize("name, source, holder, rate", [
    ("donated", "jobs.py:86", "samples", 4 * 128 * 384), ("eager", "jobs.py:59", "samples", 4 * 128 * 384),
    ("effects", "ways.py:61", "kept", MIB), ("nnx", "on_gpu.py:120", "kept", 16 * MIB),
    ("full", "on_gpu.py:94", "kept", 16 * MIB), ("growing-pool", "on_gpu.py:71", "kept", MIB // 2)])
def test_a_leak_has_its_line_holder_and_rate_and_the_pool_its_limit(recording, name, source, holder, rate):
    (site,) = growing(answer("leaks", recording(name)))
    assert (site["source"], site["held_by"], site["bytes_per_step"]) == (source, holder, rate)
    assert answer("forecast", recording(name))["limit_bytes"] == counters(name)["bytes_limit"]


def test_a_healthy_job_in_which_xla_tried_kernels_that_did_not_fit(recording):
    summary = answer("summary", recording("convolutions"))
    assert (summary["verdict"], summary["failures"]) == ("stable", [])
    assert "other" not in roles_at_peak(recording("convolutions"))


def test_the_state_has_its_roles_while_the_first_step_is_compiled(recording):
    weights, roles = 4 * 384 * (48 + 384 + 10), roles_at_peak(recording("donated"))
    assert (roles["weights"], roles["optimizer"], roles["scratch"]) == (weights, 2 * weights, 104_595_712)


def test_the_old_and_the_new_state_and_the_parts_of_the_block(recording):
    weights, roles = 4 * 1024 * (256 + 257 + 1025), roles_at_peak(recording("nnx"))
    assert (roles["weights"], roles["optimizer"], roles["leaked"]) == (2 * weights, 4 * weights, 40 * 16 * MIB)
    buffers = answer("peak", recording("nnx"), "--top", 0)["peaks"][0]["buffers"]
    (parts,) = [buffer["parts"] for buffer in buffers if buffer["parts"]]
    assert {("workspace", "scratch", "on_gpu.py:115", 32 * MIB),
            ("jit(step)/jvp()/dot_general", "activations", "on_gpu.py:115", 16 * MIB)} <= {
        (part["kernel"], part["role"], part["source"], part["bytes"]) for part in parts}


def test_a_failure_is_that_of_the_call_that_failed_and_not_of_the_one_that_raised(recording):
    (failure,) = answer("oom", recording("full"))["failures"]
    assert (failure["step"], failure["program"], failure["source"]) == (44, "jit_train_step", "on_gpu.py:94")
    assert (failure["cause"], failure["limit_bytes"]) == ("leak", counters("full")["bytes_limit"])


def test_a_leak_that_leaves_the_last_of_the_pool_in_pieces_is_the_cause():
    (failure,) = answer("oom", DATA / "gpu/slow-leak.pb.zst")["failures"]
    assert (failure["step"], failure["cause"], failure["verdict"]) == (2663, "leak", "fragmented")


def test_arguments_that_wait_for_their_calls_are_no_leak():
    leaks = answer("leaks", DATA / "gpu/queued-arguments.pb.zst")
    assert [site["held_by"] for site in growing(leaks)] == ["samples"]
    assert b"JAX's queue of calls" in memlog("leaks", DATA / "gpu/queued-arguments.pb.zst").stdout


def test_a_failure_among_many_refusals(recording):
    first = answer("oom", recording("too-large"))["failures"][0]
    assert (first["step"], first["kernel"], first["requested_bytes"]) == (1, "jit_train_step", 4_832_911_104)

"""JAX's allocator on a real GPU, against its own memory_stats, which the logs have on their TRUTH lines."""

import gzip
import re

import pytest
from program import DATA, MARKER, answer, codes, growing, memlog

GPU = ("--allocator", "GPU_0_bfc")


def gpu_log(name):
    return DATA / "gpu" / f"{name}.log.gz"


def counters(name):
    """The bytes in use and the peak so far, after each step."""
    lines = re.findall(rb"^TRUTH \d+ (\d+) (\d+)$", gzip.decompress(gpu_log(name).read_bytes()), re.MULTILINE)
    return [(int(in_use), int(peak)) for in_use, peak in lines]


@pytest.mark.parametrize("name", ["clean", "cache", "leak", "leak-growth"])
def test_one_run_with_the_allocators_own_figures(name):
    summary = answer("summary", gpu_log(name), *MARKER, *GPU)
    assert (summary["run_count"], summary["step_count"], codes(summary)) == (1, 24, [])
    assert summary["allocators"][0]["peak_bytes"] == counters(name)[-1][1]
    starts = [row["start_bytes"] for row in answer("steps", gpu_log(name), *MARKER, *GPU)["steps"]]
    # The trace has no chunk sizes, and padding is at most a few of this job's small buffers.
    assert starts[1:] == pytest.approx([in_use for in_use, _ in counters(name)[:-1]], rel=0.15)


@pytest.mark.parametrize("name, rate", [("clean", None), ("cache", None), ("leak", 2 << 20), ("leak-growth", 2 << 20),
                                        ("oom-by-leak", 32 << 20)])
def test_only_the_leaks_are_growing(name, rate):
    leaks = answer("leaks", gpu_log(name), *MARKER)
    assert [site["bytes_per_step"] for site in growing(leaks)] == ([rate] if rate else [])
    memlog("check", gpu_log(name), *MARKER, "--no-leaks", status=1 if rate else 0)
    assert len(growing(answer("leaks", gpu_log(name)))) == len(growing(leaks))


@pytest.mark.parametrize("name, verdict", [("oom-by-leak", "exhausted"), ("oom-untraced", "exhausted"),
                                           ("oom-default", "unknown")])
def test_the_failure_is_read(name, verdict):
    failure, = answer("oom", gpu_log(name))["failures"]
    assert (failure["verdict"], failure["requested_bytes"]) == (verdict, 75_497_984)


def test_the_dumps_peak_breaks_a_budget():
    rule, = answer("check", gpu_log("oom-untraced"), "--max-peak", "1GiB", status=1)["rules"]
    assert rule["actual_bytes"] == pytest.approx(counters("oom-untraced")[-1][1], rel=0.01)

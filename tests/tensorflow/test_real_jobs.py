"""Records real TensorFlow jobs, and compares with get_memory_info. MEMLOG_PYTHON must have TensorFlow."""

import re
import statistics
from pathlib import Path

import pytest
from program import MARKER, answer, growing, memlog
from real_tensorflow import PYTHON

PROGRAMS = Path(__file__).with_name("programs.py")


@pytest.mark.parametrize("name", ["function-clean", "function-leak", "keras-clean", "keras-leak", "eager-leak",
                                  "xla-leak", "mixed-leak"])
def test_step_peaks_match_the_allocators_counters(tmp_path, name):
    path = tmp_path / "run.pb.zst"
    # The program reads the counters only if it can see that they exist.
    done = memlog("record", "-o", path, *MARKER, "--", PYTHON, PROGRAMS, name, 30,
                  env={"TF_CPU_ALLOCATOR_USE_BFC": "true"})
    assert b"__LOG_MEMORY__" not in done.stderr and b"bfc_allocator.cc" not in done.stderr
    truth = [int(peak) for peak in re.findall(rb"TRUTH \d+ \d+ (\d+)", done.stderr)]
    peaks = [row["peak_bytes"] for row in answer("steps", path)["steps"]]
    assert len(peaks) == len(truth) == 30
    errors = [abs(ours / theirs - 1) for ours, theirs in zip(peaks, truth)]
    print(f"\n{name}: {errors.count(0)} of 30 steps exact, median error {statistics.median(errors):.2%}, "
          f"worst {max(errors):.2%}")
    assert statistics.median(errors) < 0.02
    assert answer("summary", path)["allocators"][0]["reported_peak_bytes"] >= max(truth)
    assert bool(growing(answer("leaks", path))) == name.endswith("leak")


def test_a_real_failure_is_explained(tmp_path):
    memlog("record", "-o", tmp_path / "run.pb", "--", PYTHON, PROGRAMS, "oom-fragmented", status=1,
           env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": "32"})
    failure = answer("oom", tmp_path / "run.pb")["failures"][0]
    assert (failure["verdict"], failure["holders"][0]["kernel"]) == ("fragmented", "activation")


def test_the_benchmarks_job_is_recorded_whole(tmp_path):
    job = Path(__file__).parents[1] / "bench/convnet.py"
    done = memlog("record", "-o", tmp_path / "run.pb", "--", PYTHON, job, 20, 2)
    assert len(done.stdout.split()) == 5
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["step_count"], summary["leaked_bytes"]) == (20, 0)
    allocator = summary["allocators"][0]
    assert allocator["peak_bytes"] == pytest.approx(allocator["reported_peak_bytes"], rel=0.02)

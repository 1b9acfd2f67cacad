"""Records real TensorFlow jobs, and compares with get_memory_info. MEMLOG_PYTHON must have TensorFlow."""

import os
import re
import statistics
import subprocess
from pathlib import Path

import pytest
from program import MARKER, answer, growing, memlog

PYTHON = os.environ["MEMLOG_PYTHON"]
PROGRAMS = Path(__file__).with_name("programs.py")
TIMED_JOB = """
import sys, time
import numpy as np
import tensorflow as tf
width, batch = map(int, sys.argv[1:])
model = tf.keras.Sequential([tf.keras.Input((width,))] + [tf.keras.layers.Dense(width, "relu") for _ in range(4)])
model.compile("adam", "mse")
data = np.ones((batch * 50, width), "f")
ends = []
clock = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: ends.append(time.perf_counter()))
model.fit(data, data, batch_size=batch, epochs=4, verbose=0, callbacks=[clock])
print(min(np.diff(ends)) * 1000 / 50)
"""


@pytest.mark.parametrize("name", ["function-clean", "function-leak", "keras-clean", "keras-leak", "eager-leak",
                                  "xla-leak", "mixed-leak"])
def test_step_peaks_match_the_allocators_counters(tmp_path, name):
    path = tmp_path / "run.pb.zst"
    done = memlog("record", "-o", path, "--cpu-bfc", *MARKER, "--", PYTHON, PROGRAMS, name, 30)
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
    memlog("record", "-o", tmp_path / "run.pb", "--cpu-bfc", "--", PYTHON, PROGRAMS, "oom-fragmented", status=1,
           env={"TF_CPU_BFC_MEM_LIMIT_IN_MB": "32"})
    failure = answer("oom", tmp_path / "run.pb")["failures"][0]
    assert (failure["verdict"], failure["holders"][0]["kernel"]) == ("fragmented", "activation")


@pytest.mark.parametrize("width, batch", [(32, 32), (1024, 128)])
def test_recording_a_training_loop_and_print_its_cost(tmp_path, width, batch):
    """The times are for the manual, and decide nothing."""
    job = [PYTHON, "-c", TIMED_JOB, str(width), str(batch)]
    plain = float(subprocess.run(job, capture_output=True, check=True).stdout)
    print(f"\nwidth {width}: {plain:.2f} ms a step", end="")
    for options in (["--no-trace"], ["--cpu-bfc"], ["--cpu-bfc", *MARKER]):
        recorded = float(memlog("record", "-o", tmp_path / "run.pb", *options, "--", *job).stdout)
        print(f"; {' '.join(options[:2])} {recorded:.2f} ms ({recorded / plain:.2f} times)", end="")
        summary = answer("summary", tmp_path / "run.pb")
        assert (summary["step_count"], summary["leaked_bytes"]) == (200, 0)

"""Recordings that outgrow --max-size, and logs that `convert` folds."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from program import (DATA, ENVIRONMENT, MARKER, MEMLOG, STAND_IN, allocation, answer, codes, figures, free, growing,
                     in_own_mounts, memlog, record_script, refusal, text_of, wait_until)

BOUND = 64 << 10
TRAIN = """
import tensorflow as tf
def train(steps, spike=1500, kept=256):
    history = []
    for step in range(1, steps + 1):
        a = tf.op("MatMul", 8192)
        b = tf.op("Relu", 4096)
        history.append(tf.op("Sum", kept))
        if step == spike:
            tf.op("Concat", 1 << 24)
"""


def whole_steps(*arguments, **options):
    return [step["step"] for step in answer("steps", *arguments, **options)["steps"] if not step["folded"]]


def leaks_in(*arguments):
    return [(site["source"], site["held_by"], site["bytes_per_step"]) for site in growing(answer("leaks", *arguments))]


def is_folded(result):
    return "folded" in [warning["code"] for warning in result["warnings"]]


def main_figures(*arguments, **options):
    summary = answer("summary", *arguments, **options)
    return ([summary[field] for field in ("records", "step_count", "allocators", "leaked_bytes", "failures")],
            answer("kernels", *arguments, **options)["kernels"], answer("leaks", *arguments, **options)["verdict"])


@pytest.mark.parametrize("name, bound", [("run.pb", BOUND), ("run.pb.gz", 16 << 10), ("run.pb.zst", 16 << 10)])
def test_a_long_job_has_the_answers_of_its_full_recording(tmp_path, name, bound):
    record_script(tmp_path, TRAIN + "train(4000)", "--max-size", "unlimited", "-o", "full.pb")
    # With this limit, the recorder would fail if it exceeded the bound at any moment.
    limit = f"import os, resource; resource.prlimit(os.getppid(), resource.RLIMIT_FSIZE, ({bound}, {bound})); "
    record_script(tmp_path, TRAIN + limit + "train(4000)", "--max-size", bound, "-o", name)
    path = tmp_path / name
    assert main_figures(path) == main_figures(tmp_path / "full.pb")
    assert is_folded(answer("summary", path)) and codes(answer("summary", path)) == []
    assert leaks_in(path) == [("train.py:8", "history", 256)]
    assert {1, 2, 1500} <= set(whole_steps(path))
    folded, full = ([(row["kernel"], row["live_bytes"]) for row in answer("timeline", each, "--step", 1500)["events"]]
                    for each in (path, tmp_path / "full.pb"))
    assert folded == full and len(full) == 7
    assert sorted(os.listdir(tmp_path)) == sorted(["full.pb", name, "train.py"])


def test_a_job_within_the_bound_keeps_every_event(tmp_path):
    record_script(tmp_path, TRAIN + "train(100)", "--max-size", "unlimited")
    size = (tmp_path / "run.pb").stat().st_size
    record_script(tmp_path, TRAIN + "train(100)", "--max-size", size * 9 // 8)
    assert not is_folded(answer("summary", tmp_path / "run.pb"))


def test_the_processes_of_a_job_share_the_bound(tmp_path):
    record_script(tmp_path, TRAIN + textwrap.dedent("""
        import multiprocessing
        workers = [multiprocessing.Process(target=train, args=(2000, 0, kept)) for kept in (256, 512, 768)]
        [each.start() for each in workers]
        [each.join() for each in workers]
        """), "--max-size", 2 * BOUND)
    path = tmp_path / "run.pb"
    assert path.stat().st_size <= 2 * BOUND
    assert sorted(leaks_in(path, "--process", n) for n in (1, 2, 3)) == [[("train.py:8", "history", kept)]
                                                                         for kept in (256, 512, 768)]
    assert [answer("summary", path, "--process", n)["step_count"] for n in (1, 2, 3)] == [2000] * 3


@pytest.mark.parametrize("victim", ["job", "memlog"])
def test_the_file_is_whole_at_every_moment_and_after_a_kill(tmp_path, victim):
    (tmp_path / "train.py").write_text(TRAIN + "import os\nprint(os.getpid(), flush=True)\ntrain(1 << 40)")
    path = tmp_path / "run.pb"
    with subprocess.Popen([MEMLOG, "record", "--max-size", str(BOUND), "--", sys.executable, "train.py"], cwd=tmp_path,
                          env={**ENVIRONMENT, **STAND_IN}, stdout=subprocess.PIPE) as recorder:
        job = int(recorder.stdout.readline())
        try:
            wait_until(lambda: path.exists() and path.stat().st_size > 4096)
            seen = [0]

            def has_come_far():
                summary = answer("summary", path)
                assert codes(summary) == ["truncated"] and summary["step_count"] >= seen[-1]
                seen.append(summary["step_count"])
                return seen[-1] > 5000
            wait_until(has_come_far)
            os.kill(job if victim == "job" else recorder.pid, signal.SIGKILL)
            recorder.wait()
        finally:
            if victim != "job" or recorder.returncode is None:
                os.kill(job, signal.SIGKILL)
    summary = answer("summary", path)
    assert summary["step_count"] >= seen[-1] and codes(summary) == ["truncated"] and path.stat().st_size <= BOUND
    assert summary["allocators"][0]["peak_step"] == 1500
    assert [(source, rate) for source, _, rate in leaks_in(path)] == [("train.py:8", 256)]
    assert summary["step_count"] in whole_steps(path)


def test_the_last_of_the_disk_is_left_to_the_job(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN + "train(9000)\nopen('disk/checkpoint', 'wb').write(bytes(900 << 10))")
    printed = in_own_mounts("mkdir disk; mount -t tmpfs -o size=2m none disk; "
                            f"memlog record -o disk/run.pb -- {sys.executable} train.py 2>&1; cp disk/* .", tmp_path)
    assert "the disk of disk/run.pb is nearly full" in printed
    assert (tmp_path / "checkpoint").stat().st_size == 900 << 10
    summary = answer("summary", tmp_path / "run.pb")
    assert 1000 < summary["step_count"] < 9000 and codes(summary) == ["truncated"]
    assert "since its disk was nearly full" in summary["warnings"][0]["message"]


def test_what_cannot_be_folded_stops_the_recording_and_not_the_job(tmp_path):
    done = record_script(tmp_path, """
        import hashlib, tensorflow as tf
        for step in range(3000):
            tf.op(hashlib.sha256(bytes(step)).hexdigest())
        print("done")
        """, "--max-size", BOUND)
    assert done.stdout == b"done\n" and b"nearly fill 64.0 KiB. Next time, raise --max-size" in done.stderr
    assert (tmp_path / "run.pb").stat().st_size <= BOUND
    assert answer("summary", tmp_path / "run.pb")["truncated"]
    memlog("check", tmp_path / "run.pb", "--max-peak", "1g", status=2)


def test_watch_follows_a_recording_through_its_foldings(tmp_path):
    (tmp_path / "train.py").write_text(TRAIN + "train(20)\ninput()\ntrain(4000)")
    with subprocess.Popen([MEMLOG, "record", "--max-size", str(BOUND), "--", sys.executable, "train.py"], cwd=tmp_path,
                          env={**ENVIRONMENT, **STAND_IN}, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as job, \
            subprocess.Popen([MEMLOG, "watch", "--json"], cwd=tmp_path, env=ENVIRONMENT, stdin=subprocess.DEVNULL,
                             stdout=subprocess.PIPE) as watch:
        watch.stdout.readline()
        job.communicate(b"\n")
        last = json.loads(watch.stdout.readlines()[-1])
    summary = answer("summary", tmp_path / "run.pb")
    assert is_folded(summary)
    assert (last["state"], last["step"], last["leaked_bytes"]) == ("ended", 4020, summary["leaked_bytes"])


def test_a_pipe_takes_no_bound():
    assert "needs a regular file" in refusal("record", "--max-size", "1m", "-o", "/dev/stdout", "--", "true")


def test_a_log_that_fits_is_converted_as_without_a_bound():
    source = DATA / "tf114-graph-leak.pb"
    assert memlog("convert", source, "--max-size", source.stat().st_size).stdout == source.read_bytes()


@pytest.mark.parametrize("to", ["delimited", "text", "jsonl"])
@pytest.mark.parametrize("name", ["agent/keras-fit.pb.zst", "recorded/oom-by-leak.pb.zst", "jax/keras.pb.zst",
                                  "tf114-graph-leak.log.gz"])
def test_a_real_log_keeps_its_answers(name, to):
    source = DATA / name
    bound = len(memlog("convert", source, "--to", to).stdout) * 2 // 3
    folded = memlog("convert", source, "--to", to, "--max-size", bound).stdout
    assert len(folded) <= bound and is_folded(answer("summary", stdin=folded))
    assert main_figures(stdin=folded) == main_figures(source)


def test_each_run_of_a_log_is_folded():
    twice = text_of("tf114-graph-leak") * 2
    folded = memlog("convert", "--max-size", BOUND, stdin=twice).stdout
    for run in (1, 2):
        assert main_figures("--run", run, stdin=folded) == main_figures("--run", run, stdin=twice)


def test_markers_stay_steps():
    text = b"".join(b"step %d\n" % n + allocation("a", n, 4096 if n == 700 else 256) + free(n) for n in range(1, 2001))
    folded = memlog("convert", "--max-size", "16k", *MARKER, stdin=text).stdout
    assert {1, 700, 2000} <= set(whole_steps(stdin=folded))
    assert main_figures(stdin=folded) == main_figures(*MARKER, stdin=text)


def test_a_leak_keeps_its_loop_where_steps_are_merged(tmp_path):
    record_script(tmp_path, """
        import tensorflow as tf
        from tensorflow.optimizers import Momentum, ResourceVariable
        kept, weight, optimizer = [], ResourceVariable("kernel", 256), Momentum(256)
        for epoch in range(30):
            outputs = []
            for step in range(100):
                outputs.append(tf.op("Relu", 256 * (1 + step * step * epoch % 61)))
                optimizer.update_step(weight)
            for batch in range(10):
                last = tf.op("MatMul", 65536)
            kept.append(last)
        """)
    folded = memlog("convert", tmp_path / "run.pb", "--max-size", "32k").stdout
    assert max(step["count"] for step in answer("steps", stdin=folded)["steps"]) > 1
    for result in (answer("leaks", stdin=folded), answer("leaks", tmp_path / "run.pb")):
        [site] = growing(result)
        assert (site["loop"], site["bytes_per_iteration"]) == ("train.py:5", 65536)


def falling_steps(*spikes):
    sizes = {n: 4 * (100_000 - n - n * n % 7 + (n in spikes) * 50_000) for n in range(1, 20001)}
    return b"".join(b"step %d\n" % n + allocation("a", n, size) + free(n) for n, size in sizes.items())


def test_a_spike_after_warm_up_has_its_own_step():
    text = b"step 0\n" + allocation("b", 30000, 1 << 20) + free(30000) + falling_steps(50, 9001)
    folded = memlog("convert", "--max-size", "16k", *MARKER, stdin=text).stdout
    [rule] = answer("check", "--max-peak", "500k", "--warmup", 100, stdin=folded, status=1)["rules"]
    assert rule["step"] == 9001


def test_a_warm_up_that_ends_inside_the_run_with_the_peak_is_not_judged():
    folded = memlog("convert", "--max-size", "16k", *MARKER, stdin=falling_steps()).stdout
    run = max(answer("steps", stdin=folded)["steps"], key=lambda step: step["count"])
    before, after = run["step"] - 1, run["step"] - 1 + run["count"]
    check = ("check", "--max-peak", "1m", "--warmup")
    assert f"Give --warmup {before} or {after}." in memlog(*check, before + 1, stdin=folded, status=2).stderr.decode()
    assert answer(*check, before, stdin=folded)["rules"][0]["actual_bytes"] == run["peak_bytes"]


def test_a_bound_that_is_too_small_leaves_the_output_alone(tmp_path):
    text = b"".join(allocation(f"kernel_{n * 2654435761}", n, 256) for n in range(1, 3001))
    (tmp_path / "small.pb").write_text("mine")
    assert "Raise --max-size" in refusal("convert", "--max-size", "16k", "-o", tmp_path / "small.pb", stdin=text)
    assert (tmp_path / "small.pb").read_text() == "mine"


@pytest.mark.parametrize("to", ["delimited", "text", "jsonl"])
def test_a_stored_folded_recording_still_opens(to):
    stream = DATA / "formats/stream-4.pb.zst"
    [failure] = answer("oom", stream)["failures"]
    assert (failure["cause"], failure["holders"][0]["source"]) == ("leak", "troubles.py:105")
    assert is_folded(answer("summary", stream))
    assert figures(stdin=memlog("convert", "--to", to, stream).stdout) == figures(stream)

"""record leaves the job, its terminal and its files as it found them."""

import fcntl
import os
import pty
import signal
import struct
import subprocess
import sys
import termios

import pytest
from program import (DATA, ENVIRONMENT, MEMLOG, STAND_IN, allocation, answer, memlog, record_script, refusal, text_of,
                     wait_until)

RECORD = allocation("a", 1, 4096)
COUNT_SIGNALS = """
import signal, sys, time
seen = []
signal.signal(signal.SIGTERM, lambda *_: seen.append(1))
print("ready", flush=True)
while not seen: time.sleep(0.01)
time.sleep(0.5)
print(len(seen))
"""


def start(*command, **options):
    return subprocess.Popen(list(map(str, command)), env={**ENVIRONMENT, **STAND_IN}, stdout=subprocess.PIPE,
                            start_new_session=True, **options)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_signal_reaches_the_job_once(tmp_path, send):
    with start(MEMLOG, "record", "-o", tmp_path / "r", "--", sys.executable, "-c", COUNT_SIGNALS) as job:
        job.stdout.readline()
        send(job.pid, signal.SIGTERM)
        assert job.communicate(timeout=60)[0] == b"1\n"


def test_an_interrupt_ends_a_shell_loop(tmp_path):
    loop = f"for i in 1 2; do memlog record -o {tmp_path}/r -- sh -c 'echo ready; exec sleep 20'; done; echo went on"
    with start("bash", "-c", loop, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as shell:
        shell.stdout.readline()
        os.killpg(shell.pid, signal.SIGINT)
        assert shell.communicate(timeout=60)[0] == b""


def test_a_relayed_standard_error_is_a_terminal_if_ours_is(tmp_path):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 30, 111, 0, 0))
    code = f"import os; print(os.get_terminal_size(2).columns); os.write(2, {RECORD!r} * 5000 + b'bar\\n')"
    with start(MEMLOG, "record", "-o", tmp_path / "r", "--no-agent", "--", sys.executable, "-c", code,
               stderr=theirs) as job:
        assert job.communicate(timeout=60)[0] == b"111\n"
    # One read of a terminal gives only what has come through so far. A buffered one waits for the rest.
    with open(ours, "rb") as screen:
        os.close(theirs)
        assert screen.read(12) == b"bar\r\nmemlog:"
    assert answer("summary", tmp_path / "r")["records"] == 5000


def test_a_worker_that_outlives_its_launcher_is_recorded_to_its_end(tmp_path):
    (tmp_path / "worker.py").write_text("import time\ntime.sleep(1)\nimport tensorflow as tf\nfor n in range(12):\n"
                                        "  tf.op()\n  time.sleep(3.5 if n == 5 else 0)\nopen('done', 'w')")
    done = record_script(tmp_path, "import subprocess, sys\nsubprocess.Popen([sys.executable, 'worker.py'])")
    summary = answer("summary", tmp_path / "run.pb")
    assert (tmp_path / "done").exists() and (summary["step_count"], summary["truncated"]) == (12, False)
    assert b"goes on until its workers" in done.stderr


def test_a_hangup_under_nohup_does_not_cut_the_worker_short(tmp_path):
    (tmp_path / "worker.py").write_text("import time, tensorflow as tf\nfor n in range(12):\n  tf.op()\n"
                                        "  if n == 5: print('ready', flush=True); time.sleep(3)")
    with start(MEMLOG, "record", "-o", "r", "--", "sh", "-c", f"{sys.executable} worker.py &", cwd=tmp_path,
               preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)) as job:
        job.stdout.readline()
        os.killpg(job.pid, signal.SIGHUP)
        assert job.wait(timeout=60) == 0
    assert answer("summary", tmp_path / "r")["step_count"] == 12


def test_what_is_left_running_lives_on_and_the_recording_admits_to_missing_it(tmp_path):
    os.mkfifo(tmp_path / "go")
    (tmp_path / "one.log").write_bytes(RECORD)
    script = "cat one.log >&2; (read _ <go; cat one.log >&2; sleep 0.2; echo alive >&2) &"
    with start(MEMLOG, "record", "-o", "r", "--", "sh", "-c", script, cwd=tmp_path, stderr=subprocess.PIPE) as job:
        assert job.wait(timeout=60) == 0
        assert not answer("summary", tmp_path / "r")["truncated"]
        (tmp_path / "go").write_text("\n")
        assert b"is not recorded from here on" in (told := job.stderr.read()) and told.endswith(b"alive\n")
    assert answer("summary", tmp_path / "r")["truncated"]


def test_a_mistyped_script_leaves_the_old_recording(tmp_path):
    (tmp_path / "run.pb").write_text("good")
    done = memlog("record", "-o", "run.pb", "--", sys.executable, "trian.py", cwd=tmp_path, status=2)
    assert (tmp_path / "run.pb").read_text() == "good" and b"left run.pb as it was" in done.stderr


@pytest.mark.parametrize("words", [["python", "./train.py"], ["sh", "-c", "cd .; python train.py"],
                                   ["python", "-m", "train"], ["run", "--script=train.py"]])
def test_a_file_that_the_command_names_is_never_overwritten(tmp_path, words):
    (tmp_path / "train.py").write_text("mine")
    assert "is named in the command" in refusal("record", "-o", "train.py", "--", *words, cwd=tmp_path)
    assert (tmp_path / "train.py").read_text() == "mine"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_temporary_file(tmp_path, number):
    with start(MEMLOG, "convert", "-o", tmp_path / "out.pb", stdin=subprocess.PIPE) as command:
        wait_until(lambda: list(tmp_path.iterdir()))
        command.send_signal(number)
        assert command.wait(timeout=60) == -number
    assert list(tmp_path.iterdir()) == []


def test_the_abort_that_records_can_cause_points_to_the_way_around_it(tmp_path):
    line = b"2025-01-01 00:00:00.000001: F bfc_allocator.cc:7] Check failed: h != kInvalidChunkHandle \n"
    (tmp_path / "log").write_bytes(RECORD + line)
    told = memlog("record", "--", "sh", "-c", "cat log >&2; exit 134", cwd=tmp_path, status=134).stderr
    assert told.startswith(line) and b"--no-records" in told
    told = memlog("record", "--", "sh", "-c", "tail -n 1 log >&2; exit 134", cwd=tmp_path, status=134).stderr
    assert b"--no-records" not in told


def scratch_refusals(count):
    """As the allocator prints them with its trace on: a whole dump, and for the first ten a reassurance."""
    lines = text_of("tf219-oom-fragmented").splitlines(True)
    first = next(n for n, line in enumerate(lines) if b"ran out of memory" in line)
    last = next(n for n, line in enumerate(lines) if b"OP_REQUIRES" in line)
    dump = b"".join(line for line in lines[first:last] if b"__LOG_MEMORY__" not in line)
    logger = b"2025-01-01 00:00:00.000001: %s bfc_allocator.cc:1] "
    reassurance = logger % b"W" + (b"Allocator (bfc_cpu_allocator_for_gpu) ran out of memory trying to allocate "
                                   b"3.81MiB with freed_by_count=0. The caller indicates that this is not a failure.\n")
    work = b"".join(logger % b"I" + text for text in [b"AllocateRaw gpu  256 0x1000\n", b"Found free region\n"])
    return b"".join(dump + reassurance * (n < 10) + work for n in range(count)), reassurance * 10, dump + lines[last]


@pytest.mark.parametrize("then_fails", [False, True])
def test_refused_scratch_memory_is_neither_shown_nor_a_failure(tmp_path, then_fails):
    refusals, reassurances, failure = scratch_refusals(12)
    (tmp_path / "log").write_bytes(refusals + failure * then_fails)
    done = memlog("record", "-o", "r", "--", "sh", "-c", f"cat log >&2; exit {then_fails:d}", cwd=tmp_path,
                  status=then_fails)
    assert done.stderr.startswith(reassurances + failure * then_fails + b"memlog: recorded")
    assert (b"1 out-of-memory failure" in done.stderr) == then_fails
    result = answer("oom", tmp_path / "r")
    assert (len(result["failures"]), result["nonfatal_warnings"]) == (then_fails, 12)


@pytest.mark.parametrize("name, requests", [("scratch-refused", []), ("scratch-refused-then-oom", [100 << 20])])
def test_the_real_allocators_refusals(name, requests):
    result = answer("oom", DATA / f"recorded/{name}.pb.zst")
    assert ([failure["requested_bytes"] for failure in result["failures"]], result["nonfatal_warnings"]) == (
        requests, 12)

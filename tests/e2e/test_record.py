"""record without the agent, where the log comes through standard error."""

import json
import os
import resource
import signal
import subprocess
import sys
import time

import pytest
from program import (ENVIRONMENT, MARKER, MEMLOG, allocation, answer, figures, log, memlog, shell, text_of)

REPLAY = """import gzip, sys
for line in gzip.open(sys.argv[1], "rt"):
    print(line, end="", file=sys.stdout if line.startswith("step") else sys.stderr)
"""
RECORD = allocation("a", 1, 4096)


def python(code, *arguments):
    return ("--no-agent", "--", sys.executable, "-c", code, *arguments)


def start(path, code):
    return subprocess.Popen([MEMLOG, "record", "-o", path, *python(code)], env=ENVIRONMENT, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize("name", ["run.pb", "run.pb.gz", "run.pb.zst"])
def test_printed_markers_keep_their_place_among_the_records(tmp_path, name):
    source = log("tf219-eager-leak-traced")
    done = memlog("record", "-o", tmp_path / name, *MARKER, *python(REPLAY, source))
    assert done.stdout.decode().splitlines() == [f"step {n}" for n in range(1, 51)]
    assert done.stderr.decode().startswith("memlog: recorded 1,053 records, 906 traced allocations, 50 steps.")
    assert figures(tmp_path / name)[1:] == figures(source, *MARKER)[1:]
    assert (tmp_path / name).read_bytes().startswith({"gz": b"\x1f\x8b", "zst": b"\x28\xb5"}.get(name[7:], b""))


def test_both_streams_to_one_place(tmp_path):
    (tmp_path / "job.py").write_text(REPLAY)
    source = log("tf219-xla-leak-traced")
    shell(f"memlog record -o run.pb {MARKER[0]} '{MARKER[1]}' -- {sys.executable} job.py {source} 2>&1", tmp_path)
    assert figures(tmp_path / "run.pb")[1:] == figures(source, *MARKER)[1:]


def test_a_dump_is_recorded_and_still_shown(tmp_path):
    source = log("tf219-oom-fragmented")
    done = memlog("record", "-o", tmp_path / "run.pb", *python(REPLAY + "sys.exit(3)", source), status=3)
    others = b"".join(line for line in text_of(source.name).splitlines(True) if b"__LOG_MEMORY__" not in line)
    assert done.stderr.startswith(others)
    assert answer("oom", tmp_path / "run.pb") == answer("oom", source)
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["exit_status"], summary["truncated"]) == (3, False)


def test_the_environment_and_arguments(tmp_path):
    code = "import json, os, sys; print(json.dumps([dict(os.environ), sys.argv[1:]]))"
    own = {"TF_CPP_VMODULE": "log_memory=1,executor=2", "TF_CPP_MIN_LOG_LEVEL": "2"}
    done = memlog("record", "-o", tmp_path / "r", "--cpu-bfc", *python(code, "$HOME *", "--json", "--"), env=own,
                  status=2)
    seen, arguments = json.loads(done.stdout)
    assert arguments == ["$HOME *", "--json", "--"]
    assert seen["TF_CPP_VMODULE"] == "executor=2,bfc_allocator=3,log_memory=2"
    assert [seen[name] for name in ("TF_CPP_MIN_LOG_LEVEL", "TF_CPU_ALLOCATOR_USE_BFC")] == ["0", "true"]
    assert int(seen["TF_CPU_BFC_MEM_LIMIT_IN_MB"]) << 20 >= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert b"recorded nothing" in done.stderr
    seen, _ = json.loads(memlog("record", "-o", tmp_path / "r", "--no-trace", *python(code), status=2).stdout)
    assert seen["TF_CPP_VMODULE"] == "log_memory=2"


def test_messages_that_the_user_had_off_stay_off(tmp_path):
    lines = "".join(f"2025-01-01 00:00:00.000001: {level} a.cc:1] {level}\n" for level in "IWE")
    done = memlog("record", "-o", tmp_path / "r", *python(f"import sys; sys.stderr.write({lines!r})"),
                  env={"TF_CPP_MIN_LOG_LEVEL": "2"}, status=2)
    assert done.stderr.decode().startswith(lines.splitlines(True)[2] + "memlog:")


def test_a_progress_bar_shows_before_its_line_ends(tmp_path):
    record = b"2025-01-01 00:00:00.000001: I log_memory.cc:34] " + RECORD
    code = f"import os; os.write(2, b'3/9 [=>'); input(); os.write(2, {record!r} + b']\\n')"
    with start(tmp_path / "r", code) as job:
        assert job.stderr.read(7) == b"3/9 [=>"
        assert job.communicate(b"\n", timeout=60)[1].startswith(b"]\nmemlog:")
    assert answer("summary", tmp_path / "r")["records"] == 1


def test_signals_are_forwarded(tmp_path):
    with start(tmp_path / "r", f"import os; os.write(2, {RECORD!r}); print('ready', flush=True); input()") as job:
        job.stdout.readline()
        job.send_signal(signal.SIGTERM)
        assert job.wait(timeout=60) == 128 + signal.SIGTERM
    summary = answer("summary", tmp_path / "r")
    assert (summary["truncated"], summary["exit_status"], summary["records"]) == (True, 143, 1)


@pytest.mark.parametrize("name", ["run.pb", "run.pb.gz", "run.pb.zst"])
def test_the_file_is_usable_if_memlog_is_killed(tmp_path, name):
    with start(tmp_path / name, f"import os, sys; os.write(2, {RECORD!r}); sys.stdin.read()") as job:
        for _ in range(600):
            if subprocess.run([MEMLOG, "summary", tmp_path / name], capture_output=True).returncode == 0:
                break
            time.sleep(0.1)
        job.kill()
    summary = answer("summary", tmp_path / name)
    assert (summary["truncated"], summary["exit_status"], summary["records"]) == (True, None, 1)


def test_the_job_goes_on_when_the_disk_is_full(tmp_path):
    done = memlog("record", "-o", tmp_path / "r", *python(REPLAY + "print('done')", log("tf219-keras-clean")),
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000)))
    assert done.stdout.endswith(b"done\n") and b"The job goes on" in done.stderr
    assert answer("summary", tmp_path / "r")["truncated"]


def test_a_process_left_behind_does_not_hold_it_up(tmp_path):
    with start(tmp_path / "r", "import subprocess; subprocess.Popen(['cat']); exit(3)") as job:
        assert job.wait(timeout=60) == 3


def test_a_command_that_cannot_start_leaves_the_old_file(tmp_path):
    (tmp_path / "r").write_text("good")
    assert b"cannot run" in memlog("record", "-o", tmp_path / "r", "--", "no-such-program", status=127).stderr
    assert (tmp_path / "r").read_text() == "good"

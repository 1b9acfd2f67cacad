"""The job keeps its streams, its environment and its ending, and nothing that it allocates is missed."""

import json
import os
import pty
import signal
import subprocess
import sys
import textwrap

import pexpect
import pytest
from program import (ENVIRONMENT, MARKER, MEMLOG, STAND_IN, answer, codes, growing, in_own_mounts, memlog,
                     record_script, refusal, shell, wait_until)

IMPORT = "import tensorflow as tf\n"
LEAK = IMPORT + "kept = []\nfor _ in range(50):\n  kept.append(tf.op(size=1 << 19))\n"
PYTHON = sys.executable
SHOW_C_VARIABLES = """
from tensorflow.python.framework.ops import getenv
print(*((getenv(name) or b"-").decode() for name in (b"TF_CPP_VMODULE", b"TF_CPU_ALLOCATOR_USE_BFC")))
"""


def unrecorded(folder, *command, env=None):
    return subprocess.run(command or [PYTHON, "train.py"], cwd=folder, env={**ENVIRONMENT, **STAND_IN, **(env or {})},
                          capture_output=True)


def start(folder, *command, options=()):
    return subprocess.Popen([MEMLOG, "record", *options, "--", *command], cwd=folder, stdin=subprocess.PIPE,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            env={**ENVIRONMENT, **STAND_IN, "TMPDIR": str(folder)})


def allocations(folder):
    return [file["allocators"][0]["allocations"] for file in answer("summary", folder / "run.pb")["files"]]


def test_the_two_commands_work_as_they_stand(tmp_path):
    (tmp_path / "train.py").write_text(LEAK)
    printed = shell(f"export PYTHONPATH={STAND_IN['PYTHONPATH']}; "
                    f"memlog record -- {PYTHON} train.py && memlog leaks --step 42 --json", tmp_path)
    assert [(site["bytes"], site["held_by"]) for site in growing(json.loads(printed))] == [(1 << 19, "kept")]


def test_only_a_terminal_or_no_input_stands_for_the_recording(tmp_path):
    record_script(tmp_path, LEAK)
    done = subprocess.run([MEMLOG, "check", "--no-leaks"], cwd=tmp_path, stdin=pty.openpty()[1], capture_output=True)
    assert done.returncode == 1 and b"reading run.pb" in done.stderr
    assert "it is empty" in refusal("leaks", cwd=tmp_path)
    assert "it is empty" in shell("memlog summary - 2>&1", tmp_path, status=2)


def test_a_job_that_records_nothing_fails_and_leaves_the_old_file(tmp_path):
    (tmp_path / "run.pb").write_text("old")
    assert b"ran no op" in record_script(tmp_path, IMPORT, status=2).stderr
    assert (tmp_path / "run.pb").read_text() == "old"


@pytest.mark.parametrize("command", [[PYTHON, "train.py"], ["sh", "-c", f"ls -Li /dev/fd/2; env; {PYTHON} train.py"]])
def test_the_job_has_its_own_streams_and_environment(tmp_path, command):
    (tmp_path / "train.py").write_text(IMPORT + textwrap.dedent("""
        import os, sys
        tf.op()
        print([os.fstat(n).st_ino for n in range(3)], sorted(os.listdir("/proc/self/fd")), sys.stdout.write_through)
        print(sorted(os.environ.items()))"""))
    printed = []
    for words in command, [MEMLOG, "record", "--", *command]:
        with open(tmp_path / "out", "w") as out, open(tmp_path / "err", "w") as err:
            subprocess.run(words, cwd=tmp_path, env={**ENVIRONMENT, **STAND_IN}, stdin=subprocess.DEVNULL, stdout=out,
                           stderr=err, check=True)
        # A shell has to be told where the agent is.
        printed.append({line for line in (tmp_path / "out").read_text().splitlines()
                        if not line.startswith(("MEMLOG_SOCKET=", "MEMLOG_LOGGING=", "PYTHONPATH="))})
    assert printed[0] == printed[1]


def test_a_program_that_reads_keys_from_standard_error_gets_them(tmp_path):
    (tmp_path / "train.py").write_text(IMPORT + "import os\ntf.op()\nprint('more?')\nprint('got', os.read(2, 1))")
    job = pexpect.spawn(MEMLOG, ["record", "--", PYTHON, "train.py"], cwd=tmp_path, env={**ENVIRONMENT, **STAND_IN})
    job.expect("more")
    job.sendline("q")
    job.expect("got b'q'")
    job.expect("recorded 1 record")


@pytest.mark.parametrize("change", ["os.dup2(os.open('own.log', os.O_WRONLY | os.O_CREAT), 2)",
                                    "os.closerange(2, 999); files = [open('own.log', 'w') for _ in range(300)]"])
@pytest.mark.parametrize("options", [(), MARKER])
def test_a_leak_is_found_whatever_the_job_does_to_its_descriptors(tmp_path, change, options):
    record_script(tmp_path, f"{IMPORT}import os\n{change}\n{LEAK}  print('step', len(kept))", *options)
    assert (tmp_path / "own.log").read_text() == ""
    assert answer("summary", tmp_path / "run.pb")["step_count"] == 50
    assert not answer("check", tmp_path / "run.pb", "--no-leaks", status=1)["passed"]


@pytest.mark.parametrize("start_child", [
    "subprocess.Popen(CHILD, stderr=subprocess.PIPE).wait(60)", "subprocess.run(CHILD, env={'PYTHONPATH': PATH})",
    "os.environ['PYTHONPATH'] = PATH; os.system(' '.join(CHILD))", "os.execv(CHILD[0], CHILD)",
    "os.waitpid(os.posix_spawn(CHILD[0], CHILD, {'PYTHONPATH': PATH}), 0)",
    "type('Shell', (), {'run': os.system})().run(' '.join(CHILD))",
    "subprocess.run(['sh', '-c', '$SET'], preexec_fn=lambda: os.putenv('SET', ' '.join(CHILD)))",
    "import multiprocessing; multiprocessing.Pool(1).map(os.system, [' '.join(CHILD)])"])
def test_a_child_is_recorded_however_it_is_started(tmp_path, start_child):
    (tmp_path / "child.py").write_text(IMPORT + "for _ in range(3000): tf.op()")
    record_script(tmp_path, f"import os, subprocess, sys\nCHILD = [sys.executable, '-B', 'child.py']\n"
                            f"PATH = os.environ['PYTHONPATH']\n{IMPORT}{start_child}")
    assert allocations(tmp_path) == [3000]


def test_a_child_gets_none_of_the_logging_variables(tmp_path):
    done = record_script(tmp_path, IMPORT + "import os, subprocess\ntf.op()\nos.system('env')\nsubprocess.run('env')",
                         env={"TF_CPP_MIN_LOG_LEVEL": "2"})
    lines = done.stdout.decode().splitlines()
    assert [line for line in lines if line.startswith(("TF_CP", "XLA_"))] == ["TF_CPP_MIN_LOG_LEVEL=2"] * 2


def test_a_program_that_cannot_start_fails_as_it_would_have(tmp_path):
    done = record_script(tmp_path, IMPORT + textwrap.dedent("""
        import os, subprocess, traceback
        tf.op()
        for attempt in (lambda: os.execv("/none", ["none"]), lambda: subprocess.run("/none"), lambda: os.system(7),
                        lambda: os.execve("/none", ["none"], 7)):
            try:
                attempt()
            except Exception:
                print(traceback.format_exc())"""))
    assert done.stdout.count(b"Traceback") == 4 and done.stdout == unrecorded(tmp_path).stdout


def test_processes_that_end_at_once_are_kept_apart(tmp_path):
    record_script(tmp_path, IMPORT + textwrap.dedent("""
        import os, signal
        for count in range(1, 41):
            if os.fork() == 0:
                for _ in range(count):
                    tf.op()
                os.kill(os.getpid(), signal.SIGKILL)
        for _ in range(40):
            os.wait()"""))
    assert sorted(allocations(tmp_path)) == list(range(1, 41))


def test_no_line_is_lost_while_the_recorder_is_held_up(tmp_path):
    (tmp_path / "train.py").write_text(IMPORT + "print('ready', flush=True)\ninput()\nfor _ in range(20000): tf.op()")
    with start(tmp_path, PYTHON, "train.py") as job:
        job.stdout.readline()
        job.send_signal(signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            job.communicate(b"\n", timeout=2)
        job.send_signal(signal.SIGCONT)
        job.communicate(timeout=120)
    assert allocations(tmp_path) == [20000]


@pytest.mark.parametrize("flags", [[], ["-s", "-E"]], ids=["channel", "relay"])
def test_the_job_goes_on_if_memlog_is_killed(tmp_path, flags):
    (tmp_path / "train.py").write_text(f"import sys\nsys.path.append({STAND_IN['PYTHONPATH']!r})\n" + IMPORT + (
        "tf.op()\nprint('ready', flush=True)\ninput()\nfor _ in range(20000): tf.op()\nprint('done', file=sys.stderr)"))
    with start(tmp_path, PYTHON, "-B", *flags, "train.py") as job:
        job.stdout.readline()
        assert any(b"No GPU" in line for line in job.stderr)
        wait_until(lambda: (tmp_path / "run.pb").stat().st_size)  # So the recorder is under way.
        job.kill()
        assert job.communicate(b"\n", timeout=120)[1] == b"done\n"
    wait_until(lambda: not list(tmp_path.glob("memlog-*")))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can become another user")
def test_another_user_cannot_write_into_a_recording(tmp_path):
    record_script(tmp_path, IMPORT + textwrap.dedent("""
        import mmap, os, socket, struct, sys
        tf.op()
        name = "\\0" + sys.meta_path[0]._settings.socket
        size = next(int(end, 16) - int(start, 16) for line in open("/proc/self/maps") if "memlog-ring" in line
                    for start, end in [line.split()[0].split("-")]) - mmap.PAGESIZE + 128
        for user in (0, 4321):
            if os.fork() == 0:
                os.setuid(user)
                line = f"I bfc_allocator.cc:1] AllocateRaw user_{user}  256 0x100\\n".encode()
                ring = os.memfd_create("ring")
                os.write(ring, (struct.pack("2Q", len(line), len(line)).ljust(128, b"\\0") + line).ljust(size, b"\\0"))
                connection = socket.socket(socket.AF_UNIX)
                connection.connect(name)
                try:
                    socket.send_fds(connection, [b"r"], [ring])
                finally:
                    os._exit(0)
            os.wait()"""))
    stored = (tmp_path / "run.pb").read_bytes()
    assert b"user_0" in stored and b"user_4321" not in stored


def test_a_launcher_keeps_its_default_flags(tmp_path):
    (tmp_path / "train.py").write_text(LEAK + "import os\nprint(os.environ['XLA_FLAGS'])")
    (tmp_path / "run.sh").write_text(f'export XLA_FLAGS="${{XLA_FLAGS:---mine}}"\n{PYTHON} train.py')
    assert memlog("record", "--", "sh", "run.sh", cwd=tmp_path, env=STAND_IN).stdout == b"--mine\n"


@pytest.mark.parametrize("launcher, text", [
    ("sh", "PYTHONPATH={path} {python} -B train.py >log 2>&1"),
    ("sh", "export PYTHONPATH=${{PYTHONPATH:-{path}}}\n{python} -B train.py >log 2>&1"),
    ("make", "export PYTHONPATH := {path}\nall:\n\t{python} -B train.py 2>&1 | tee log")])
def test_a_launcher_may_set_the_search_path(tmp_path, launcher, text):
    (tmp_path / "train.py").write_text(LEAK + "import os\nprint(os.environ['PYTHONPATH'], os.getenv('LD_PRELOAD'))")
    (tmp_path / "Makefile").write_text(text.format(path=STAND_IN["PYTHONPATH"], python=PYTHON))
    command = [launcher, "Makefile"] if launcher == "sh" else [launcher]
    none = {"PYTHONPATH": ""}
    plain = unrecorded(tmp_path, *command, env=none).stdout, (tmp_path / "log").read_text()
    assert (memlog("record", "--", *command, cwd=tmp_path, env=none).stdout, (tmp_path / "log").read_text()) == plain
    assert growing(answer("leaks", tmp_path / "run.pb"))[0]["held_by"] == "kept"


def test_a_launcher_that_keeps_the_agent_out_is_recorded_through_standard_error(tmp_path):
    (tmp_path / "train.py").write_text(LEAK)
    (tmp_path / "run.sh").write_text(f"export LD_PRELOAD= PYTHONPATH={STAND_IN['PYTHONPATH']}\n{PYTHON} -B train.py")
    told = memlog("record", "--", "sh", "run.sh", cwd=tmp_path).stderr
    assert b"The agent did not start" in told and b"AllocateRaw" not in told and allocations(tmp_path) == [50]


def test_a_python_behind_an_unknown_launcher_takes_its_standard_error_back(tmp_path):
    (tmp_path / "train.py").write_text(LEAK + "import os\nprint(os.fstat(2).st_ino, 'TF_CPP_VMODULE' in os.environ)")
    (tmp_path / "outer").write_text("sh inner")
    (tmp_path / "inner").write_text(f"{PYTHON} -B train.py")
    printed = shell(f"PYTHONPATH={STAND_IN['PYTHONPATH']} memlog record -- sh outer 2>err", tmp_path)
    assert printed == f"{(tmp_path / 'err').stat().st_ino} False\n"
    assert growing(answer("leaks", tmp_path / "run.pb"))[0]["held_by"] == "kept"


@pytest.mark.parametrize("options", [(), MARKER])
def test_a_process_that_cannot_be_recorded_is_named_and_no_rule_passes(tmp_path, options):
    (tmp_path / "libtensorflow_framework.so.2").write_text("mapped")
    (tmp_path / "other.py").write_text("import mmap, sys\nfile = open('libtensorflow_framework.so.2', 'r+b')\n"
                                       "library = mmap.mmap(file.fileno(), 0)\ninput()")
    (tmp_path / "train.py").write_text(IMPORT + "import subprocess, sys\nfor _ in range(20): tf.op()\n"
                                       "subprocess.run([sys.executable, '-I', 'other.py'])")
    with start(tmp_path, PYTHON, "train.py", options=options) as job:
        assert any(b"is not recorded" in line for line in job.stderr)
        job.communicate(b"\n", timeout=60)
    assert answer("check", tmp_path / "run.pb", "--no-leaks", status=2)["rules"][0]["status"] == "undecided"


@pytest.mark.parametrize("limit, remedy", [
    ("resource.setrlimit(resource.RLIMIT_FSIZE, (9999, 9999))", ""),
    ("resource.setrlimit(resource.RLIMIT_NOFILE, (3, 99))", "resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))")])
def test_a_worker_that_could_have_no_channel_is_named(tmp_path, limit, remedy):
    done = record_script(tmp_path, f"{IMPORT}import os, resource\nfor _ in range(20): tf.op()\n"
                                   f"if os.fork() == 0:\n  {limit}\n  tf.op()\n  {remedy}\n  tf.op()\n"
                                   "  os._exit(0)\nos.wait()")
    assert b"cannot share memory" in done.stderr
    memlog("check", tmp_path / "run.pb", "--no-leaks", status=2)


@pytest.mark.parametrize("call", ["setvbuf(stderr, None, 0, 4096)", "freopen(b'own.log', b'w', stderr)"])
def test_c_code_that_takes_the_stream_leaves_the_recording_cut_off(tmp_path, call):
    record_script(tmp_path, f"{IMPORT}from tensorflow.python.framework.ops import libc, stderr\ntf.op()\nlibc.{call}\n"
                            "for _ in range(20): tf.op()")
    assert answer("summary", tmp_path / "run.pb")["truncated"]


def test_a_child_that_is_started_from_c_is_recorded_and_quiet(tmp_path):
    (tmp_path / "child.py").write_text(LEAK)
    done = record_script(tmp_path, f"{IMPORT}tf.ops.libc.system(b'{PYTHON} child.py')")
    assert done.stderr.startswith(unrecorded(tmp_path).stderr + b"memlog") and allocations(tmp_path) == [50]


def test_a_launcher_that_adds_to_no_search_path_still_gets_the_current_folder(tmp_path):
    (tmp_path / "scripts").mkdir()
    (tmp_path / "here.py").write_text("import os, sys\nprint(os.environ['PYTHONPATH'], sys.path)")
    (tmp_path / "scripts/train.py").write_text(LEAK + "import here")
    command = "sh", "-c", f"export PYTHONPATH=$PYTHONPATH:{STAND_IN['PYTHONPATH']}; {PYTHON} -B scripts/train.py"
    none = {"PYTHONPATH": ""}
    assert memlog("record", "--", *command, cwd=tmp_path, env=none).stdout == unrecorded(
        tmp_path, *command, env=none).stdout
    assert growing(answer("leaks", tmp_path / "run.pb"))[0]["held_by"] == "kept"


def test_a_daemon_is_not_waited_for_and_has_no_dead_search_path(tmp_path):
    os.mkfifo(tmp_path / "go")
    (tmp_path / "daemon.py").write_text("import os\nopen('go').read()\nos.system('echo $PYTHONPATH >of-child')")
    (tmp_path / "train.py").write_text(LEAK + textwrap.dedent("""
        import subprocess, sys
        for words in [sys.executable, "daemon.py"], ["sh", "-c", "echo $PYTHONPATH >of-shell"]:
            subprocess.Popen(words, start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)"""))
    with start(tmp_path, PYTHON, "train.py") as job:
        job.communicate(timeout=60)
    assert job.returncode == 0 and not list(tmp_path.glob("memlog-*"))
    (tmp_path / "go").write_text("")
    wait_until(lambda: all((tmp_path / name).exists() and (tmp_path / name).read_text()
                           for name in ("of-child", "of-shell")))
    assert (tmp_path / "of-child").read_text().strip() == STAND_IN["PYTHONPATH"]
    assert all(map(os.path.isdir, (tmp_path / "of-shell").read_text().strip().split(":")))


def test_a_daemon_that_allocates_leaves_the_recording_cut_off(tmp_path):
    os.mkfifo(tmp_path / "go")
    record_script(tmp_path, IMPORT + textwrap.dedent("""
        import os
        ready, tell = os.pipe()
        if os.fork() == 0:
            os.setsid()
            tf.op()
            os.closerange(0, 99)
            open("go").read()
        else:
            os.close(tell)
            os.read(ready, 1)"""))
    (tmp_path / "go").write_text("")
    assert codes(answer("summary", tmp_path / "run.pb"))[0] == "truncated"


def test_a_user_without_a_cache_is_recorded_and_nothing_is_left(tmp_path):
    record_script(tmp_path, LEAK, env={"XDG_CACHE_HOME": "", "HOME": "/none", "TMPDIR": str(tmp_path)})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["run.pb", "train.py"]
    assert allocations(tmp_path) == [50]


def test_the_tap_loads_from_a_cache_that_allows_no_programs(tmp_path):
    (tmp_path / "train.py").write_text(LEAK)
    in_own_mounts(f"mkdir cache; mount -t tmpfs -o noexec none cache; XDG_CACHE_HOME=$PWD/cache memlog record -- "
                  f"{PYTHON} train.py", tmp_path)
    assert allocations(tmp_path) == [50]


RECORDS_AND_TRACE, TRACE_AND_KERNELS = "bfc_allocator=3,log_memory=2", "bfc_allocator=3,executor=1"


@pytest.mark.parametrize("device, before, after, options, expected", [
    ("none", "", "", "", f"{RECORDS_AND_TRACE} true"),
    ("none", "", "", "--no-trace", "log_memory=2 -"),
    ("none", "", "", "--no-records", f"{TRACE_AND_KERNELS} true"),
    *((device, "", "tf.context.start('CPU', 'GPU')", "", f"{TRACE_AND_KERNELS} -")
      for device in ("nvidiactl", "dxg", "kfd")),
    ("nvidiactl", "", "", "--records", f"{RECORDS_AND_TRACE} -"),
    ("nvidiactl", "", "", "--cpu-bfc", f"{TRACE_AND_KERNELS} true"),
    ("nvidiactl", "os.environ['CUDA_VISIBLE_DEVICES'] = '-1'", "", "", f"{RECORDS_AND_TRACE} true"),
    ("nvidiactl", "", "os.environ['CUDA_VISIBLE_DEVICES'] = ''", "", f"{TRACE_AND_KERNELS} true"),
    ("nvidiactl", "", "tf.context.start('CPU')", "", f"{TRACE_AND_KERNELS} true"),
    ("nvidiactl", "os.environ['TF_GPU_ALLOCATOR'] = 'cuda_malloc_async'", "", "", f"{RECORDS_AND_TRACE} -"),
    ("nvidiactl", "", "", "--no-agent", f"{TRACE_AND_KERNELS} -"),
    ("none", "", "", "--no-agent", f"{RECORDS_AND_TRACE} true")])
def test_what_is_logged_follows_the_devices(tmp_path, device, before, after, options, expected):
    (tmp_path / "train.py").write_text(f"import os\n{before}\n{IMPORT}{after}\ntf.op(){SHOW_C_VARIABLES}")
    printed = in_own_mounts(f"mkdir dev; touch dev/null dev/{device}; mount --bind /dev/null dev/null; "
                            f"mount --rbind dev /dev; memlog record {options} -- {PYTHON} train.py", tmp_path)
    assert printed == expected + "\n"


def test_the_lines_that_the_user_asked_for_still_show(tmp_path):
    own = {"TF_CPP_VMODULE": "log_memory=2"}
    done = record_script(tmp_path, IMPORT + "tf.op()", env=own)
    assert b"__LOG_MEMORY__" in done.stderr and done.stderr.startswith(unrecorded(tmp_path, env=own).stderr + b"memlog")


def test_a_log_file_of_the_users_gets_what_it_would_have(tmp_path):
    done = record_script(tmp_path, IMPORT + "tf.op()", env={"TF_CPP_VLOG_FILENAME": "own.log"})
    assert done.stderr.startswith(b"memlog: recorded 1 record")
    assert (tmp_path / "own.log").read_bytes() == unrecorded(tmp_path).stderr


@pytest.mark.parametrize("call", ["fail()", "import multiprocessing; multiprocessing.Process(target=fail).start()"])
def test_an_error_that_ends_a_process_is_recorded(tmp_path, call):
    record_script(tmp_path, f"{IMPORT}import numpy\ndef fail():\n  tf.op()\n  numpy.ones(1 << 47)\n{call}",
                  status=int(call == "fail()"))
    [failure] = answer("oom", tmp_path / "run.pb")["failures"]
    assert (failure["cause"], failure["requested_bytes"]) == ("host_memory", 1 << 50)
    assert failure["source"].endswith("train.py:5")


def test_secrets_are_not_stored(tmp_path):
    (tmp_path / "train.py").write_text(LEAK)
    memlog("record", "--", "env", "HF_TOKEN=hunter2", PYTHON, "train.py", "--api-key", "hunter2", "--epochs", "3",
           "db://me:hunter2@host", cwd=tmp_path, env=STAND_IN)
    stored = (tmp_path / "run.pb").read_bytes()
    assert b"hunter2" not in stored and b"--epochs" in stored


def test_the_tap_needs_only_an_old_c_library(tmp_path):
    record_script(tmp_path, LEAK, env={"XDG_CACHE_HOME": str(tmp_path)})
    needs = shell("objdump -p memlog/agent-*/memlog_agent/tap.bin", tmp_path).split()
    assert [name for kind, name in zip(needs, needs[1:]) if kind == "NEEDED" and not name.startswith("ld-")] == [
        "libc.so.6"]
    assert max(int(word.split(".")[1]) for word in needs if word.startswith("GLIBC_2.")) <= 17

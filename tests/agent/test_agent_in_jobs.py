"""Whole scripts under `record`, on a stand-in for TensorFlow."""

import json
import subprocess
import sys
import textwrap

import pytest
from program import ENVIRONMENT, MARKER, STAND_IN, answer, codes, growing, memlog, record_script, refusal

IMPORT = "import tensorflow as tf\n"

# Each has 12 steps, in the loop on the line with the comment.
LOOPS = {
    "one line": "for _ in range(12): tf.op()  # steps",
    "comprehension": "results = [tf.op() for _ in range(12)]  # steps",
    "while with continue": """
        n = 0
        while n < 12:  # steps
            n += 1
            tf.op()
            if n % 3:
                continue
            tf.op()""",
    "an inner loop": """
        for _ in range(12):  # steps
            tf.op()
            for layer in range(20):
                tf.op()""",
    "few epochs": """
        for epoch in range(2):
            tf.op()
            for batch in range(6):  # steps
                tf.op()""",
    "a dataset, which runs an op at its end": """
        for epoch in range(3):
            for batch in tf.Dataset(4):  # steps
                tf.op()""",
    "zipped datasets": """
        for x, y in zip(tf.Dataset(12), tf.Dataset(12)):  # steps
            tf.op()""",
    "sum, which calls again and again": """
        for _ in range(12):  # steps
            parts = tf.op(), tf.op(), tf.op()
            sum(parts)""",
    "a generator of batches": """
        def batches():
            while True:
                tf.op()
                yield tf.op()
        source = batches()
        for _ in range(12):  # steps
            next(source)
            tf.op(size=65536)""",
    "a generator that makes each batch of four samples": """
        def batches():
            for _ in range(12):
                yield [tf.op(size=65536) for sample in range(4)]
        for batch in batches():  # steps
            tf.op()""",
    "a function that is called for each epoch": """
        def epoch():
            for _ in range(4):  # steps
                tf.op()
        epoch()
        epoch()
        epoch()""",
    "after a loop that makes variables": """
        for layer in range(30):
            tf.op("VarHandleOp", 1 << 20)
        for _ in range(12):  # steps
            tf.op(size=1 << 20)""",
}


@pytest.mark.parametrize("name", LOOPS)
def test_the_users_loop_gives_the_steps(tmp_path, name):
    script = IMPORT + textwrap.dedent(LOOPS[name])
    record_script(tmp_path, script)
    line = next(number for number, text in enumerate(script.splitlines(), 1) if "# steps" in text)
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["step_count"], summary["loop_source"]) == (12, f"train.py:{line}")


LEAK = """\
    import tensorflow as tf
    def main():
        history = []
        for step in range(30):
            result = tf.op("MatMul", 512 * 1024)
            history.append(result)
            print("step", step) if step % 3 == 0 else None
    main()
"""


def test_a_leak_is_named_by_its_line_and_its_holder(tmp_path):
    record_script(tmp_path, LEAK)
    assert "\nLeak: 512 KiB more each step, made at train.py:5 (MatMul) and held by `history`.\n" in memlog(
        "summary", tmp_path / "run.pb").stdout.decode()


def test_the_users_markers_win(tmp_path):
    record_script(tmp_path, LEAK, *MARKER)
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["step_count"], summary["step_source"]) == (10, "markers")


def test_without_records_the_agent_still_names_it(tmp_path):
    record_script(tmp_path, LEAK, "--no-records")
    assert answer("summary", tmp_path / "run.pb")["records"] == 0
    assert [(site["source"], site["held_by"]) for site in growing(answer("leaks", tmp_path / "run.pb"))] == [
        ("train.py:5", "history")]


def test_without_the_agent_nothing_is_loaded(tmp_path):
    done = record_script(tmp_path, LEAK + "    import sys; print('memlog_agent' in sys.modules)", "--no-agent")
    assert done.stdout.endswith(b"False\n") and b"agent" not in done.stderr
    assert answer("summary", tmp_path / "run.pb")["host"] is None


@pytest.mark.parametrize("options", [(), MARKER])
def test_stop_after_ends_an_endless_job_and_the_recording_is_whole(tmp_path, options):
    record_script(tmp_path, IMPORT + "while True:\n  print('step 1')\n  tf.op()", "--stop-after", 20, *options)
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["step_count"], summary["truncated"], summary["exit_status"]) == (20, False, 0)
    assert answer("check", tmp_path / "run.pb", "--no-leaks")["passed"]


def test_arrays_that_pile_up_are_a_leak_of_the_host(tmp_path):
    record_script(tmp_path, IMPORT + "import numpy\nframes = []\nfor _ in range(24):\n  tf.op()\n"
                  "  frames.append(numpy.ones(2 << 20, 'b'))")
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["leaked_bytes"], summary["host"]["verdict"], summary["host"]["held_by"]) == (0, "growing", "frames")
    assert summary["host"]["rss_bytes_per_step"] == pytest.approx(2 << 20, rel=0.1)
    assert b"No leak" not in memlog("summary", tmp_path / "run.pb").stdout


@pytest.mark.parametrize("setting, shown", [
    ("os.environ['TF_CPP_MIN_LOG_LEVEL'] = '3'", 0), ("os.environ.setdefault('TF_CPP_MIN_LOG_LEVEL', '1')", 1),
    ("os.environ.update(TF_CPP_MIN_LOG_LEVEL='1', TF_CPP_VMODULE='executor=1')", 1), ("pass", 3)])
def test_a_script_that_sets_the_log_level_is_recorded_and_as_quiet_as_it_asked(tmp_path, setting, shown):
    done = record_script(tmp_path, f"import os\n{setting}\n{IMPORT}tf.op()")
    plain = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, env={**ENVIRONMENT, **STAND_IN},
                           capture_output=True)
    assert len(plain.stderr.splitlines()) == shown
    assert done.stderr.startswith(plain.stderr + b"memlog: recorded 1 record, 1 traced allocation.")


def test_a_traceback_is_as_without_the_agent(tmp_path):
    done = record_script(tmp_path, IMPORT + "for size in (1, -1):\n  tf.op()\n  tf.op(size=size)", status=1)
    plain = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, env={**ENVIRONMENT, **STAND_IN},
                           capture_output=True)
    assert b"ValueError" in plain.stderr and done.stderr.startswith(plain.stderr)


def test_a_hook_that_fails_is_told_of_once(tmp_path):
    done = record_script(tmp_path, IMPORT + "del tf.pywrap_tfe.TFE_ToDlpackCapsule, tf.ops.EagerTensor\n"
                         "for _ in range(20): tf.op()")
    assert done.stderr.count(b"hooks for holders failed") == 1
    summary = answer("summary", tmp_path / "run.pb")
    assert (summary["step_count"], codes(summary)) == (20, ["agent_failed"])


def test_it_is_silent_without_tensorflow_and_starts_the_sitecustomize_that_it_hides(tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text("OWN = True")
    done = record_script(tmp_path, """
        import importlib.util, json, os, subprocess, sys, sitecustomize
        child = subprocess.run([sys.executable, "-c", "import importlib.util as u; u.find_spec('tensorflow')"],
                               capture_output=True, text=True)
        print(json.dumps([sitecustomize.OWN, child.stderr, [entry for entry in sys.path if "/agent-" in entry]]))
    """, env={"PYTHONPATH": f"{tmp_path}/site:{STAND_IN['PYTHONPATH']}"}, status=2)
    assert json.loads(done.stdout) == [True, "", []]


def test_a_python_that_ignores_it_is_recorded_all_the_same(tmp_path):
    code = f"import sys; sys.path.insert(0, {STAND_IN['PYTHONPATH']!r}); import tensorflow; tensorflow.op()"
    done = memlog("record", "-o", tmp_path / "run.pb", "--", sys.executable, "-IB", "-c", code)
    assert b"recorded 1 record, 1 traced allocation. The agent did not start" in done.stderr


WORKERS = """\
    import multiprocessing
    import tensorflow as tf
    def work(leaks, start):
        kept = []
        start.wait()
        for _ in range(20 + 10 * leaks):
            kept.append(tf.op())
            kept = kept if leaks else []
    if __name__ == "__main__":
        way = multiprocessing.get_context("{}")
        start = way.Barrier(2)
        workers = [way.Process(target=work, args=[leaks, start]) for leaks in (0, 1)]
        [each.start() for each in workers]
        [each.join() for each in workers]
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_processes_are_kept_apart(tmp_path, method):
    assert b"from 2 processes" in record_script(tmp_path, WORKERS.format(method)).stderr
    path = tmp_path / "run.pb"
    files = answer("summary", stdin=path.read_bytes())["files"]
    assert [file["process"] for file in files] == [1, 2]
    assert sorted((file["step_count"], file["leaked_bytes"] > 0, file["loop_source"]) for file in files) == [
        (20, False, "train.py:6"), (30, True, "train.py:6")]
    leaking = 1 + (files[1]["leaked_bytes"] > 0)
    assert growing(answer("leaks", path, "--process", leaking))[0]["held_by"] == "kept"
    assert answer("leaks", path)["candidates"] == answer("leaks", path, "--process", leaking)["candidates"]
    assert [file["passed"] for file in answer("check", path, "--no-leaks", status=1)["files"]] == [
        leaking != 1, leaking != 2]
    assert codes(answer("peak", path)) == ["multiple_processes"]
    assert "no process 3" in refusal("peak", path, "--process", 3)


def test_leaks_takes_the_process_that_leaks(tmp_path):
    record_script(tmp_path, LEAK + "    import os\n    tf.op() if os.fork() == 0 else os.wait()")
    leaks = answer("leaks", tmp_path / "run.pb")
    assert (growing(leaks)[0]["held_by"], codes(leaks)) == ("history", ["multiple_processes"])


def test_programs_that_run_one_after_another_can_still_be_picked_as_runs(tmp_path):
    (tmp_path / "train.py").write_text(IMPORT + "import sys\nfor _ in range(int(sys.argv[1])): tf.op()")
    memlog("record", "-o", "run.pb", "--", "sh", "-c", f"{sys.executable} train.py 9; {sys.executable} train.py 11",
           cwd=tmp_path, env=STAND_IN)
    assert [answer("summary", tmp_path / "run.pb", "--run", run)["step_count"] for run in (1, 2)] == [9, 11]
    assert len(answer("steps", tmp_path / "run.pb")["steps"]) == 11
    assert answer("kernels", tmp_path / "run.pb")["kernels"][0]["allocations"] == 11


def test_stop_after_does_not_wait_for_a_process_that_has_ended(tmp_path):
    (tmp_path / "train.py").write_text(IMPORT + "import sys\nfor _ in range(int(sys.argv[1])): tf.op()")
    script = f"{sys.executable} train.py 3; {sys.executable} train.py {1 << 40}"
    memlog("record", "-o", "run.pb", "--stop-after", 10, "--", "sh", "-c", script, cwd=tmp_path, env=STAND_IN,
           timeout=100)
    assert [file["step_count"] for file in answer("summary", tmp_path / "run.pb")["files"]] == [3, 10]


def test_a_script_that_silences_the_import_is_recorded(tmp_path):
    record_script(tmp_path, "import os\nsaved = os.dup(2)\nos.dup2(os.open(os.devnull, os.O_WRONLY), 2)\n" + IMPORT +
                  "os.dup2(saved, 2)\nfor _ in range(9): tf.op()")
    assert answer("summary", tmp_path / "run.pb")["step_count"] == 9


def test_variables_and_updates_get_their_roles(tmp_path):
    record_script(tmp_path, """
        import tensorflow as tf
        from tensorflow.python.ops.resource_variable_ops import ResourceVariable
        from tensorflow import optimizers
        ResourceVariable("dropped", 8192)
        weight = ResourceVariable("kernel", 8192)
        optimizer = optimizers.Momentum(8192)
        for _ in range(12):
            activation = None
            activation = tf.op(size=1024)
            optimizer.update_step(weight)
    """)
    peak = answer("peak", tmp_path / "run.pb")["peaks"][0]
    assert [(buffer["role"], buffer["variable"], buffer["bytes"]) for buffer in peak["buffers"]] == [
        ("gradients", None, 16384), ("weights", "kernel", 8192), ("optimizer", "momentum", 8192),
        ("activations", None, 1024)]

"""Jobs of more than one loop or process, on a stand-in for TensorFlow."""

import sys

import pytest
from program import STAND_IN, answer, growing, memlog, record_script

RULES = ["--no-leaks", "--max-peak", "1GiB", "--max-rss", "4GiB"]
WORKERS = """
    import multiprocessing, os, signal, sys, time

    def work(fate):
        import tensorflow as tf
        for step in range(20):
            tf.op()
        exec(fate)

    if __name__ == "__main__":
        context = multiprocessing.get_context({method!r})
"""


def phases_in(folder):
    phases = answer("summary", folder / "run.pb")["phases"]
    return [(each["name"], each["iterations"], each["verdict"]) for each in phases]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.parametrize("fate, status, check", [("pass", 0, 0), ("sys.exit(3)", 3, 2), ("1 / 0", 1, 2),
                                                 ("os.kill(os.getpid(), signal.SIGKILL)", None, 2)])
def test_a_worker_has_its_own_exit_status(tmp_path, method, fate, status, check):
    record_script(tmp_path, WORKERS.format(method=method) + f"""
        worker = context.Process(target=work, args=({fate!r},))
        worker.start()
        worker.join()""")
    assert answer("summary", tmp_path / "run.pb")["exit_status"] == status
    memlog("check", tmp_path / "run.pb", *RULES, status=check)


@pytest.mark.parametrize("fate, check", [("worker.kill()", 2), ("worker.terminate()", 0)])
def test_a_worker_that_runs_no_op_is_missed_unless_it_was_asked_to_end(tmp_path, fate, check):
    record_script(tmp_path, WORKERS.format(method="fork") + f"""
        work("pass")
        worker = context.Process(target=time.sleep, args=(60,))
        worker.start()
        {fate}
        worker.join()""")
    memlog("check", tmp_path / "run.pb", *RULES, status=check)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_that_ends_its_workers_has_not_lost_them(tmp_path, method):
    record_script(tmp_path, WORKERS.format(method=method) + """
        with context.Pool(2) as pool:
            pool.map(work, ["time.sleep(0.2)"] * 2)""")
    memlog("check", tmp_path / "run.pb", *RULES)


def test_the_rss_of_a_brief_child_without_tensorflow_counts(tmp_path):
    record_script(tmp_path, """
        import subprocess, sys, tensorflow as tf
        subprocess.run([sys.executable, "-c", "b'x' * (300 << 20)"], check=True)
        for step in range(20):
            tf.op()""")
    assert b"that the job started" in memlog("check", tmp_path / "run.pb", "--max-rss", "250MiB", status=1).stdout
    memlog("check", tmp_path / "run.pb", "--max-rss", "400MiB")


@pytest.mark.parametrize("in_function", [False, True])
def test_a_loops_variable_shows_iterations_that_its_ops_do_not(tmp_path, in_function):
    loops = """
        for epoch in range(3):
            for batch in range(10):
                if batch == 0:
                    tf.op()
                tf.op()"""
    start, end = ("def main():", "main()") if in_function else ("if True:", "")
    record_script(tmp_path, f"import tensorflow as tf\n{start}{loops}\n{end}")
    assert phases_in(tmp_path)[1:] == [("loop", 3, "stable"), ("loop", 30, "stable")]


def test_under_a_tracer_no_leak_rule_passes(tmp_path):
    record_script(tmp_path, """
        import sys, tensorflow as tf
        sys.settrace(lambda *event: None)
        for step in range(2000):
            tf.op()""")
    assert b"hook for loops was off" in memlog("check", tmp_path / "run.pb", "--no-leaks", status=2).stdout


TESTS = """
import unittest
import tensorflow as tf
kept = []

class Models(unittest.TestCase):
    def test_healthy(self):
        for step in range(80):
            tf.op(size=1 << 20)

    def test_leaks(self):
        for step in range(12):
            kept.append(tf.op())
"""


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_each_test_is_a_phase(tmp_path, runner):
    (tmp_path / "test_models.py").write_text(TESTS)
    memlog("record", "--", sys.executable, "-m", runner, cwd=tmp_path, env=STAND_IN)
    assert phases_in(tmp_path)[1:] == [("Models.test_healthy", 1, "stable"), ("loop", 80, "stable"),
                                       ("Models.test_leaks", 1, "growing"), ("loop", 12, "growing")]


def test_what_each_test_leaves_behind_is_a_leak_by_test(tmp_path):
    (tmp_path / "test_many.py").write_text("""
import pytest, tensorflow as tf
kept = []

@pytest.mark.parametrize("number", range(5))
def test_one(number):
    kept.append(tf.op(size=65536))
""")
    memlog("record", "--", sys.executable, "-m", "pytest", cwd=tmp_path, env=STAND_IN)
    [leak] = growing(answer("leaks", tmp_path / "run.pb"))
    assert (leak["held_by"], leak["bytes_per_iteration"], leak["buffers"]) == ("test_many.kept", 65536, 5)


def test_stop_after_lets_nothing_of_the_job_run_once_its_steps_are_done(tmp_path):
    record_script(tmp_path, """
        import signal, tensorflow as tf
        signal.signal(signal.SIGTERM, lambda *given: open("checkpoint", "w").close())
        for step in range(1, 1000):
            tf.op()
            open("reached", "w").write(str(step))""", "--stop-after", 20)
    assert (tmp_path / "reached").read_text() == "20" and not (tmp_path / "checkpoint").exists()
    memlog("check", tmp_path / "run.pb", "--no-leaks")


@pytest.mark.parametrize("afterwards, steps", [("pass", 20), ("Runner().go()", 50)])
def test_a_loop_may_prepare_only_for_training_that_the_script_can_reach(tmp_path, afterwards, steps):
    record_script(tmp_path, f"""
        import tensorflow as tf
        def learn(model=None):
            return model and model.fit()
        for step in range(50):
            tf.op()
        class Runner:
            def go(self):
                learn()
        {afterwards}""", "--stop-after", 20)
    assert answer("summary", tmp_path / "run.pb")["step_count"] == steps


def test_peak_names_the_variables_of_a_helper_and_the_calls_that_led_there(tmp_path):
    record_script(tmp_path, """\
        import tensorflow as tf
        def attend():
            scores = tf.op(size=8 << 20)
            return tf.op(size=1 << 20)
        def forward():
            attend()
        forward()""")
    largest = answer("peak", tmp_path / "run.pb")["peaks"][0]["buffers"][0]
    assert (largest["source"], largest["held_by"], largest["callers"]) == (
        "train.py:3", "scores", ["train.py:6", "train.py:7"])

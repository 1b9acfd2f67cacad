"""Each cause of growing RAM on a real job, and each remedy that memlog prints for it."""

from pathlib import Path

import pytest
from frameworks import PYTHONS
from program import answer, memlog

SCRIPT = Path(__file__).with_name("scripts") / "ram.py"
ONE_ARENA = {"MALLOC_ARENA_MAX": "1"}
ONEDNN = {"TF_ENABLE_ONEDNN_OPTS": "1"}  # Otherwise that depends on the processor.
TCMALLOC = {"LD_PRELOAD": "libtcmalloc_minimal.so.4"}
# A job, its cause, the end of its holder's path, and each remedy: how the job takes it, and memlog's words for it.
JOBS = [
    ("floats", "container", "seen", {"bound": "Bound `seen`"}),
    ("jumps", "container", "shards", {"let_go": "let go of"}),
    ("shared", "container", "blocks", {"close": "Close each block"}),
    ("models", "container", "gradient_registry._registry", {"once": "Build it once", "process": "process of its own"}),
    ("gradients", "container", "gradient_registry._registry", {"once": "once, outside the loop"}),
    ("generator", "container", "._py_funcs_used_in_graph", {"once": "dataset once", "slices": "from_tensor_slices"}),
    ("graph", "container", "Graph", {"placeholder": "placeholder"}),
    ("loggers", "container", "loggerDict", {"once": "make that once"}),
    ("retracing", "retracing", "._primary", {"tensors": "as tensors", "signature": "input_signature"}),
    ("remade", "retracing", "gradient_registry._registry", {"once": "apply it once"}),
    ("load", "garbage", None, {"collect": "gc.collect()"}),
    ("seeded", "kernel_cache", None, {"stateless": "stateless_normal", "generator": "tf.random.Generator"}),
    ("py_function", "kernel_cache", None, {"function": "in a tf.function", "direct": "directly"}),
    ("datasets", "kernel_cache", None, {"once": "dataset once"}),
    ("predict", "kernel_cache", None, {"dataset": "Pass one dataset", "on_batch": "predict_on_batch"}),
    ("validated", "kernel_cache", None, {"dataset": "Pass one dataset"}),
    ("shapes", "kernel_cache", None, {"fixed": "arguments fixed"}),
    ("native", "native", None, {"free": "close or free"}),
    ("argument", "native", None, {"free": "close or free"}),
    ("callback", "native", None, {}),
    ("mapped", "native", None, {}),
]
IN_CI = ("generator", "py_function", "argument")
LEVEL_ON = {"datasets": "new", "predict": "new", "validated": "new", "remade": "old"}


def leaks_of(path, python, *arguments, env=None):
    memlog("record", "-o", path, "--", python, SCRIPT, *arguments, env=env)
    return answer("leaks", path)


def words_on(path, command="leaks"):
    return " ".join(memlog(command, path).stdout.decode().split())


def line_to_blame(job):
    lines = enumerate(SCRIPT.read_text().splitlines(), 1)
    return next((f"ram.py:{number}" for number, line in lines if line.endswith("# " + job)), None)


@pytest.mark.parametrize("job, kind, holder, remedies", [
    pytest.param(*row, id=row[0], marks=[pytest.mark.core] * (row[0] in IN_CI)) for row in JOBS])
def test_the_cause_is_measured_and_each_remedy_ends_the_growth(tmp_path, python, job, kind, holder, remedies):
    path = tmp_path / "run.pb"
    leaks = leaks_of(path, python, job)
    host, words = leaks["host"], words_on(path)
    if python == PYTHONS.get(LEVEL_ON.get(job)):
        assert host["verdict"] == "stable" and leaks["verdict"] != "growing"
        return
    assert (host["verdict"], leaks["cause"]["kind"]) == ("growing", kind)
    assert host["held_by"].endswith(holder) if holder else host["held_by"] is None
    # A line of Python is measured only from 3.12 on.
    assert host["source"] == (None if kind == "native" and python == PYTHONS.get("old") else line_to_blame(job)) \
        or job == "loggers"
    assert words.startswith("Leak: the process's own memory") and "clear_session" not in words
    memlog("check", path, "--no-leaks", status=1)
    for remedy, advice in remedies.items():
        assert advice in words
        leaks_of(path, python, job, remedy)
        # A worker for one trial is too short to judge.
        hosts = [each["host"]["verdict"] for each in answer("summary", path)["files"] if each["step_count"] >= 16]
        assert hosts == ["stable"], remedy


@pytest.mark.parametrize("job, kind, remedy, advice", [("compiled", "kernel_cache", "pad", "Pad the inputs"),
                                                       ("convolved", "kernel_cache", "pad", "Pad the inputs"),
                                                       ("cached", None, "file", "cache to a file")])
def test_a_cache_that_may_level_off_is_undecided_and_has_a_remedy_too(tmp_path, python, job, kind, remedy, advice):
    path = tmp_path / "run.pb"
    leaks = leaks_of(path, python, job, env=ONEDNN)
    assert (leaks["host"]["verdict"], leaks["cause"] and leaks["cause"]["kind"]) == ("undecided", kind)
    assert advice in words_on(path)
    assert leaks_of(path, python, job, remedy, env=ONEDNN)["host"]["verdict"] == "stable"


@pytest.mark.parametrize("job", ["shuffled", "fitted", pytest.param("records", marks=pytest.mark.core)])
def test_a_job_that_is_killed_as_its_shuffle_buffer_fills_is_told_to_shuffle_less(tmp_path, python, job):
    path = tmp_path / "run.pb"
    memlog("record", "-o", path, "--", python, SCRIPT, job, status=137)
    failure = answer("oom", path)["failures"][0]
    assert (failure["cause"], failure["growth_cause"]) == ("host_memory", answer("leaks", path)["cause"])
    for words in words_on(path), words_on(path, "oom"):
        assert "shuffle less" in words.lower() and line_to_blame(job) in words and "fills up to" not in words
    assert leaks_of(path, python, job, "less")["verdict"] == "stable"


def test_what_predict_gathers_is_to_blame_only_if_the_job_dies_of_it(tmp_path, python):
    path = tmp_path / "run.pb"
    memlog("record", "-o", path, "--", python, SCRIPT, "gathered", status=137)
    assert "Call predict_on_batch" in words_on(path, "oom")
    assert leaks_of(path, python, "gathered", "on_batch")["verdict"] == "stable"
    # A script that may yet train is not stopped so soon.
    predicts = ("import numpy as np, tensorflow as tf; model = tf.keras.Sequential([tf.keras.layers.Dense(8192)]);"
                "model.predict(np.ones((6400, 32)), 64, verbose=0)")
    (tmp_path / "predict.py").write_text(predicts)
    memlog("record", "-o", path, "--stop-after", "40", "--", python, tmp_path / "predict.py")
    assert answer("summary", path)["step_count"] == 40
    assert answer("leaks", path)["verdict"] == "stable"


@pytest.mark.parametrize("job, remedy, advice", [("arenas", ONE_ARENA, "MALLOC_ARENA_MAX=1"),
                                                 ("gaps", TCMALLOC, "libtcmalloc_minimal.so.4")])
def test_free_bytes_that_malloc_keeps_go_with_the_setting_that_is_advised(tmp_path, python, job, remedy, advice):
    path = tmp_path / "run.pb"
    leaks = leaks_of(path, python, job)
    assert leaks["cause"]["kind"] == "fragmentation" and advice in words_on(path)
    cured = leaks_of(path, python, job, env=remedy)
    assert (cured["host"]["verdict"], cured["cause"]) == ("stable", None)
    assert cured["host"]["peak_rss_bytes"] < leaks["host"]["peak_rss_bytes"] - (20 << 20)


def test_a_job_with_one_arena_is_not_told_to_have_one(tmp_path, python):
    leaks = leaks_of(tmp_path / "run.pb", python, "gaps", env=ONE_ARENA)
    assert leaks["cause"]["kind"] == "fragmentation" and "MALLOC_ARENA_MAX" not in words_on(tmp_path / "run.pb")

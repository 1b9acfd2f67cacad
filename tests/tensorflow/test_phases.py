"""Real programs of more than one loop, recorded with no options but --stop-after."""

import json
import os
import re
from pathlib import Path

import pytest
from program import ROOT, answer, growing, memlog, refusal, shell

SCRIPT = Path(__file__).with_name("scripts") / "phases.py"
MIB = 1 << 20


def record(folder, python, *arguments, options=(), name="run.pb", **more):
    memlog("record", "-o", name, *options, "--", python, "-B", SCRIPT, *arguments, cwd=folder, **more)
    return folder / name


def line_of(text):
    return next(f"phases.py:{n}" for n, line in enumerate(SCRIPT.read_text().splitlines(), 1) if text in line)


def test_a_leak_by_epoch_behind_a_loop_that_prepares(tmp_path, python):
    [leak] = growing(answer("leaks", record(tmp_path, python, "each_epoch")))
    assert (leak["source"], leak["held_by"], leak["loop"], leak["bytes_per_iteration"]) == (
        line_of("(2048, 64)"), "kept", line_of("for epoch"), 2 * MIB)
    assert answer("summary", record(tmp_path, python, "each_epoch", options=["--stop-after", 5]))["step_count"] == 5


@pytest.mark.core
def test_stop_after_sees_validation_and_overwrites_no_checkpoint(tmp_path, python):
    (tmp_path / "best.weights.h5").write_text("a trained model")
    path = record(tmp_path, python, "validation", options=["--stop-after", 20])
    summary = answer("summary", path)
    assert summary["step_count"] == 20
    assert [(each["name"], each["iterations"]) for each in summary["phases"][1:]] == [("fit", 20), ("validation", 19)]
    assert [file.name for file in tmp_path.glob("epoch-*")] == ["epoch-0"]
    assert (tmp_path / "best.weights.h5").read_text() == "a trained model"


def test_stop_after_spares_what_an_earlier_run_has_saved_in_any_way(tmp_path, python):
    (tmp_path / "kept").mkdir()
    saved = {"model.keras": "a trained model", "kept/ckpt-1.index": "its state",
             "kept/checkpoint": 'model_checkpoint_path: "ckpt-1"\n'}
    for name, text in saved.items():
        (tmp_path / name).write_text(text)
    record(tmp_path, python, "saves", options=["--stop-after", 10])
    files = {str(file.relative_to(tmp_path)) for file in tmp_path.rglob("*") if file.is_file()}
    assert files == {*saved, "new.weights.h5", "run.pb"}
    assert {name: (tmp_path / name).read_text() for name in saved} == saved


def test_a_list_of_models_is_the_holder(tmp_path, python):
    leak = growing(answer("leaks", record(tmp_path, python, "folds")))[0]
    assert (leak["held_by"], leak["loop"]) == ("kept", line_of("for _ in range(4)"))


def test_a_forecast_answers_for_validation(tmp_path, python):
    runs = [record(tmp_path, python, "validation", size, 2048, options=["--stop-after", 4], name=f"{size}.pb")
            for size in (8, 32)]
    forecast = answer("forecast", *runs, "--batch", 64)
    assert (forecast["phase"], forecast["unseen_phases"]) == ("validation", ["whatever follows step 4"])
    [peak] = answer("peak", record(tmp_path, python, "validation", 64, 2048))["peaks"]
    assert peak["phase"] == "validation" and forecast["low_bytes"] <= peak["peak_bytes"] <= forecast["high_bytes"]


def test_a_failure_in_validation_is_called_that(tmp_path, python):
    # oneDNN's kernels crash when they are refused memory.
    small_pool = {"TF_CPU_BFC_MEM_LIMIT_IN_MB": "60", "TF_ENABLE_ONEDNN_OPTS": "0"}
    failed = record(tmp_path, python, "validation", 128, 8192, status=1, env=small_pool)
    failure = answer("oom", failed)["failures"][0]
    assert (failure["phase"], failure["phase_source"]) == ("validation", line_of(".fit(X, Y, size"))
    smaller = record(tmp_path, python, "validation", 32, 8192, name="smaller.pb")
    assert "ran out of memory in validation" in refusal("forecast", smaller, failed, "--limit", "60MiB")


def test_fine_tuning_is_two_healthy_phases(tmp_path, python):
    summary = answer("summary", record(tmp_path, python, "fine_tuning"))
    assert [each["iterations"] for each in summary["phases"] if each["name"] == "fit"] == [16, 16]
    assert (summary["verdict"], summary["step_count"]) == ("stable", 32)


@pytest.mark.core
def test_caches_that_are_still_filling_show_their_bounds(tmp_path, python):
    leaks = answer("leaks", record(tmp_path, python, "caches"))
    bounds = sorted(each["bound_bytes"] / MIB for each in leaks["candidates"] if each["bound_bytes"])
    assert (leaks["verdict"], leaks["host"]["bound_bytes"]) == ("stable", 200 * MIB)
    assert bounds[2:] == pytest.approx([5, 12.5], rel=0.01)
    assert all(1 - 1 / 32 <= each < 2 for each in bounds[:2]), "the keys and the values, with their padding"


def test_a_baseline_passes_the_same_job_and_catches_a_rise_in_one_step(tmp_path, python):
    first = record(tmp_path, python, "spike", name="first.pb")
    memlog("check", first, "--save-baseline", tmp_path / "memory.json")
    rule = ["--baseline", tmp_path / "memory.json", "--max-increase", "5%"]
    for _ in range(4):
        memlog("check", record(tmp_path, python, "spike"), *rule)
    tenth = answer("summary", first)["allocators"][0]["peak_bytes"] // 10
    assert answer("check", record(tmp_path, python, "spike", tenth), *rule, status=1)["rules"][0]["step"] == 14


@pytest.mark.core
def test_the_examples_of_the_page_on_tests_and_notebooks(tmp_path, python):
    page = (ROOT / "docs/tests.md").read_text()
    tests, *cells = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (tmp_path / "test_models.py").write_text(tests)
    (tmp_path / "train.ipynb").write_text(json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": cell}
        for cell in cells]}))
    start = f"export PATH={os.path.dirname(python)}:$PATH PYTHONDONTWRITEBYTECODE=1\n"
    scripts = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    assert [shell(start + script + "echo done", tmp_path).endswith("done\n") for script in scripts] == [True] * 3
    found = {name: [(leak["loop"], leak["held_by"]) for leak in growing(answer("leaks", tmp_path / name))]
             for name in ("tests.pb", "notebook.pb")}
    assert found == {"tests.pb": [("test_models.py:8", "test_models.kept")], "notebook.pb": [("In[2]:1", "history")]}
    assert [each["name"] for each in answer("summary", tmp_path / "notebook.pb")["phases"]][1:] == [
        "In[1]", "In[2]", "loop"]

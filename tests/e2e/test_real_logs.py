"""The figures on real TensorFlow logs, against the allocator's own counters and an independent replay."""

import csv
import io
import re
import statistics

import pytest
from program import (DATA, MARKER, TRUTH, allocation, answer, codes, figures, free, growing, log, memlog, refusal,
                     text_of)

STEPS_AND_PEAK = {
    "tf114-graph-clean": (51, 633_384),
    "tf114-graph-leak": (51, 3_899_944),
    "tf114-graph-leak.pb": (51, 3_899_944),
    "tf114-graph-leak.bare.pb": (51, 3_899_944),
    "tf219-graph-leak": (51, 3_900_744),
    "tf219-function-clean": (50, 2_621_440),
    "tf219-function-leak": (50, 15_204_352),
    "tf211-function-leak-default": (50, 14_469_508),
    "tf219-function-cache": (50, 4_810_752),
    "tf219-keras-clean": (50, 1_322_496),
    "tf211-keras-clean-default": (50, 1_092_436),
    "tf219-keras-leak": (50, 2_227_776),
    "tf219-nested-xla-clean": (50, 394_752),
    "tf219-eager-leak-blind": (0, 131_596),
    "tf219-mixed-leak-blind": (50, 213_504),
    "tf219-oom-exhausted": (30, 33_554_176),
    "tf219-oom-fragmented": (26, 29_359_872),
}
VISIBLE = [name for name in TRUTH if re.search(r"-(leak|clean|cache)(-default)?\.log", name)]
PATTERNS = {
    "while-loop": (40, None),
    "validation": (40, None),
    "random-eviction": (60, None),
    "cleared-each-epoch": (58, None),
    "varying-batch": (40, None),
    "shuffle-buffer": (40, None),
    "two-functions": (40, ("score", 39, 8192)),
    "scalar-each-step": (40, ("loss", 39, 4)),
    "every-fifth-step": (40, ("mul_1", 8, 1638)),
    "ever-larger-buffer": (40, ("history", 1, 8192)),
    "numbered-scopes": (20, ("scope/random_normal/RandomStandardNormal", 19, 16384)),
    "released-before-evaluation": (41, ("mul_1", 40, 8192)),
}


@pytest.mark.parametrize("name", STEPS_AND_PEAK)
def test_steps_and_peak_to_the_byte(name):
    summary = answer("summary", log(name))
    assert (summary["step_count"], summary["allocators"][0]["peak_bytes"]) == STEPS_AND_PEAK[name]
    peak = answer("peak", log(name))["peaks"][0]
    assert sum(buffer["bytes"] for buffer in peak["buffers"]) == STEPS_AND_PEAK[name][1]


@pytest.mark.parametrize("share", [1, 0.9])
@pytest.mark.parametrize("name", VISIBLE)
def test_the_planted_leak_comes_first_and_no_other_run_has_one(name, share):
    text = text_of(name)
    leaks = answer("leaks", stdin=text[:int(len(text) * share)])
    if TRUTH[name]["leaking_kernel"]:
        assert growing(leaks) == leaks["candidates"][:1]
        assert re.search(TRUTH[name]["leaking_kernel"], leaks["candidates"][0]["kernel"])
    else:
        assert leaks["leaked_bytes"] == 0


@pytest.mark.parametrize("name", PATTERNS)
def test_each_pattern_of_growth(name):
    steps, leak = PATTERNS[name]
    path = DATA / "patterns" / f"{name}.log.gz"
    assert answer("summary", path)["step_count"] == steps
    found = [(site["kernel"], site["buffers"], site["bytes_per_step"]) for site in growing(answer("leaks", path))]
    assert found[:1] == ([leak] if leak else [])


def test_a_released_pile_says_when():
    leaks = answer("leaks", DATA / "patterns/released-before-evaluation.log.gz")
    assert leaks["candidates"][0]["released_at_step"] == 40


@pytest.mark.parametrize("name, code", [("eager", "low_coverage"), ("mixed", "unsized_growth")])
def test_blind_logs_do_not_claim_to_be_clean(name, code):
    summary = answer("summary", log(f"tf219-{name}-leak-blind"))
    assert summary["leaked_bytes"] is None
    assert code in codes(summary)


@pytest.mark.parametrize("name", ["tf219-keras-clean", "tf211-keras-clean-default"])
def test_clean_keras_has_no_warning(name):
    assert codes(answer("summary", log(name))) == []


def test_one_steps_leak_from_a_pipe():
    leaks = answer("leaks", "--step", 42, "--buffers", stdin=log("tf114-graph-leak.pb").read_bytes())
    assert leaks["leaked_bytes"] == 65_536
    assert [(b["kernel"], b["bytes"], b["step"], b["shape"], b["allocation_id"]) for b in leaks["buffers"]] == [
        ("monitor/snapshot", 65_536, 42, [64, 256], "304")]


def test_a_buffer_has_the_name_that_the_user_knows():
    assert answer("leaks", log("tf219-function-leak"))["candidates"][0]["later_name"] == "hidden/Relu"


def test_a_five_record_stream():
    text = (b"__LOG_MEMORY__ MemoryLogStep { step_id: 42 }\n" + allocation("a", 1, 100, 42)
            + allocation("b", 2, 40, 42) + allocation("c", 3, 8, 42) + free(1))
    leaks = answer("leaks", "--step", 42, stdin=memlog("convert", stdin=text).stdout)
    assert [(site["kernel"], site["verdict"]) for site in leaks["candidates"]] == [
        ("b", "undecided"), ("c", "undecided")]
    assert (leaks["candidate_bytes"], leaks["leaked_bytes"]) == (48, None)


@pytest.mark.parametrize("name", ["tf219-function-leak", "tf219-keras-leak", "tf219-keras-clean-traced"])
def test_peak_kernels_and_timeline_agree_with_steps(name):
    text = text_of(name)
    row = answer("steps", stdin=text)["steps"][6]
    peak = answer("peak", "--step", row["step_id"], stdin=text)["peaks"][0]
    assert (peak["step"], peak["peak_bytes"]) == (7, row["peak_bytes"])
    assert peak["carried_in_bytes"] == sum(buffer["bytes"] for buffer in peak["buffers"] if buffer["step"] != 7)
    assert peak["set_by"] in [buffer["kernel"] for buffer in peak["buffers"] if buffer["step"] == 7]
    kernels = answer("kernels", "--step", 7, stdin=text)["kernels"]
    assert sum(kernel["bytes_at_peak"] for kernel in kernels) == row["peak_bytes"]
    live = 0
    for event in answer("timeline", stdin=text)["events"]:
        live += event["bytes"] if event["event"] == "allocate" else -event["bytes"]
        assert live == event["live_bytes"]


@pytest.mark.parametrize("by", ["kernel", "scope", "dtype", "shape"])
def test_every_grouping_adds_up_and_csv_agrees(by):
    path = log("tf219-keras-clean")
    total = answer("summary", path)["allocators"][0]
    rows = answer("kernels", path, "--by", by)["kernels"]
    assert sum(row["allocated_bytes"] for row in rows) == total["allocated_bytes"]
    assert sum(row["bytes_at_peak"] for row in rows) == total["peak_bytes"]
    text = memlog("kernels", path, "--by", by, env={"MEMLOG_FORMAT": "csv"}).stdout.decode()
    assert [(row["kernel"], int(row["padding_bytes"])) for row in csv.DictReader(io.StringIO(text))] == [
        (row["kernel"], row["allocated_bytes"] - row["requested_bytes"]) for row in rows]


def test_calls_and_the_step_kernel():
    calls = [row for row in answer("steps", log("tf219-keras-leak"), "--calls")["steps"] if row["peak_bytes"]]
    assert [sum(row["role"] == role for row in calls) for role in ("step", "input pipeline")] == [50, 400]
    assert answer("summary", log("tf219-keras-leak"), "--step-kernel", "^args_0$")["step_count"] == 400
    assert "no call runs" in refusal("summary", log("tf219-keras-leak"), "--step-kernel", "nothing")


@pytest.mark.parametrize("name", [name for name in TRUTH if "traced" in name])
def test_the_trace_gives_the_allocators_own_figures(name):
    truth = [step["peak_bytes"] for step in TRUTH[name]["allocator_counters"]]
    summary = answer("summary", log(name), *MARKER)
    assert summary["allocators"][0]["reported_peak_bytes"] == summary["allocators"][0]["peak_bytes"] == max(truth)
    peaks = [row["peak_bytes"] for row in answer("steps", log(name), *MARKER)["steps"]]
    assert peaks == pytest.approx(truth, rel=0.005)
    assert (summary["leaked_bytes"] > 0) == bool(TRUTH[name]["leaking_kernel"])
    assert codes(summary) == []


@pytest.mark.parametrize("name", [name for name in TRUTH if "traced" in name])
def test_the_trace_alone_is_enough(name):
    text = b"".join(line for line in text_of(name).splitlines(True) if b"__LOG_MEMORY__" not in line)
    truth = [step["peak_bytes"] for step in TRUTH[name]["allocator_counters"]]
    peaks = [row["peak_bytes"] for row in answer("steps", *MARKER, stdin=text)["steps"]]
    assert statistics.median(abs(ours / theirs - 1) for ours, theirs in zip(peaks, truth)) < 0.03
    assert bool(growing(answer("leaks", *MARKER, stdin=text))) == bool(TRUTH[name]["leaking_kernel"])


def test_the_profile_gives_every_steps_peak(tmp_path):
    name = "tf219-profile-leak.xplane.pb"
    for session, source in [("2025_01_01", "small.xplane.pb"), ("2025_01_02", name)]:
        (tmp_path / "plugins/profile" / session).mkdir(parents=True)
        (tmp_path / "plugins/profile" / session / "host.xplane.pb").write_bytes(log(source).read_bytes())
    assert [row["peak_bytes"] for row in answer("steps", tmp_path)["steps"]] == [
        step["peak_bytes"] for step in TRUTH[name]["allocator_counters"]]
    assert [site["kernel"] for site in growing(answer("leaks", log(name)))] == ["Relu"]


@pytest.mark.parametrize("width", [60, 80, 120])
def test_the_summary_fits_one_screen(width):
    text = memlog("summary", stdin=text_of("tf219-keras-leak"), env={"COLUMNS": str(width)}).stdout.decode()
    assert len(text.splitlines()) <= 24
    assert max(map(len, text.splitlines())) <= width
    assert "Leak: " in text and "\x1b" not in text


@pytest.mark.parametrize("name", ["keras-fit", "two-workers"])
@pytest.mark.parametrize("form", ["text", "jsonl"])
def test_the_agents_facts_survive_conversion(name, form):
    path = DATA / f"agent/{name}.pb.zst"
    converted = memlog("convert", path, "--to", form).stdout
    assert figures("--process", 1, stdin=converted) == figures(path, "--process", 1)


def test_lines_and_the_hosts_verdict_do_not_hang_on_the_agents_first_record():
    lines = memlog("convert", DATA / "agent/train.pb.zst", "--to", "jsonl").stdout.splitlines(True)
    lines.remove(next(line for line in lines if b"agent_start" in line))
    leaks = answer("leaks", stdin=b"".join(lines))
    assert (growing(leaks)[0]["source"], leaks["host"]["verdict"]) == ("train.py:11", "stable")
    by_line = memlog("kernels", "--by", "line", stdin=b"".join(lines))
    assert b"train.py:11" in by_line.stdout and b"Lines and layers are known only" not in by_line.stdout

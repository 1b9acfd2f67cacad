"""The report's figures are those of the other commands, and its page stays small."""

import re
from collections import Counter

import pytest
from program import DATA, allocation, answer, free, growing, log, memlog, refusal
from report_data import Curve, data_of, report

LOGS = ["agent/keras-fit.pb.zst", "agent/train.pb.zst", "agent/large-model.pb.zst", "fitting/dense-xla-32.pb.zst",
        "fitting/conv-graph-32.pb.zst", "recorded/oom-by-leak.pb.zst", "tf219-keras-leak.log.gz",
        "tf114-graph-leak.log.gz", "tf219-profile-leak.xplane.pb"]
LARGEST_PAGE = 2_000_000


def bytes_by_layer(rows):
    totals = Counter()
    for layer, size in rows:
        totals[layer] += size
    return {layer: size for layer, size in totals.items() if layer and size}


def assert_same_as_peak(curve, peak):
    assert curve.levels[curve.peak] == peak["peak_bytes"]
    assert curve.roles_at(curve.peak) == {row["role"]: row["bytes"] for row in peak["roles"]}


@pytest.mark.parametrize("name", LOGS)
def test_the_peak_of_the_run_and_of_each_step_is_made_of_what_peak_says(name):
    data = report(DATA / name)
    allocator = data["allocators"][0]
    assert_same_as_peak(Curve(allocator["whole_run"], data["roles"]), answer("peak", DATA / name)["peaks"][0])
    assert allocator["detailed_steps"][0]["has_peak"]
    for detailed_step in allocator["detailed_steps"]:
        if detailed_step["step"] is None:
            continue
        [peak] = answer("peak", DATA / name, "--step", detailed_step["step"], "--allocator", allocator["name"])["peaks"]
        curve = Curve(detailed_step, data["roles"])
        assert_same_as_peak(curve, peak)
        live = curve.live_at(curve.peak)
        assert sorted(kind.bytes for kind in live.elements() if not kind.in_block) == sorted(
            row["bytes"] for row in peak["buffers"] if not row["parts"])
        assert bytes_by_layer((kind.layer, kind.bytes - kind.padding) for kind in live.elements()) == bytes_by_layer(
            (row["layer"], row["bytes"]) for row in peak["layers"])
        unpadded = [level - padding for level, padding in zip(curve.levels, curve.by_role["padding"])]
        assert [sum(values) for values in zip(*curve.by_band)] == unpadded


@pytest.mark.parametrize("name", ["agent/train.pb.zst", "tf219-function-leak.log.gz", "tf114-graph-leak.log.gz"])
def test_a_step_has_each_event_of_the_timeline(name):
    data = report(DATA / name, "--step", 7)
    allocator = data["allocators"][0]
    events = answer("timeline", DATA / name, "--step", 7, "--allocator", allocator["name"])["events"]
    assert len(events) > 3
    assert Curve(allocator["detailed_steps"][0], data["roles"]).levels[1:] == [event["live_bytes"] for event in events]


def test_the_block_of_xla_is_split_into_its_parts():
    data = report(DATA / "fitting/dense-xla-32.pb.zst", "--step", 5)
    curve = Curve(data["allocators"][0]["detailed_steps"][0], data["roles"])
    [peak] = answer("peak", DATA / "fitting/dense-xla-32.pb.zst", "--step", 5)["peaks"]
    [block] = [row for row in peak["buffers"] if row["parts"]]
    parts = [kind.bytes - kind.padding for kind in curve.live_at(curve.peak).elements() if kind.in_block]
    assert len(parts) > 3 and sorted(filter(None, parts)) == sorted(part["bytes"] for part in block["parts"])


def test_step_adds_steps_and_leaves_the_rest_of_the_page_alone():
    usual, chosen = report(log("tf219-function-leak")), report(log("tf219-function-leak"), "--step", "10..12")
    peak_step = answer("summary", log("tf219-function-leak"))["allocators"][0]["peak_step"]
    assert [each["step"] for each in chosen["allocators"][0]["detailed_steps"]] == [10, peak_step, 11, 12]
    assert [detailed_step["is_typical"] for detailed_step in usual["allocators"][0]["detailed_steps"]] == [False, True]
    assert (chosen["findings"], chosen["kernels"]) == (usual["findings"], usual["kernels"])


@pytest.mark.parametrize("typed", ["99", "ten"])
def test_a_wrong_step_is_refused_as_elsewhere(typed):
    path = log("tf219-function-leak")
    assert refusal("report", path, "--step", typed) == refusal("peak", path, "--step", typed)


def test_no_name_has_the_scope_of_a_function_call():
    assert b"PartitionedCall/" not in memlog("report", log("tf219-keras-leak")).stdout


@pytest.mark.parametrize("name", ["agent/train.pb.zst", "tf219-function-leak.log.gz", "tf219-oom-fragmented.log.gz",
                                  "tf219-profile-leak.xplane.pb", "phases/tests.pb.zst"])
def test_a_leaks_chart_has_its_first_step_its_whole_size_and_the_last_step(name):
    [site] = growing(answer("leaks", DATA / name))
    levels = dict(report(DATA / name)["leaks"]["charts"][0]["levels"])
    assert levels[1] >= site["bytes_per_step"] and max(levels.values()) == site["bytes"]
    assert max(levels) == answer("summary", DATA / name)["step_count"]


def processes(*kinds):
    """A recording with a process for each of these: "level", "leaks" or "fails"."""
    dump = memlog("convert", DATA / "made/oom-debug-build.log", "--to", "text").stdout
    for number, kind in enumerate(kinds, 1):
        yield b"__MEMLOG_RECORD__ process_switch { process: %d }\n" % number
        for step in range(1, 13):
            yield allocation("op", step, 1 << 20, step) + (b"" if kind == "leaks" else free(step))
        yield dump if kind == "fails" else b""


@pytest.mark.parametrize("kinds, command, process", [
    (["leaks", "fails", "fails", "level"], "oom", 2),
    (["level", "leaks", "level"], "leaks", 2),
    (["level", "level"], "peak", 2),
])
def test_of_several_processes_the_page_shows_the_one_in_trouble(kinds, command, process):
    text = b"".join(processes(*kinds))
    data = report(stdin=text)
    assert data["file"].startswith(f"process {process} of")
    assert data["failure_count"] == ("fails" in kinds)
    assert "multiple_processes" in [row["code"] for row in data["warnings"]["rows"]]
    field = {"oom": "failures", "leaks": "candidates", "peak": "peaks"}[command]
    assert answer(command, stdin=text)[field] == answer(command, "--process", process, stdin=text)[field]
    assert report("--process", 1, stdin=text)["file"].startswith("process 1 of")


def huge_step():
    """Each buffer has a long name and a size of its own, and one in the middle makes the peak."""
    for i in range(1, 30_001):
        yield allocation(f"block_{i}/" + "attention/" * 8, i, 1 << 30 if i == 17_777 else 256 + 4 * i)
        if i > 50 and i % 3:
            yield free(i - 50)


def many_steps():
    for i in range(1, 30_001):
        yield allocation("work", i, 1 << 30 if i == 17_777 else 4096 + 4 * (i % 1000), step=i) + free(i)


def many_allocators_with_awkward_names():
    """JSON takes six bytes for each of these letters, and an accent has no width."""
    for i in range(1, 4_001):
        name = f"{i}" + ("<" * 300 if i % 2 else "e" + "\u0301" * 300)
        yield allocation(name, i, 1 << 20 if i == 8 else 256 * i, step=1 + i // 400, allocator=f"{i % 8}" + "<" * 300)


@pytest.mark.parametrize("make_log", [huge_step, many_steps, many_allocators_with_awkward_names])
def test_the_page_stays_small_and_its_peaks_exact(make_log, tmp_path):
    path = tmp_path / "awkward.log"
    path.write_bytes(b"".join(make_log()))
    page = memlog("report", path, "--step", "1..").stdout
    assert len(page) < LARGEST_PAGE
    data = data_of(page)
    peaks = [row["peak_bytes"] for row in answer("summary", path)["allocators"]]
    assert [max(Curve(each["whole_run"], data["roles"]).levels) for each in data["allocators"]] == peaks[:6]
    [at_peak] = [each for each in data["allocators"][0]["detailed_steps"] if each["has_peak"]]
    assert max(Curve(at_peak, data["roles"]).levels) == peaks[0]


def test_the_page_names_no_address():
    assert not re.search(rb"https?:|//\w+\.\w+/", memlog("report", log("tf219-function-leak")).stdout)

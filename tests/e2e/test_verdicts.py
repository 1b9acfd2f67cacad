"""Leak verdicts, steps and identities on recordings of realistic jobs, and on the patterns that are easy to miss."""

import collections
import re

import pytest
from program import DATA, allocation, answer, codes, growing, log, memlog, shell, text_of

MIB = 1 << 20


def recorded(name):
    return DATA / "recorded" / f"{name}.pb.zst"


def made(name):
    return DATA / "made" / f"{name}.log.gz"


@pytest.mark.parametrize("name", ["keras-clean-tf216", "numpy-leak", "predict-loop"])
def test_variables_that_change_hands_are_no_leak(name):
    assert answer("leaks", recorded(name))["leaked_bytes"] == 0
    memlog("check", recorded(name), "--no-leaks")


def test_models_built_in_a_loop_are_one_loop_that_leaks():
    assert answer("summary", recorded("models-in-a-loop"))["step_count"] == 20
    assert growing(answer("leaks", recorded("models-in-a-loop")))[0]["period_steps"] == 5
    memlog("check", recorded("models-in-a-loop"), "--no-leaks", status=1)


@pytest.mark.parametrize("name", ["xla-loop-leak", "eager-leak"])
def test_a_loop_without_steps_has_its_pile_listed(name):
    leaks = answer("leaks", recorded(name))
    site, = growing(leaks)
    assert (leaks["judged_over"], site["kernel"], site["bytes_per_step"]) == ("allocations", "(unnamed 512 KiB)", None)
    assert site["rise_bytes"] == pytest.approx(15 * MIB, rel=0.1)
    assert answer("summary", recorded(name))["step_count"] == 0
    rules = answer("check", recorded(name), "--no-leaks", "--max-leak-per-step", "1g", status=1)["rules"]
    assert [rule["status"] for rule in rules] == ["failed", "undecided"]
    assert "--step-marker" in rules[1]["message"] and "longer" not in rules[1]["message"]


@pytest.mark.parametrize("name, grouped_by", [("leak-beside-filling-cache", "kernel"), ("number-inside-name", "name")])
def test_a_disguised_leak_has_its_true_rate(name, grouped_by):
    site, = answer("leaks", made(name))["candidates"]
    assert (site["verdict"], site["bytes_per_step"], site["grouped_by"]) == ("growing", MIB, grouped_by)


@pytest.mark.parametrize("name, since, rise", [("leak-in-last-steps", 95, 500), ("leak-that-stops", 1, 85)])
def test_a_rise_that_is_not_sure_is_undecided_and_shown(name, since, rise):
    leaks = answer("leaks", made(name))
    site, = leaks["candidates"]
    assert (leaks["leaked_bytes"], site["verdict"]) == (None, "undecided")
    assert (site["since_step"], site["rise_bytes"]) == (since, rise * MIB)
    memlog("check", made(name), "--no-leaks", status=2)


def test_a_leak_every_few_steps_has_its_period():
    site = answer("leaks", DATA / "patterns/every-fifth-step.log.gz")["candidates"][0]
    assert (site["period_steps"], site["since_step"]) == (5, 5)


def test_two_traced_processes_are_not_taken_for_two_runs():
    assert codes(answer("summary", recorded("two-workers-blended"))) == ["multiple_processes"]


def test_a_pool_whose_regions_join_has_its_own_peak():
    assert answer("summary", recorded("coalesced-regions"))["allocators"][0]["peak_bytes"] == 286_418_176


def test_a_picked_run_has_only_its_own_failures():
    both = text_of("tf219-oom-exhausted") + text_of("tf219-function-clean")
    assert [len(answer("summary", "--run", run, stdin=both)["failures"]) for run in (1, 2)] == [1, 0]
    assert b"Out of memory" not in memlog("report", "--run", 2, stdin=both).stdout


def test_a_trace_without_addresses_is_no_worse_than_the_records_alone():
    text = text_of("tf219-keras-clean-traced")
    old_trace = answer("summary", stdin=re.sub(rb".*AllocateRaw .* 0x.*\n", b"", text))
    no_trace = answer("summary", stdin=re.sub(rb".*bfc_allocator.cc.*\n", b"", text))
    assert old_trace["warnings"] == no_trace["warnings"]
    assert old_trace["allocators"][0]["peak_bytes"] == no_trace["allocators"][0]["peak_bytes"]


@pytest.mark.parametrize("name", ["keras-clean-tf216", "numpy-leak", "xla-loop-leak"])
def test_no_traced_buffer_comes_back_after_its_free(name):
    events = answer("timeline", recorded(name))["events"]
    counts = collections.Counter((event["event"], event["allocation_id"], event["kernel"]) for event in events
                                 if not event["correction"] and not event["kernel"].startswith("(unnamed"))
    assert max(counts.values()) == 1


def test_a_corrected_size_is_one_row_with_the_difference():
    def earlier_memory(size):
        return allocation("earlier", 1, size).replace(b"Allocation {", b"Output {")

    events = answer("timeline", stdin=earlier_memory(9000) + allocation("a", 2, 40) + earlier_memory(8000))["events"]
    assert [(event["event"], event["bytes"], event["live_bytes"], event["correction"]) for event in events] == [
        ("allocate", 9000, 9000, False), ("allocate", 40, 9040, False), ("free", 1000, 8040, True)]


@pytest.mark.parametrize("command", [("summary",), ("steps",), ("kernels",), ("kernels", "--by", "shape"), ("leaks",),
                                     ("peak",), ("timeline",), ("diff", "--step", 10, "--against", 40),
                                     ("export", "--to", "folded"), ("export", "--to", "perfetto")], ids=str)
def test_a_later_name_selects_the_same_buffers_in_every_command(command):
    def output(pattern):
        return memlog(*command, log("tf219-function-leak"), "--kernel", pattern, env={"MEMLOG_FORMAT": "json"}).stdout

    assert output("^hidden/Relu$") == output("^hidden/matmul$") != output("^nothing$")


def test_the_readmes_jq_line_gives_a_peak_from_before_the_first_step(tmp_path):
    line = re.search(r"^\$ (memlog \w+) \S+ (--json \| jq .*)$", (DATA.parent / "README.md").read_text(), re.MULTILINE)
    assert shell(f"{line[1]} {recorded('predict-loop')} {line[2]}", tmp_path) == "4196608\n"


def test_the_id_that_a_step_shows_is_the_one_that_picks_it():
    path = DATA / "agent/keras-fit.pb.zst"
    ids = {row["step"]: row["step_id"] for row in answer("steps", path)["steps"]}
    assert len(set(ids.values())) == len(ids) > 3
    assert {row["step"] for row in answer("steps", path, "--step", ids[3])["steps"]} == {3}
    calls = answer("steps", path, "--calls")["steps"]
    assert {row["step"]: row["step_id"] for row in calls if row["role"] == "step"} == ids

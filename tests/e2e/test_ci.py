"""check, diff, timeline and several logs at once."""

import json
import re
from xml.etree import ElementTree

import pytest
from program import DATA, allocation, answer, codes, free, log, memlog, refusal, shell, text_of

CLEAN, LEAK, BLIND = log("tf219-function-clean"), log("tf219-function-leak"), log("tf219-mixed-leak-blind")


def statuses(*arguments, **options):
    return [rule["status"] for rule in answer("check", *arguments, **options)["rules"]]


@pytest.mark.parametrize("pair", ["tf114-graph", "tf219-function", "tf219-keras"])
def test_clean_passes_and_leaking_fails(pair):
    clean, leak = log(pair + "-clean"), log(pair + "-leak")
    rules = ("--no-leaks", "--max-leak-per-step", "1KiB", "--baseline", clean, "--max-increase", "5%")
    assert statuses(clean, *rules) == ["passed"] * 3
    assert statuses(leak, *rules, status=1) == ["failed"] * 3


def test_equal_to_the_limit_passes_and_a_failure_explains_itself():
    assert statuses(LEAK, "--max-peak", 15_204_352, "--max-leak-per-step", "256k") == ["passed"] * 2
    rule = answer("check", "--max-peak", "bfc_cpu_allocator_for_gpu=15204351", LEAK, status=1)["rules"][0]
    assert (rule["limit_bytes"], rule["actual_bytes"], rule["step"]) == (15_204_351, 15_204_352, 50)
    assert "1 B over" in rule["message"] and rule["kernels"][0]["kernel"] == "hidden/matmul"


def steps_of(record, count=10):
    return b"".join(record(step) for step in range(1, count + 1))


def own_peak(size):
    return b"bfc_allocator.cc:1] New Peak memory usage of %d bytes for bfc_cpu_allocator_for_gpu\n" % size


def ended_with(status):
    return (b'{"capture_start": {}}\n' + text_of("tf219-function-clean")
            + b'{"capture_end": {"exit_code": %d}}\n' % status)


# The rule, its input, and the reason that it must be declined for.
DECLINED = {
    "no such allocator": ((CLEAN, "--max-peak", "GPU_0_bfc=1g"), b"", "no allocator 'GPU_0_bfc': it has CPU_bfc"),
    "hidden growth": ((BLIND, "--max-peak", "1g"), b"", "[unsized_growth]"),
    "eager ops": ((log("tf219-eager-leak-blind"), "--no-leaks"), b"", "[low_coverage]"),
    "all warm-up": ((CLEAN, "--max-peak", "1g", "--warmup", 50), b"", "--warmup 50 leaves none of the log's 50 steps"),
    "one step": (("--no-leaks",), allocation("a", 1, 4) + free(1), "has 1 step, and a verdict takes 8. Run the job"),
    "one call": (("--no-leaks",), allocation("a", 1, 4, step=-99), "has 1 step, and a verdict takes 8. If its loop is"),
    "no steps": (("--no-leaks",), allocation("a", 1, 4, step=-6), "too few allocations to go by. If its loop is"),
    "no buffers": (("--no-leaks",), steps_of(lambda step: allocation("a", 0, 4, -6) + b"__LOG_MEMORY__ MemoryLogStep "
                                             b"{ step_id: %d }\n" % step), "the log shows no buffers"),
    "blind allocator": (("--no-leaks", "--allocator", "feeds"),
                        text_of("tf219-function-clean") + allocation("a", 0, 4, -6, "feeds"),
                        "feeds gives no allocation"),
    "nested xla": ((log("tf219-nested-xla-clean"), "--max-peak", "1MiB"), b"", "higher [untraced_xla]. Capture"),
    "out of memory": ((log("tf219-oom-exhausted"), "--max-peak", "1g"), b"", "[job_failed]. Fix the job first"),
    "killed behind a shell": (("--no-leaks",), ended_with(137), "a kill by signal 9 [job_failed]"),
    "failed": (("--max-peak", "1g"), ended_with(1), "exit status 1 [job_failed]"),
    "own peak in warm-up": (("--max-peak", "3MiB", "--warmup", 2), own_peak(4 << 20) + text_of("tf219-function-clean"),
                            "own peak of 4.00 MiB is over the limit"),
    "no ids": (("--max-peak", "1g"), allocation("a", 0, 4), "cpu gives no allocation ids"),
    "few ids": (("--max-peak", "1k"), allocation("a", 0, 1 << 30) + allocation("b", 1, 4), "gives no allocation ids"),
    "leaks without ids": (("--no-leaks",), steps_of(lambda step: allocation("a", 0, 4, step)), "no allocation ids"),
    "empty": (("--max-peak", "1g"), b"", "holds no memory records: it is empty"),
    "two runs": (("--max-peak", "1g"), text_of("tf219-function-clean") * 2, "[multiple_runs]"),
    "cut off": (("--max-peak", "1g"), text_of("tf219-function-clean")[:-20], "[truncated]. Give --allow-truncated"),
    "xla": (("--max-peak", "1m"), re.sub(rb".*bfc_allocator.cc.*\n", b"", text_of("tf219-xla-leak-traced")),
            "the job runs in XLA, and none of those allocations is in the log [low_coverage]"),
    "late markers": (("--no-leaks", "--step-marker", "^late"), text_of("tf219-function-leak") + b"late\n" * 50,
                     "[buffered_step_markers]"),
    "no frees": ((DATA / "made/inferred-pile.log", "--no-leaks"), b"", "xla_run pile up with no free in the log"),
    "late pile": ((DATA / "made/late-pile.log", "--no-leaks"), b"", "predict pile up after the last step"),
}


@pytest.mark.parametrize("case", DECLINED)
def test_it_never_passes_for_lack_of_evidence(case):
    arguments, stdin, reason = DECLINED[case]
    result = answer("check", *arguments, stdin=stdin, status=2)
    assert (result["passed"], [rule["status"] for rule in result["rules"]]) == (False, ["undecided"])
    assert result["rules"][0]["message"].startswith("Cannot judge: ")
    assert reason in result["rules"][0]["message"]


def test_a_cut_off_log_can_fail_but_passes_only_if_allowed():
    cut = text_of("tf219-function-leak")[:-20]
    assert statuses("--max-peak", "1g", "--allow-truncated", stdin=cut) == ["passed"]
    assert statuses("--max-peak", "1m", stdin=cut, status=1) == ["failed"]


def test_a_failed_job_passes_or_gives_a_baseline_only_if_allowed(tmp_path):
    assert statuses("--max-peak", "1g", "--allow-truncated", stdin=ended_with(137)) == ["passed"]
    assert statuses("--max-peak", "1k", stdin=ended_with(137), status=1) == ["failed"]
    for source in (ended_with(137), text_of("tf219-nested-xla-clean")):
        assert "cannot serve as a baseline" in refusal("check", "--save-baseline", tmp_path / "b.json", stdin=source)
    assert list(tmp_path.iterdir()) == []
    memlog("check", "--save-baseline", tmp_path / "b.json", "--allow-truncated", stdin=ended_with(137))


def test_refused_scratch_memory_does_not_fail_a_job_that_ended_well():
    assert codes(answer("check", DATA / "recorded/scratch-refused.pb.zst", "--max-peak", "1g")) == []


def test_the_allocators_own_peak_breaks_a_rule_whatever_the_records_add_up_to():
    for name in ("tf219-function-clean", "tf219-eager-leak-blind"):
        rule = answer("check", "--max-peak", "3MiB", stdin=text_of(name) + own_peak(4 << 20), status=1)["rules"][0]
        assert rule["actual_bytes"] == 4 << 20 and "by its own count" in rule["message"]
    late = own_peak(1) + text_of("tf219-function-clean") + own_peak(4 << 20)
    assert answer("check", "--max-peak", "3MiB", "--warmup", 2, stdin=late, status=1)["rules"][0]["step"] == 50
    dump = log("tf219-oom-fragmented.dump")
    assert answer("check", dump, "--max-peak", "20MiB", status=1)["rules"][0]["actual_bytes"] == 29_359_872
    assert statuses(dump, "--max-peak", "1g", status=2) == ["undecided"]


def test_a_baseline_holds_the_allocators_own_peak_to_its_own(tmp_path):
    def run(peak):
        return text_of("tf219-function-clean") + own_peak(peak)

    memlog("check", "--save-baseline", tmp_path / "b.json", stdin=run(4 << 20))
    rule = ("--baseline", tmp_path / "b.json", "--max-increase", "5%")
    assert statuses(*rule, stdin=run(4 << 20)) == ["passed"]
    assert statuses(*rule, stdin=run(5 << 20), status=1) == ["failed"]
    without_one = ("--baseline", DATA / "formats/baseline-1.json", "--max-increase", "5%")
    assert statuses(*without_one, stdin=run(2_700_000)) == ["passed"]
    assert statuses(*without_one, stdin=run(5 << 20), status=2) == ["undecided"]


def test_no_output_overwrites_another_of_the_files(tmp_path):
    saved, config = tmp_path / "memory.json", tmp_path / "memlog.toml"
    memlog("check", CLEAN, "--save-baseline", saved)
    config.write_text("no-leaks = true\n")
    (tmp_path / "link").symlink_to(saved)
    worker = tmp_path / "worker-0.pb"
    worker.write_bytes(LEAK.read_bytes())
    before = saved.read_text(), config.read_text(), worker.read_bytes()
    for options in [("--no-leaks", "--junit", worker), ("--save-baseline", worker), ("--no-leaks", "--junit", saved),
                    ("--baseline", saved, "--max-increase", "5%", "--junit", tmp_path / "link"),
                    ("--config", config, "--junit", config), ("--config", config, "--save-baseline", config),
                    ("--save-baseline", tmp_path / "new", "--junit", tmp_path / "." / "new")]:
        assert "would overwrite" in refusal("check", CLEAN, *options)
    assert (saved.read_text(), config.read_text(), worker.read_bytes()) == before
    memlog("check", CLEAN, "--baseline", saved, "--max-increase", "5%", "--save-baseline", saved)


def test_each_junit_case_has_a_name_of_its_own(tmp_path):
    memlog("check", "--max-peak", "1g", "--max-peak", "cpu=2g", "--junit", tmp_path / "j.xml",
           stdin=allocation("a", 1, 4))
    cases = ElementTree.parse(tmp_path / "j.xml").findall(".//testcase")
    assert [case.get("name") for case in cases] == ["max-peak cpu", "max-peak cpu #2"]


def test_bad_rules_are_refused():
    assert "no rule given" in refusal("check", CLEAN)
    assert "not a size" in refusal("check", CLEAN, "--max-peak", "lots")
    assert "go together" in refusal("check", CLEAN, "--max-increase", "5%")
    assert "cannot serve as a baseline" in refusal("check", CLEAN, "--baseline", BLIND, "--max-increase", "5%")


def test_ignored_leaks_are_reported():
    assert answer("check", LEAK, "--no-leaks", "--ignore", "^hidden/")["rules"][0]["ignored"] == ["hidden/matmul"]
    assert statuses(LEAK, "--no-leaks", "--ignore", "^head/", "--ignore", "", status=1) == ["failed"]


def test_a_doubt_does_not_stop_a_rate_that_the_whole_rise_is_under():
    stopped = DATA / "made/leak-that-stops.log.gz"
    assert statuses(stopped, "--max-leak-per-step", "85MiB") == ["passed"]
    assert statuses(stopped, "--max-leak-per-step", "84MiB", status=2) == ["undecided"]


def test_warm_up_is_left_out_of_the_peak():
    text = allocation("once", 1, 900, 1) + free(1) + allocation("often", 2, 400, 2) + allocation("late", 3, 4, 3)
    rule = answer("check", "--max-peak", 100, "--warmup", 1, stdin=text, status=1)["rules"][0]
    assert (rule["actual_bytes"], rule["step"], rule["kernels"][0]["kernel"]) == (404, 3, "often")


def test_a_saved_baseline_judges_like_its_log(tmp_path):
    saved = tmp_path / "memory.json"
    memlog("check", CLEAN, "--save-baseline", saved)
    assert answer("check", LEAK, "--baseline", saved, "--max-increase", "1MiB", status=1) == answer(
        "check", LEAK, "--baseline", CLEAN, "--max-increase", "1MiB", status=1)
    before = saved.read_text()
    memlog("check", LEAK, "--no-leaks", "--save-baseline", saved, status=1)
    memlog("check", BLIND, "--save-baseline", saved, status=2)
    assert saved.read_text() == before
    moved = answer("check", log("tf114-graph-clean"), "--baseline", saved, "--max-increase", "5%", status=2)["rules"]
    assert [rule["status"] for rule in moved] == ["undecided"] * 2
    assert "the log has no allocator 'bfc_cpu_allocator_for_gpu'" in moved[0]["message"]
    assert "the baseline has no allocator 'cpu'" in moved[1]["message"]
    saved.write_text(before[:-20])
    assert "not a usable baseline" in refusal("check", CLEAN, "--baseline", saved, "--max-increase", "5%")


def test_config(tmp_path):
    config = tmp_path / "memlog.toml"
    config.write_bytes(b'\xef\xbb\xbf[check]\r\nmax-peak = "2 MB"  # tight\r\nno-leaks = false\r\n')
    assert statuses(LEAK, "--config", config, status=1) == ["failed"]
    assert statuses(LEAK, "--config", config, "--max-peak", "1g") == ["passed"]
    config.write_text("no-leaks = true\nignore = [\n  \"^other$\",\n  \"^hidden/\\\\w{2,9}$\",\n]\n")
    assert statuses(LEAK, "--config", config) == ["passed"]
    assert statuses(LEAK, "--config", "", "--max-peak", "1g") == ["passed"]
    config.write_text("json = true\nno-leaks = true\n")
    assert memlog("check", CLEAN, "--config", config, "--format", "csv").stdout.startswith(b"file,rule,")
    config.write_text('max-peek = "1g"\nno-leaks = true\n')
    assert "Did you mean max-peak?" in refusal("check", CLEAN, "--config", config)
    assert "missing.toml" in refusal("check", CLEAN, "--no-leaks", "--config", tmp_path / "missing.toml")


def test_junit_and_several_files(tmp_path):
    result = answer("check", LEAK, CLEAN, BLIND, "--no-leaks", "--junit", tmp_path / "j.xml", status=1)
    assert [(file["file"], file["passed"]) for file in result["files"]] == [
        (str(LEAK), False), (str(CLEAN), True), (str(BLIND), False)]
    cases = ElementTree.parse(tmp_path / "j.xml").findall(".//testcase")
    assert [(case.get("name"), case[0].tag) for case in cases] == [
        ("no-leaks", "failure"), ("no-leaks", "system-out"), ("no-leaks", "error")]
    assert memlog("check", LEAK, CLEAN, "--no-leaks", status=1).stdout.decode().split()[-1] == f"{LEAK}."
    assert "[unsized_growth]" in cases[2][0].get("message")
    rules = answer("check", CLEAN, tmp_path / "missing", "--no-leaks", status=2)["rules"]
    assert [rule["status"] for rule in rules] == ["passed", "undecided"]
    assert "cannot open" in rules[1]["message"]


def test_summary_has_the_same_fields_for_one_file_or_many():
    one, many = answer("summary", CLEAN), answer("summary", log("tf114-graph-leak"), log("tf219-function-cache"), CLEAN)
    assert list(one) == list(many)
    assert (many["allocators"][0]["peak_bytes"], many["leaked_bytes"]) == (4_810_752, 49 * 65_536)
    assert many["files"][2] == one["files"][0]
    assert answer("summary", CLEAN, BLIND)["leaked_bytes"] is None


def test_diff_of_two_runs():
    result = answer("diff", log("tf114-graph-clean"), log("tf114-graph-leak"))
    assert result["allocators"][0]["delta_bytes"] == 3_899_944 - 633_384
    assert sum(kernel["delta_bytes"] for kernel in result["kernels"]) == 3_899_944 - 633_384
    assert [result["kernels"][0][field] for field in ("kernel", "status", "leak")] == [
        "monitor/snapshot", "new", "appeared"]
    back = answer("diff", log("tf114-graph-leak"), log("tf114-graph-clean"))["kernels"][0]
    assert (back["status"], back["leak"]) == ("gone", "fixed")
    assert answer("diff", LEAK, BLIND)["kernels"][0]["leak"] == "unknown"


def test_diff_shows_a_changed_shape(tmp_path):
    (tmp_path / "before").write_bytes(allocation("dense", 1, 400))
    kernel = answer("diff", tmp_path / "before", "-", stdin=allocation("dense", 1, 800))["kernels"][0]
    assert (kernel["before_shape"], kernel["after_shape"], kernel["shape_changed"]) == ([100], [200], True)


def test_diff_of_two_steps():
    kernel = answer("diff", "--step", 10, "--against", 40, stdin=text_of("tf114-graph-leak"))["kernels"][0]
    assert (kernel["kernel"], kernel["delta_bytes"]) == ("monitor/snapshot", 30 * 65_536)


def test_timeline_filters():
    events = answer("timeline", log("tf114-graph-leak"), "--step", "41..42", "--kernel", "^monitor/",
                    "--min-bytes", "1k")
    assert [(e["event"], e["step"], e["bytes"]) for e in events["events"]] == [
        ("allocate", 41, 65_536), ("allocate", 42, 65_536)]
    assert answer("timeline", LEAK, "--min-bytes", "1g")["events"] == []


def test_through_real_jq(tmp_path):
    assert shell(f"memlog steps {LEAK} --json | jq '[.steps[].peak_bytes] | max'", tmp_path) == "15204352\n"
    step_id = json.loads(shell(f"memlog steps {LEAK} --json | jq '.steps[49].step_id'", tmp_path))
    assert step_id == "-1983515971995642567"
    assert shell(f"memlog check {CLEAN} {CLEAN} --no-leaks --json | jq -e .passed", tmp_path) == "true\n"


def test_a_budget_that_names_the_cpus_own_allocator_holds_for_its_pool(tmp_path):
    run = DATA / "manual/fixed.pb.zst"
    peak = answer("peak", run, "--allocator", "cpu")["peaks"][0]
    for name in "cpu", "mklcpu":
        assert answer("check", run, "--max-peak", f"{name}={peak['peak_bytes']}")["passed"]
        memlog("check", run, "--allocator", name, "--max-peak", peak["peak_bytes"] - 1, status=1)

    # That allocator has no padding, so its baseline is compared with what the job asked for.
    requested = sum(buffer["requested_bytes"] for buffer in peak["buffers"])
    assert requested < peak["peak_bytes"]
    for size, status in (requested, 0), (requested - 1, 1):
        memlog("check", "--save-baseline", tmp_path / "old.json", stdin=allocation("a", 1, size) + free(1))
        memlog("check", run, "--baseline", tmp_path / "old.json", "--max-increase", "0%", status=status)

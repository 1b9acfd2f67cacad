"""Logs as people save them, converted logs, and bad input."""

import csv
import gzip
import io
import json
import pty
import re
import resource
import subprocess
import textwrap
import zlib
from xml.etree import ElementTree

import pytest
from program import (DATA, MARKER, MEMLOG, SANITIZED, allocation, answer, codes, figures, growing, log, memlog, refusal,
                     shell, text_of, zstd)

CLEAN = text_of("tf219-function-leak")
STREAM = log("tf114-graph-leak.pb").read_bytes()


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.decode().splitlines()).encode()


def notebook(**layout):
    output = {"name": "stderr", "output_type": "stream", "text": CLEAN.decode().splitlines(True)}
    return json.dumps({"cells": [{"source": ["!grep __LOG_MEMORY__ x"], "outputs": [output]}]}, **layout).encode()


AS_SAVED = {
    "crlf": lambda: CLEAN.replace(b"\n", b"\r\n"),
    "cr": lambda: CLEAN.replace(b"\n", b"\r"),
    "byte-order mark": lambda: b"\xef\xbb\xbf" + CLEAN,
    "utf-16": lambda: CLEAN.replace(b"\n", b"\r\n").decode().encode("utf-16"),
    "utf-16 big-endian, zipped": lambda: gzip.compress(("\ufeff" + CLEAN.decode()).encode("utf-16-be")),
    "blank first line": lambda: b"\n" + CLEAN,
    "no last newline": lambda: CLEAN.rstrip(),
    "gzip members": lambda: gzip.compress(CLEAN[:5000]) + gzip.compress(CLEAN[5000:]),
    "zstd frames": lambda: zstd(CLEAN[:5000]) + zstd(CLEAN[5000:]),
    "absl": lambda: each_line(lambda line: re.sub(r"^20.*?\] ", "I0000 00:00:1798192964.773914 11 a.cc:3] ", line)),
    "android": lambda: each_line(lambda line: re.sub(r"^20.*?\] ", "native : log_memory.cc:34 ", line)),
    "ci timestamps": lambda: each_line(lambda line: "2025-01-02T03:04:05.1234567Z " + line),
    "kubernetes": lambda: each_line(lambda line: "2025-01-02T03:04:05.123456789Z stderr F " + line),
    "progress bar": lambda: each_line(lambda line: "\x1b[32m 3/9\x1b[0m\r\x1b[1m 4/9 [==>]\r" + line),
    "text after": lambda: each_line(lambda line: line + " timestamp 5 {"),
    "docker": lambda: each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "cloud logging": lambda: each_line(lambda line: json.dumps({"labels": {"pod": "a"}, "textPayload": line})),
    "elapsed seconds": lambda: each_line(lambda line: f"[{len(line)}] {line}" if "MEMORY" in line else line),
    "one rank": lambda: each_line(lambda line: "[1,0]<stderr>:" + line),
    "notebook": lambda: notebook(indent=1),
    "compact notebook": notebook,
}


@pytest.mark.parametrize("form", AS_SAVED)
def test_as_saved(form):
    for command in ("steps", "leaks"):
        assert answer(command, *MARKER, stdin=AS_SAVED[form]()) == answer(command, *MARKER, stdin=CLEAN)


@pytest.mark.parametrize("form", ["records", "docker"])
@pytest.mark.parametrize("last", [b"", b"\n"])
def test_json_lines_that_end_in_a_bare_carriage_return(form, last):
    lines = memlog("convert", "--to", "jsonl", stdin=CLEAN).stdout if form == "records" else AS_SAVED["docker"]()
    assert figures(stdin=lines.replace(b"\n", b"\r") + last) == figures(stdin=lines)


def test_a_log_without_a_line_feed_may_be_longer_than_a_line():
    head, tail = AS_SAVED["cr"]().split(b"step 7\r")
    assert figures(stdin=head + (b"=" * 1023 + b"\r") * (65 << 10) + tail) == figures(stdin=CLEAN)


@pytest.mark.parametrize("command", ["summary", "oom"])
@pytest.mark.parametrize("trace", [
    json.dumps({"traceEvents": [{"name": "MatMul", "ph": "X"}]}, indent=1).encode(),
    gzip.compress(json.dumps({"displayTimeUnit": "ns", "metadata": {}, "traceEvents": [{"ph": "M"}]}).encode()),
    json.dumps([{"name": "MatMul", "ph": "X", "args": {}}]).encode()], ids=["timeline", "profiler", "list"])
def test_a_chrome_trace_is_named(command, trace):
    message = refusal(command, stdin=trace)
    assert "a Chrome trace" in message and "*.xplane.pb" in message and "memlog record" in message


@pytest.mark.parametrize("width", [80, 120, 240])
def test_hard_wrapped_records_are_named(width):
    wrapped = each_line(lambda line: "\n".join(textwrap.wrap(line, width)))
    assert "hard-wrapped" in refusal("summary", stdin=wrapped)


@pytest.mark.parametrize("labels", [("[1,0]<stderr>:", "[1,1]<stderr>:"), ("0: ", "1: "), ("", "")])
def test_processes_are_never_blended_in_silence(labels):
    workers = [each_line(lambda line: label + line, text).splitlines(True)
               for label, text in zip(labels, (CLEAN, text_of("tf219-function-clean")))]
    blend = b"".join(b"".join(worker[start:start + 7]) for start in range(0, 2000, 7) for worker in workers)
    assert "multiple_processes" in codes(answer("summary", stdin=blend))
    rule = answer("check", "--max-peak", "1GiB", stdin=blend, status=2)["rules"][0]
    assert rule["status"] == "undecided" and "[multiple_processes]" in rule["message"]
    assert "multiple_processes" in codes(answer("summary", stdin=memlog("convert", stdin=blend).stdout))
    if labels[0]:
        assert figures("--lines", "^" + re.escape(labels[0]), stdin=blend) == figures(stdin=CLEAN)


@pytest.mark.parametrize("first, second", [("tf219-function-leak", "tf219-function-clean"),
                                           ("tf114-graph-leak", "tf114-graph-clean"),
                                           ("tf219-keras-clean", "tf219-oom-fragmented"),
                                           ("tf219-keras-clean-traced", "tf219-keras-clean-traced")])
def test_runs_one_after_another(first, second):
    both = text_of(first) + text_of(second)
    assert codes(answer("summary", stdin=both)) == ["multiple_runs"]
    for run, name in [((), second), (("--run", 1), first)]:
        ours, alone = answer("steps", *run, stdin=both)["steps"], answer("steps", log(name))["steps"]
        # Records without an id, between two runs, could be either's.
        assert ours == alone[:-1] + [{**alone[-1], "allocated_bytes": ours[-1]["allocated_bytes"]}]
    assert codes(answer("summary", "--run", 2, stdin=both)) == []
    assert "holds 2 runs" in refusal("summary", "--run", 3, stdin=both)


@pytest.mark.parametrize("to", ["delimited", "text", "jsonl"])
@pytest.mark.parametrize("name", ["tf114-graph-leak.bare.pb", "tf219-xla-leak-traced", "tf219-oom-fragmented",
                                  "tf219-profile-leak.xplane.pb"])
def test_converting_changes_no_answer(name, to):
    marker = MARKER if "traced" in name else ()
    converted = memlog("convert", log(name), "--to", to, *marker).stdout
    assert figures(stdin=converted) == figures(log(name), *marker)


def test_our_stream_is_what_tensorflows_classes_write():
    assert memlog("convert", log("tf114-graph-leak.bare.pb")).stdout == STREAM


@pytest.mark.parametrize("to", ["delimited", "text", "jsonl"])
def test_converting_does_not_hide_damage(to):
    damaged = CLEAN.replace(b"allocation_id: 23 ", b"allocation_id: x ")[:-20]
    assert figures(stdin=memlog("convert", "--to", to, stdin=damaged).stdout) == figures(stdin=damaged)
    assert codes(answer("summary", stdin=damaged)) == ["truncated", "damaged_records"]


def test_stored_files_of_every_format_version_still_open():
    stream = DATA / "formats/stream-1.pb"
    summary = answer("summary", stream)
    assert (summary["exit_status"], summary["step_count"], summary["failures"][0]["verdict"]) == (1, 15, "exhausted")
    assert summary["allocators"][0]["reported_peak_bytes"] == summary["allocators"][0]["peak_bytes"]
    assert memlog("convert", stream).stdout == stream.read_bytes()
    for name in ("stream-1.txt.gz", "stream-1.jsonl.gz"):
        assert figures(DATA / "formats" / name) == figures(stream)
    rules = answer("check", log("tf219-function-clean"), "--config", "config-1.toml", cwd=DATA / "formats")["rules"]
    assert [rule["limit_bytes"] for rule in rules] == [8 << 30, 512_000_000, 2_752_512, 0, 1024]


@pytest.mark.parametrize("to", ["delimited", "text", "jsonl"])
def test_a_stored_recording_with_kernel_lines_still_opens(to):
    stream = DATA / "formats/stream-2.pb.zst"
    summary = answer("summary", stream)
    assert (summary["records"], summary["step_count"], summary["batch_size"], codes(summary)) == (0, 8, 32, [])
    assert figures(stdin=memlog("convert", "--to", to, stream).stdout) == figures(stream)


@pytest.mark.parametrize("to", ["delimited", "text", "jsonl"])
@pytest.mark.parametrize("name", ["formats/stream-3.pb.zst", "jax/after.prof"])
def test_what_jax_gave_is_the_same_in_every_format(name, to):
    assert figures(stdin=memlog("convert", "--to", to, DATA / name).stdout) == figures(DATA / name)


def test_the_ram_of_a_jax_job_whose_queue_comes_and_goes_is_no_leak():
    leaks = answer("leaks", DATA / "jax/queue.pb.zst")
    assert (leaks["verdict"], leaks["cause"]) == ("stable", None)


def test_the_arenas_of_a_healthy_jax_job_with_many_threads_are_not_called_a_leak():
    assert answer("leaks", DATA / "jax/arenas.pb.zst")["verdict"] == "undecided"
    memlog("check", "--no-leaks", DATA / "jax/arenas.pb.zst", status=2)


def test_a_stored_recording_of_jax_still_opens():
    leaks = answer("leaks", DATA / "formats/stream-3.pb.zst")
    assert [(site["held_by"], site["bytes_per_step"]) for site in growing(leaks)] == [("samples", 4 * 128 * 384)]
    assert codes(leaks) == []


@pytest.mark.parametrize("name, size, by_line", [("before", 6 << 20, {"train.py:4": 4 << 20, "train.py:16": 2 << 20}),
                                                 ("after", 26 << 20, {"train.py:4": 4 << 20, "train.py:16": 22 << 20})])
def test_a_profile_of_jaxs_memory(name, size, by_line):
    path = DATA / f"jax/{name}.prof"
    assert [(each["name"], each["peak_bytes"]) for each in answer("summary", path)["allocators"]] == [("cpu:0", size)]
    assert {each["source"]: each["allocated_bytes"] for each in answer("kernels", path)["kernels"]} == by_line
    assert answer("leaks", path)["verdict"] == "undecided"


def test_a_profile_that_is_cut_off_or_of_something_else_is_refused():
    profile = gzip.decompress((DATA / "jax/after.prof").read_bytes())
    assert "cut off before its names" in refusal("summary", stdin=profile[:300])
    other = memlog("export", "--to", "pprof", DATA / "jax/after.prof").stdout
    assert "not one of JAX's device memory" in refusal("summary", "--input-format", "pprof", stdin=other)
    # The count of the first sample of buffers, and its bytes.
    absurd = profile.replace(b"\x12\x05\x01\x80\x80\x80\x02", b"\x12\x05\xff\xff\xff\x7f\x02")
    assert "more than 1,000,000 buffers" in refusal("summary", stdin=absurd)


def test_unknown_kinds_are_counted_and_carried():
    stream = STREAM + b"\x05\xc2\x3e\x02hi"
    assert codes(answer("summary", "--strict", stdin=stream)) == ["unknown_records"]
    assert memlog("convert", stdin=stream).stdout == stream


DAMAGE = {
    "cut stream": (STREAM[:-3], "truncated", r"byte 1216\d\d"),
    "cut text": (CLEAN[:-20], "truncated", "line 1649"),
    "cut gzip": (gzip.compress(CLEAN)[:9000], "truncated", "byte 9000"),
    "bad gzip sum": (gzip.compress(CLEAN)[:-8] + bytes(8), "unread_input", "gzip data is damaged"),
    "damaged line": (CLEAN.replace(b"allocation_id: 23 ", b"allocation_id: x "), "damaged_records", "2 .* line 31"),
    "damaged stream": (STREAM + b"\x03\xff\xff\xff" + STREAM, "unread_input", "byte 121660 .* 121,664 bytes"),
    "zeroed tail": (STREAM + bytes(4096), "unread_input", "4,096 bytes"),
    "huge record": (STREAM + b"\xff\xff\xff\xff\x0f" + STREAM, "unread_input", "over 64 MiB"),
    "negative size": (CLEAN + allocation("a", 9999, -4), "invalid_sizes", "line 1650"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_located_and_the_rest_is_analysed(kind):
    data, code, position = DAMAGE[kind]
    summary = answer("summary", stdin=data)
    assert codes(summary) == [code]
    assert re.search(position, summary["warnings"][0]["message"])
    assert summary["truncated"] == (code == "truncated")
    assert summary["leaked_bytes"] > 0
    assert "--strict" in refusal("summary", "--strict", stdin=data)


def limits():
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
    if not SANITIZED:  # ASan reserves terabytes of address space.
        resource.setrlimit(resource.RLIMIT_DATA, (160 << 20, 160 << 20))


def test_a_line_over_64_mib_is_skipped():
    head, tail = CLEAN.split(b"step 7\n")
    summary = answer("summary", stdin=head + b"x" * (65 << 20) + b"\n" + tail, preexec_fn=limits)
    assert codes(summary) == ["oversized_lines"]
    assert summary["allocators"] == answer("summary", stdin=CLEAN)["allocators"]


def test_a_small_file_that_unpacks_to_an_endless_line():
    bomb = zstd(b"x" * (64 << 20)) * 4000
    assert "no end" in refusal("summary", stdin=bomb, preexec_fn=limits, timeout=120)
    assert "unread_input" in codes(answer("summary", stdin=zstd(CLEAN) + bomb, preexec_fn=limits, timeout=120))


def test_damage_is_not_followed_by_reading_a_bomb_to_its_end():
    bomb = zstd(STREAM + b"\xff\xff\xff\xff\x0f") + zstd(b"x" * (64 << 20)) * 40_000
    assert codes(answer("summary", stdin=bomb, preexec_fn=limits, timeout=120)) == ["unread_input"]


def test_unusable_input_names_the_cause(tmp_path):
    assert "TF_CPP_MIN_LOG_LEVEL" in refusal("summary", stdin=b"Epoch 1/5\n")
    assert "it is empty" in refusal("summary") and "it is empty" in refusal("oom")
    assert "missing.pb: No such file" in refusal("summary", tmp_path / "missing.pb")
    assert "is a directory" in refusal("summary", tmp_path)
    assert "PNG" in refusal("summary", stdin=b"\x89PNG\r\n\x1a\n" + zlib.compress(CLEAN))
    assert "memlog oom" in refusal("leaks", log("tf219-oom-exhausted.dump"))


def test_bad_usage_names_the_next_step():
    assert "1..51" in refusal("leaks", "--step", 99, stdin=STREAM)
    assert "it has cpu" in refusal("steps", "--allocator", "GPU_0_bfc", stdin=STREAM)
    assert "Did you mean summary?" in refusal("sumary")
    assert "Did you mean --step?" in refusal("leaks", "--stpe", 4)
    assert "not a valid regular expression" in refusal("kernels", "--kernel", "(", stdin=STREAM)
    assert "bytes_at_peak" in refusal("kernels", "--sort", "colour", stdin=STREAM)


def test_a_terminal_gets_a_hint_in_place_of_a_wait():
    main, terminal = pty.openpty()
    done = subprocess.run([MEMLOG, "summary"], stdin=terminal, capture_output=True, timeout=60)
    assert done.returncode == 2 and b"no log given" in done.stderr


def test_failed_output_leaves_the_old_file_alone(tmp_path):
    target = tmp_path / "run.pb"
    target.write_bytes(b"good")
    message = refusal("convert", "-o", target, stdin=CLEAN,
                      preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)))
    assert "cannot write" in message
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("run.pb", b"good")]
    shell(f"memlog summary {log('tf114-graph-leak')} > /dev/full", tmp_path, status=2)


def test_the_input_is_never_written_to(tmp_path):
    (tmp_path / "run.pb").write_bytes(STREAM)
    assert "is the input" in refusal("convert", "run.pb", "-o", "./run.pb", cwd=tmp_path)


def test_a_closed_pipe_ends_quietly(tmp_path):
    script = f"memlog timeline {log('tf219-keras-clean')} --json 2>errors | head -n 1; cat errors"
    assert shell(script, tmp_path) == "{\n"


def test_names_stay_text_wherever_they_go(tmp_path):
    text = allocation(r"=1+1 <b>&|[x](http://y)\033[31m\377\"", 1, 100)
    assert answer("kernels", stdin=text)["kernels"][0]["kernel"] == '=1+1 <b>&|[x](http://y)\x1b[31m\ufffd"'
    outputs = {form: memlog("kernels", "--format", form, stdin=text).stdout.decode()
               for form in ("table", "csv", "markdown", "json")}
    assert not any("\x1b" in output for output in outputs.values())
    assert next(csv.DictReader(io.StringIO(outputs["csv"])))["kernel"].startswith("'=1+1")
    assert r"&lt;b&gt;&amp;\|\[x\](http\://y)" in outputs["markdown"]
    memlog("check", "--max-peak", 1, "--junit", tmp_path / "j.xml", stdin=text, status=1)
    assert "<b>&|" in ElementTree.parse(tmp_path / "j.xml").find(".//failure").text


def test_more_logs_than_a_process_can_have_open(tmp_path):
    for number in range(60):
        (tmp_path / f"{number}.log").write_bytes(allocation("dense", 7, 64))
    assert shell("ulimit -n 32; memlog summary *.log --json 2>/dev/null | jq '.files | length'", tmp_path) == "60\n"

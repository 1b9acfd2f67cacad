"""Small files that unpack to something vast. Each is refused by name, in little memory, or read in proportion."""

import os
import resource
import subprocess
import tempfile

import pytest
from program import ENVIRONMENT, MEMLOG, SANITIZED, allocation, answer, codes, log, memlog, refusal, text_of, zstd
from wire import field, framed, opening, varint

MIB = 1 << 20
EMPTY_DIMENSION = field(2, b"")


class Repeated:
    """Bytes that are never held whole. Their zstd frames can simply be joined."""

    def __init__(self, unit, mebibytes):
        self.piece, self.count = unit * (MIB // len(unit)), mebibytes

    def __len__(self):
        return len(self.piece) * self.count


def size_of(parts):
    return sum(map(len, parts))


def nested(numbers, *parts):
    """The parts inside fields with these numbers, outermost first."""
    for number in reversed(numbers):
        parts = (opening(number, size_of(parts)), *parts)
    return parts


def record(numbers, *parts):
    parts = nested(numbers, *parts)
    return (framed(field(7, field(1, 1))) * 3, varint(size_of(parts)), *parts)


def packed(parts):
    return b"".join(zstd(part.piece) * part.count if isinstance(part, Repeated) else zstd(part) for part in parts)


def profile(*events):
    names = field(4, field(1, 1) + field(2, field(2, "MemoryAllocation")))
    names += field(5, field(1, 1) + field(2, field(2, "shape")))
    return nested([1], field(2, "/host:CPU"), *nested([3], *events), names)


def notebook(*parts):
    return (b'{"cells": [{"outputs": [{"text": ', *parts)


def run(*arguments, stdin):
    """The exit status, standard error and peak memory. The limit on CPU time ends what would take hours."""
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as errors:
        source.write(stdin)
        source.seek(0)
        process = subprocess.Popen([MEMLOG, *map(str, arguments)], stdin=source, stdout=subprocess.DEVNULL,
                                   stderr=errors, env=ENVIRONMENT,
                                   preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (300, 300)))
        _, status, usage = os.wait4(process.pid, 0)
        errors.seek(0)
        return os.waitstatus_to_exitcode(status), errors.read().decode(), usage.ru_maxrss * 1024


TENSOR = b"__LOG_MEMORY__ MemoryLogTensorAllocation { step_id: 1 tensor { dtype: DT_FLOAT shape { "
PPROF = b"\n\x04\x08\x01\x10\x02\n\x04\x08\x03\x10\x04"
MEMORY_EVENT = field(4, field(1, 1) + field(4, b""))
PAST_A_LIMIT = {
    "dump": ((field(1, "GPU_0_bfc"), Repeated(field(3, b""), 60)), "a dump of more than 2,000,000 parts"),
    "dump just past the limit": ((field(1, "GPU_0_bfc"), Repeated(field(3, b""), 4)), "2,000,000 parts"),
    "many dumps": (record([44, 1], Repeated(field(3, b""), 2)) * 5, "over 200 MiB to hold"),
    "dump in a stream": (record([44, 1], Repeated(field(3, b""), 60)), "a record of more than 2,000,000 parts"),
    "stream of chunks": ((Repeated(framed(field(1, 4096) + field(2, 256) + field(8, 1)), 100),), "2,000,000 chunks"),
    "plan": (record([66], Repeated(field(4, b""), 60)), "a record of more than 2,000,000 parts"),
    "list of numbers": (record([69, 3], Repeated(b"\1", 60)), "2,000,000 parts"),
    "unknown fields": (record([58], Repeated(field(9, 1), 60)), "2,000,000 parts"),
    "record as text": ((b"__MEMLOG_RECORD__ xla_block { ", Repeated(b"value{}", 60), b"}\n"), "2,000,000 parts"),
    "record as JSON": ((b'{"xlaBlock": {"value": [', Repeated(b"{},", 60), b"{}]}}\n"), "2,000,000 parts"),
    "shape in a stream": (record([8, 3, 2], Repeated(EMPTY_DIMENSION, 60)), "a shape of more than 256 dimensions"),
    "shape as text": ((TENSOR, Repeated(b"dim { } ", 60), b"} } }\n"), "256 dimensions"),
    "shape in an error": (record([45, 2], EMPTY_DIMENSION * 257), "256 dimensions"),
    "shape in a profile": (profile(field(4, field(1, 1) + field(4, field(1, 1) + field(5, str([1] * 257))))),
                           "256 dimensions"),
    "allocators": ([b"".join(allocation("a", 1, 8, allocator=f"GPU_{n}_bfc") for n in range(4097))],
                   "more than 4,096 allocators"),
    "memory events": (profile(Repeated(MEMORY_EVENT, 300)), "3,000,000 memory events"),
    "events on the host": (profile(Repeated(field(4, field(4, b"x" * 200)), 1000)), "320 MiB of events"),
    "empty events": (profile(Repeated(field(4, b""), 2000)), "100,000,000 events"),
    "profile": (nested([1], field(2, "/host:CPU"), *nested([9], Repeated(b"x", 3000))), "more than 2.00 GiB"),
    "pprof": ((PPROF, Repeated(field(2, b""), 15)), "a profile of more than 2,000,000 parts"),
    "notebook's output": (notebook(b"[", Repeated(b'"' + b"x" * 250 + b'\\n",', 900)), "output of over 128 MiB"),
    "notebook's string": (notebook(b'"', Repeated(b'xx\\"', 900)), "a string of over 128 MiB"),
    "notebook's nesting": (notebook(Repeated(b"[", 900)), "more than 1,000 levels"),
}


@pytest.mark.skipif(SANITIZED, reason="the sanitizers take memory of their own, and minutes")
@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_input_past_a_limit_is_refused_in_little_memory(name):
    parts, limit = PAST_A_LIMIT[name]
    status, message, memory = run("summary", stdin=packed(parts))
    assert (status, limit in message) == (2, True), message
    assert memory < 500 * MIB


def test_the_largest_shape_is_read():
    text = TENSOR + b"dim { size: 1 } " * 256 + b"} allocation_description { requested_bytes: 4 allocation_id: 1 }}}"
    assert answer("peak", stdin=text)["peaks"][0]["buffers"][0]["shape"] == [1] * 256
    assert "256 dimensions" in refusal("peak", stdin=text.replace(b"shape { ", b"shape { dim { } "))


@pytest.mark.skipif(SANITIZED, reason="as above")
def test_what_is_not_about_memory_takes_none_in_a_profile():
    kernels = nested([1], field(2, "/device:GPU:0"), *nested([3], Repeated(field(4, field(4, b"x" * 200)), 1000)))
    whole = log("small.xplane.pb").read_bytes()
    status, _, memory = run("summary", stdin=packed((*kernels, whole)))
    assert status == 0 and memory < 500 * MIB
    assert answer("peak", stdin=packed((*kernels, whole))) == answer("peak", stdin=whole)


@pytest.mark.parametrize("line, warnings", [
    ((b"__MEMLOG_RECORD__ ", Repeated(b"fold { fact { ", 1)), ["damaged_records"]),
    ((b'{"log": ', Repeated(b"[", 60), b"}"), [])], ids=["record", "JSON"])
def test_a_line_that_is_nested_without_end_is_passed_over(line, warnings):
    text = packed((allocation("a", 1, 8), *line, b"\n" + allocation("a", 2, 8)))
    summary = answer("summary", stdin=text)
    assert summary["records"] == 2 and [code for code in codes(summary) if code != "no_steps"] == warnings
    assert SANITIZED or run("summary", stdin=text)[2] < 500 * MIB


@pytest.mark.parametrize("text", ["a." * 200_000 + "b = 1", "[" + "a." * 100_000 + "b]", "#" * MIB],
                         ids=["key", "table", "size"])
def test_a_config_file_that_is_none(tmp_path, text):
    (tmp_path / "rules.toml").write_text(text)
    assert "256 KiB or 5,000 dots" in refusal("check", "--config", tmp_path / "rules.toml", log("tf114-graph-leak"))


def test_the_deepest_config_key_is_merely_unknown(tmp_path):
    (tmp_path / "rules.toml").write_text("a." * 5000 + "b = 1")
    assert "unknown key" in refusal("check", "--config", tmp_path / "rules.toml", log("tf114-graph-leak"))


@pytest.mark.parametrize("rest, limit", [(Repeated(b"[", 15), "1,000,000 values"), (Repeated(b" ", 900), "over 16")])
def test_a_baseline_that_is_none(tmp_path, rest, limit):
    (tmp_path / "baseline").write_bytes(packed((b'{"memlog_baseline": 1, "allocators": ', rest)))
    status, message, memory = run("check", "--baseline", tmp_path / "baseline", "--max-increase", "5%", stdin=b"")
    assert status == 2 and limit in message and (SANITIZED or memory < 500 * MIB)


@pytest.mark.skipif(SANITIZED, reason="as above")
def test_a_chain_of_graphs_takes_memory_in_proportion():
    links = [framed(field(56, field(1, f"f{n}") + field(2, field(1, "call") + field(3, f"f{n - 1}"))))
             for n in range(100_000)]
    status, _, memory = run("summary", stdin=b"".join(links) + log("tf114-graph-leak.pb").read_bytes())
    assert status == 0 and memory < 200 * MIB


@pytest.mark.skipif(SANITIZED, reason="as above")
def test_the_plans_of_programs_that_never_run_do_not_pile_up():
    values = Repeated(field(4, field(6, 1) + field(8, 1)), 1)
    plans = [part for size in range(1, 31) for part in record([66], field(2, size * MIB), values)]
    status, _, memory = run("summary", stdin=packed(plans))
    assert status == 0 and memory < 500 * MIB


def test_a_job_that_prints_such_a_line_is_still_recorded(tmp_path):
    ordinary = text_of("tf219-function-clean")
    (tmp_path / "log").write_bytes(ordinary + TENSOR + b"dim { } " * 300 + b"} } }\n" + ordinary * 8)
    assert memlog("record", "--", "sh", "-c", "cat log >&2; echo done", cwd=tmp_path).stdout == b"done\n"
    assert "damaged_records" in codes(answer("summary", tmp_path / "run.pb"))

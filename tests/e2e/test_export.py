"""What export hands to other viewers."""

import collections
import gzip
import json

from program import allocation, answer, log, memlog, refusal

LEAK = log("tf219-function-leak")


def folded(*arguments, **options):
    lines = memlog("export", "--to", "folded", *arguments, **options).stdout.decode().splitlines()
    return {stack: int(size) for stack, size in (line.rsplit(" ", 1) for line in lines)}


def varints(data):
    """Yields each varint with the position after it."""
    value = shift = 0
    for position, byte in enumerate(data):
        value |= (byte & 127) << shift
        shift += 7
        if byte < 128:
            yield value, position + 1
            value = shift = 0


def fields(data):
    found = collections.defaultdict(list)
    while data:
        numbers = varints(data)
        (tag, _), (value, end) = next(numbers), next(numbers)
        size = value if tag & 7 == 2 else 0
        found[tag >> 3].append(data[end:end + size] if tag & 7 == 2 else value)
        data = data[end + size:]
    return found


def test_folded_totals():
    summary = answer("summary", LEAK)
    assert sum(folded(LEAK).values()) == summary["allocators"][0]["peak_bytes"]
    assert sum(folded(LEAK, "--metric", "allocated").values()) == summary["allocators"][0]["allocated_bytes"]
    assert folded(LEAK, "--metric", "leaked") == {"hidden;matmul": summary["leaked_bytes"]}
    assert sum(folded(LEAK, "--step", 7).values()) == answer("steps", LEAK)["steps"][6]["peak_bytes"]
    assert "unknown" in refusal("export", log("tf219-mixed-leak-blind"), "--to", "folded", "--metric", "leaked")


def test_folded_frames_are_safe_and_allocators_apart():
    text = allocation("a;b/step 42", 1, 8) + allocation("c", 1, 4, allocator="GPU_0_bfc")
    assert folded(stdin=text) == {"cpu;a_b;step_42": 8, "GPU_0_bfc;c": 4}


def test_pprof_has_the_same_stacks_leaf_first():
    profile = fields(gzip.decompress(memlog("export", LEAK, "--to", "pprof").stdout))
    strings = [text.decode() for text in profile[6]]
    functions = {f[1][0]: strings[f[2][0]] for f in map(fields, profile[5])}
    names = {place[1][0]: functions[fields(place[4][0])[1][0]] for place in map(fields, profile[4])}
    stacks = {";".join(reversed([names[number] for number, _ in varints(sample[1][0])])): sample[2][0]
              for sample in map(fields, profile[2])}
    assert strings[0] == "" and stacks == folded(LEAK)


def trace(*arguments):
    events = json.loads(memlog("export", "--to", "perfetto", *arguments).stdout)["traceEvents"]
    return {phase: [event for event in events if event["ph"] == phase] for phase in "CXbe"}


def test_perfetto_has_counters_steps_and_lifetimes():
    events = trace(LEAK)
    steps = answer("steps", LEAK)["steps"]
    assert [event["name"] for event in events["X"]] == [f"step {row['step']}" for row in steps]
    assert [max(c["args"]["bytes"] for c in events["C"] if step["ts"] <= c["ts"] < step["ts"] + step["dur"])
            for step in events["X"]] == [row["peak_bytes"] for row in steps]
    assert sorted((e["id"], e["name"]) for e in events["b"]) == sorted((e["id"], e["name"]) for e in events["e"])


def test_perfetto_filters():
    events = trace(log("tf114-graph-leak.pb"), "--step", 42, "--min-bytes", "128KiB")
    assert [event["name"] for event in events["X"] + events["b"]] == [
        "step 42", "gradients/hidden/MatMul_grad/MatMul_1"]

"""Streams that were not written by TensorFlow or by memlog."""

import subprocess

import pytest
from program import DATA, answer, codes, figures, growing, log, memlog, refusal, text_of


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(fields):
    def field(number, value):
        if isinstance(value, int):
            return varint(number << 3) + varint(value)
        return varint(number << 3 | 2) + varint(len(value)) + value

    return b"".join(field(number, value) for number, value in fields.items())


def stream(*messages):
    return b"".join(varint(len(body)) + body for body in map(message, messages))


def assert_keep_leaks(**source):
    summary, leaks = (answer(command, **source) for command in ("summary", "leaks"))
    assert (summary["step_count"], summary["allocators"][0]["peak_bytes"], codes(summary)) == (50, 54_096, [])
    assert [(site["kernel"], site["bytes"]) for site in growing(leaks)] == [("keep", 50_000)]


@pytest.mark.parametrize("name", ["no-allocator-names.pb", "tensors-freed-raw.pb", "stock-json.jsonl"])
def test_the_same_job_from_each_writer(name):
    data = (DATA / "made" / name).read_bytes()
    assert_keep_leaks(stdin=data)
    assert_keep_leaks(stdin=memlog("convert", stdin=data).stdout)


def tensor(step, kernel, number, size, allocator):
    return {1: step, 2: kernel, 3: message({1: 1, 4: message({1: size, **allocator, 4: number})})}


@pytest.mark.parametrize("allocator", [{}, {3: b"pool"}], ids=["no names", "names on allocations"])
@pytest.mark.parametrize("announce", [None, {}, {2: b"x->y"}], ids=["no steps", "numbers", "handles"])
def test_a_lone_number_that_names_a_live_id_is_a_free_unless_its_step_comes_next(announce, allocator):
    messages = []
    for step in range(1, 51):
        messages += [] if announce is None else [{1: step, **announce}]
        messages += [tensor(step, b"tmp", 2 * step - 1, 4096, allocator),
                     tensor(step, b"keep", 2 * step, 1000, allocator), {1: 2 * step - 1}]
    assert_keep_leaks(stdin=stream(*messages))


def test_announcing_a_step_does_not_free_the_weight_with_its_number():
    messages = [tensor(0, b"weight", number, 100, {}) for number in range(1, 11)]
    for step in range(1, 11):
        messages += [{1: step}, tensor(step, b"tmp", 10 + step, 8, {}), {1: 10 + step}]
    assert answer("leaks", stdin=stream(*messages))["candidate_bytes"] == 1000


def test_a_free_that_is_a_guess_is_warned_of():
    on_two = [tensor(1, b"a", 7, 100, {3: name}) for name in (b"cpu", b"gpu")] + [{1: 7}, {1: 7}]
    or_an_allocation = [tensor(1, b"a", number, 100, {}) for number in (7, 8)] + [{1: 1, 2: b"op", 3: 7}]
    for messages, kept in [(on_two, 0), (or_an_allocation, 100)]:
        leaks = answer("leaks", stdin=stream(*messages))
        assert (codes(leaks), leaks["candidate_bytes"]) == (["ambiguous_records"], kept)


def test_a_nameless_deferred_free_is_not_an_allocation_with_id_1():
    messages = []
    for step in range(1, 51):
        free = {1: step, 2: b"tmp", 3: 2 * step - 1}
        messages += [{1: step, 2: b"tmp", 3: 4096, 5: 2 * step - 1}, {1: step, 2: b"keep", 3: 1000, 5: 2 * step},
                     {**free, 5: 1}, free]
    assert_keep_leaks(stdin=stream(*messages))


@pytest.mark.parametrize("options", [(), ("--input-format", "bare")])
def test_a_stream_of_chunks_is_a_dump(options):
    path = DATA / "made/memchunk-stream.pb"
    failure, = answer("oom", path, *options)["failures"]
    assert (failure["in_use_bytes"], failure["holders"][0]["kernel"]) == (51_200, "keep")
    assert [chunk["in_use"] for chunk in answer("chunks", path, *options)["chunks"]] == [True] * 50


DESCRIPTION = {1: 1000, 2: 1024, 3: b"GPU_0_bfc", 4: 7}
NOT_READ = {
    "descriptions": (stream(DESCRIPTION, DESCRIPTION), "AllocationDescription"),
    "descriptions without allocated_bytes": (stream(*[{1: 1000, 3: b"cpu", 4: 7}] * 3), "AllocationDescription"),
    "one description": (message(DESCRIPTION), "AllocationDescription"),
    "a description as text": (b'requested_bytes: 1000\nallocator_name: "cpu"\n', "AllocationDescription"),
    "named text protos": (b"MemoryLogStep { step_id: 1 }\n", "text format, without the marker"),
    "a text proto": (b'step_id: 1\nkernel_name: "a"\ntensor {\n}\n', "text format, without the marker"),
    "envelopes as text": (b"raw_allocation {\n  step_id: 1\n}\n", "text format, without the marker"),
    "step stats": (b"step_stats {\n  dev_stats {\n", "RunMetadata"),
    "indented JSON": (b'{\n  "rawAllocation": {\n    "numBytes": "4"\n  }\n}\n', "jq -c"),
    "JSON without the envelope": (b'{"stepId": "1", "kernelName": "a"}\n', "not one memlog.Record on each line"),
}


@pytest.mark.parametrize("form", NOT_READ)
def test_what_is_not_read_is_named(form):
    data, words = NOT_READ[form]
    error = refusal("summary", stdin=data)
    assert words in error and "TF_CPP_VMODULE" not in error


@pytest.mark.parametrize("to", ["text", "jsonl"])
def test_a_paste_with_no_break_spaces(to):
    text = memlog("convert", log("tf219-function-leak"), "--to", to).stdout.replace(b'":', b'": ')
    assert figures(stdin=text.replace(b" ", "\u00a0".encode()))[1] == figures(stdin=text)[1]


def test_a_traced_paste_with_no_break_spaces():
    text = text_of("tf219-oom-fragmented") + text_of("tf219-xla-leak-traced")
    assert figures(stdin=text.replace(b" ", "\u00a0".encode())) == figures(stdin=text)


def test_a_long_zstd_window():
    text = text_of("tf219-function-leak")
    packed = subprocess.run(["zstd", "--long=30"], input=text, capture_output=True, check=True).stdout
    assert figures(stdin=packed) == figures(stdin=text)

"""Out-of-memory failures, from real dumps and from small ones in the older layouts."""

import re

import pytest
from program import answer, codes, log, memlog, refusal, text_of

FIGURES = ("verdict", "requested_bytes", "limit_bytes", "in_use_bytes", "largest_free_bytes")
FRAGMENTED = ("fragmented", 4 << 20, 32 << 20, 15_728_896, 2 << 20)
DUMP = b"".join(line for line in text_of("tf219-oom-fragmented").splitlines(True) if b"__LOG_MEMORY__" not in line)


def figures(*arguments, **options):
    return [tuple(failure[field] for field in FIGURES) for failure in answer("oom", *arguments, **options)["failures"]]


def dump(*messages):
    return "".join(m + "\n" if re.match(r"\w+: +\d", m) else f"I bfc_allocator.cc:1] {m}\n" for m in messages).encode()


def test_exhausted():
    assert figures(log("tf219-oom-exhausted")) == [("exhausted", 1 << 20, 32 << 20, 33_554_176, 256)]
    failure = answer("oom", log("tf219-oom-exhausted"))["failures"][0]
    assert (failure["kernel"], failure["shape"], failure["free_bytes"]) == ("activation", [512, 512], 256)
    assert [(h["kernel"], h["bytes"]) for h in failure["holders"]][0] == ("activation", 30 << 20)
    assert sum(holder["bytes"] for holder in failure["holders"]) == failure["in_use_bytes"]


def test_fragmented_names_what_was_in_the_way():
    assert figures(log("tf219-oom-fragmented")) == [FRAGMENTED]
    failure = answer("oom", log("tf219-oom-fragmented"))["failures"][0]
    assert failure["fragmentation"] == pytest.approx(1 - (2 << 20) / (31_457_280 - 15_728_896), abs=1e-6)
    assert [(b["kernel"], int(b["address"])) for b in failure["in_the_way"]] == [("activation", 0x7fd7a56f9040)]


def test_a_binary_dump_needs_the_request_and_limit():
    path = log("tf219-oom-fragmented.dump")
    assert answer("oom", path)["failures"][0]["missing"] == ["the size of the request", "the allocator's limit"]
    assert figures(path, "--request", "4MiB", "--limit", "32MiB") == [FRAGMENTED]
    verdicts = [figures(path, "--request", size, "--limit", "32MiB")[0][0] for size in ("33m", "18m", "1m")]
    assert verdicts == ["request_exceeds_limit", "exhausted", "unknown"]
    assert answer("oom", stdin=memlog("convert", path).stdout) == answer("oom", stdin=path.read_bytes())


@pytest.mark.parametrize("paste", [
    lambda line: b"> " + line,
    lambda line: b"    " + line.replace(b"\t", b"   "),
    lambda line: b"[1,3]<stderr>:" + line,
    lambda line: b" 40%|####  | 4/10\r" + line.replace(b"\n", b"\r\n"),
])
def test_pastes(paste):
    assert figures(stdin=b"".join(map(paste, DUMP.splitlines(True)))) == [FRAGMENTED]


def test_missing_parts_make_figures_null():
    for lost in (b"InUse at 7fd7a4af9040", b"Free  at 7fd7a57f9040"):
        result = answer("oom", stdin=b"".join(line for line in DUMP.splitlines(True) if lost not in line))
        assert (result["failures"][0]["largest_free_bytes"], result["failures"][0]["fragmentation"]) == (None, None)
        assert codes(result) == ["incomplete_dump"]
    # The error after the dump still tells the request.
    assert figures(stdin=DUMP[DUMP.index(b"Next region"):]) == [FRAGMENTED]
    assert figures(stdin=DUMP[DUMP.index(b"Traceback"):]) == [("unknown", 4 << 20, None, None, None)]


def test_the_interleaved_dumps_of_two_ranks():
    lines = DUMP.splitlines(True)
    assert figures(stdin=b"".join(b"0: " + line + b"1: " + line for line in lines)) == [FRAGMENTED] * 2


def test_two_gpus_that_print_their_headers_first():
    header = "Allocator (GPU_{0}_bfc) ran out of memory trying to allocate 1.0KiB (rounded to {1})requested by op a"
    text = dump(header.format(0, 1024), header.format(1, 8192), "BFCAllocator dump for GPU_0_bfc", "Limit: 2048",
                "InUse: 2048", "BFCAllocator dump for GPU_1_bfc", "Limit: 4096", "InUse: 0")
    assert figures(stdin=text) == [("exhausted", 1024, 2048, 2048, None),
                                   ("request_exceeds_limit", 8192, 4096, 0, None)]


def test_scraps_of_a_dump():
    error = "OOM when allocating tensor with shape[{}] and type float on /GPU:0 by allocator GPU_0_bfc"
    header = "Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.0KiB (rounded to 1024)."
    stats = ("Stats: ", "Limit: 2048", "InUse: 2048")
    assert figures(stdin=dump(*stats)) == [("unknown", None, 2048, 2048, None)]
    assert figures(stdin=dump(header, error.format(256), *stats)) == [("exhausted", 1024, 2048, 2048, None)]
    assert [row[1] for row in figures(stdin=dump(*map(error.format, (8, 8, 9))))] == [32, 36]


def test_failures_of_all_runs_are_listed():
    both = text_of("tf219-oom-exhausted") + text_of("tf219-oom-fragmented")
    failures = answer("oom", stdin=both)["failures"]
    assert [(f["run"], f["holders"][0]["bytes"]) for f in failures] == [(1, 30 << 20), (2, 13 << 20)]


def test_the_oldest_layout_has_its_header_last():
    text = dump("Chunk at 0x1000 of size 1024", "Chunk at 0x1800 of size 1024", "Free at 0x1400 of size 1024",
                "Free at 0x1c00 of size 1024", "Limit: 4096", "InUse: 2048", "*" * 100,
                "Ran out of memory trying to allocate 1.5KiB.  See logs for memory state.",
                "Resource exhausted: OOM when allocating tensor with shape[383]")
    assert figures(stdin=text * 2) == [("fragmented", 1532, 4096, 2048, 1024)] * 2


def test_bins_that_count_only_free_chunks_do_not_discredit_the_list():
    bins = [f"Bin ({256 << n}): \tTotal Chunks: {int(n == 2)}, Chunks in use: 0 0B allocated for chunks. "
            "0B client-requested for chunks. 0B in use in bin. 0B client-requested in use in bin." for n in range(21)]
    text = dump("Allocator (GPU_0_bfc) ran out of memory trying to allocate 8.0KiB.  Current allocation summary "
                "follows.", *bins, "Chunk at 0x1000 of size 512", "Free at 0x1200 of size 1024", "Limit: 1536",
                "InUse: 512")
    assert figures(stdin=text) == [("request_exceeds_limit", 8192, 1536, 512, 1024)]
    assert answer("oom", stdin=text)["failures"][0]["padding_bytes"] is None


def test_touching_regions_are_not_merged():
    text = dump("Allocator (gpu_host_bfc) ran out of memory trying to allocate 2.0KiB (rounded to 2048).",
                "Next region of size 2048", "InUse at 0000000000001000 next 1 of size 1024",
                "Free  at 0000000000001400 next 18446744073709551615 of size 1024", "Next region of size 1280",
                "Free  at 0000000000001800 next 3 of size 1024", "InUse at 0000000000001C00 next 4 of size 256",
                "Limit: 3328", "InUse: 1280")
    failure = answer("oom", stdin=text)["failures"][0]
    assert (failure["verdict"], failure["largest_free_bytes"]) == ("fragmented", 1024)
    assert [int(buffer["address"]) for buffer in failure["in_the_way"]] == [0x1000]
    assert b"pinned host memory" in memlog("oom", stdin=text).stdout


def test_the_newest_layout_has_rounded_stats():
    text = re.sub(rb"Total bytes in pool: .*", b"Total size in pool: 30.00MiB memory_limit_: 32.00MiB available size: "
                  b"2.00MiB curr_region_allocation_bytes_: 32.00MiB", DUMP)
    text = re.sub(rb"(Limit: +)33554432", rb"\g<1>32.00MiB", text).replace(b" 15728896", b" 15.00MiB")
    assert figures(stdin=text) == [FRAGMENTED]
    assert "rounded_sizes" in [warning["code"] for warning in answer("oom", stdin=text)["warnings"]]


def test_what_is_not_a_failure():
    short = "Allocator (bfc_cpu_allocator_for_gpu) ran out of memory trying to allocate 4.00MiB with freed_by_count=0."
    result = answer("oom", stdin=dump(short + " The caller indicates that this is not a failure, but so on.") * 3)
    assert (result["failures"], result["nonfatal_warnings"]) == ([], 3)
    assert figures(stdin=DUMP + dump(short)) == [FRAGMENTED]
    assert figures(log("tf219-function-leak")) == figures(stdin=b"Epoch 1\nLimit: 5\n") == []


def test_a_refusal_that_two_lines_tell_of_counts_once():
    pinned = dump("failed to alloc 4096 bytes on host: CUDA_ERROR_OUT_OF_MEMORY: out of memory",
                  "could not allocate pinned host memory of size: 4096")
    scratch = dump("Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.0KiB. The caller indicates that",
                   "Failed to allocate memory for convolution redzone checking; skipping this check.")
    assert [answer("oom", stdin=text * 2)["nonfatal_warnings"] for text in (pinned, scratch)] == [2, 2]


def test_summary_leads_with_the_failure():
    assert memlog("summary", log("tf219-oom-exhausted")).stdout.startswith(b"Out of memory")
    assert b"fragmented" in memlog("summary", stdin=DUMP).stdout
    assert answer("summary", stdin=DUMP)["leaked_bytes"] is None


def test_chunks_of_text_and_binary_agree():
    text, binary = (answer("chunks", log(name)) for name in ("tf219-oom-fragmented", "tf219-oom-fragmented.dump"))
    fields = ("address", "size", "in_use", "bin", "requested_size")
    assert [[c[f] for f in fields] for c in text["chunks"]] == [[c[f] for f in fields] for c in binary["chunks"]]
    assert text["bins"] == binary["bins"]
    free = answer("chunks", log("tf219-oom-fragmented.dump"), "--state", "free", "--sort", "size")["chunks"]
    assert (len(free), free[0]["size"], free[-1]["size"]) == (14, 2 << 20, 1_048_320)
    assert len(answer("chunks", log("tf219-oom-fragmented"), "--kernel", "activ")["chunks"]) == 13
    assert "holds no dump" in refusal("chunks", log("tf219-function-leak"))


def test_debug_builds_have_ops_ages_and_history():
    text = dump("InUse at 100 of size 256 by op new action_count 9 step 18446744073709551610 next 1",
                "InUse at 200 of size 512 by op old action_count 2 step 7 next 2 freed_at_count 4", "InUse: 768")
    chunks = answer("chunks", "--sort", "age", stdin=text)["chunks"]
    assert [(c["op_name"], c["age"], c["step_id"]) for c in chunks] == [("old", 7, "7"), ("new", 0, "-6")]
    assert [holder["kernel"] for holder in answer("oom", stdin=text)["failures"][0]["holders"]] == ["old", "new"]
    with_history = log("tf219-oom-exhausted.dump").read_bytes() + b"\x22\x04\x08\x05\x10\x40"
    assert memlog("chunks", "--history", "--format", "csv", stdin=with_history).stdout == b"action_count,size\n5,64\n"

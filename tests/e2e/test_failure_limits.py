"""A small file that says very much about failures is refused, and one just below a limit is read."""

import gzip

import pytest
from program import answer, refusal

HEADER = b"Allocator (GPU_0_bfc) ran out of memory trying to allocate 1.0KiB\n"
CHUNK = b"InUse at 100 of size 256\n"
LONG = b"a" * 2560


def packed(text):
    return gzip.compress(text, compresslevel=1)


@pytest.mark.parametrize("line, count, cause", [
    (CHUNK, 1_000_001, "over 1,000,000 rows"),
    (b"".join(b"[rank%d]: " % rank + CHUNK for rank in range(100)), 10_001, "over 1,000,000 rows"),
    (CHUNK + b"1 Chunks of size 256 totalling 256B\n", 200_000, "take over 200 MiB"),
    (HEADER, 10_001, "has 10,001 failures"),
    (b"Allocation of 1 exceeds 10% of system memory " + LONG + b"\n", 40_000, "over 400,000 errors and warnings"),
    (b"[Op:Mul] ", 600_000, "over 400,000 errors and warnings"),
], ids=["chunks", "chunks of many ranks", "dumps", "failures", "long warnings", "one line"])
def test_past_a_limit(line, count, cause):
    assert cause in refusal("oom", stdin=packed(line * count))


def test_a_dump_gives_its_rows_back():
    dump = HEADER + CHUNK * 600_000 + b"InUse: %d\n" % (256 * 600_000)
    failures = answer("oom", stdin=packed(dump * 2))["failures"]
    assert [failure["pool_bytes"] for failure in failures] == [256 * 600_000] * 2

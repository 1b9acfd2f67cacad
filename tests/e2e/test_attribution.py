"""A buffer has one kernel, layer, line and role, whichever command shows it."""

import collections
import functools

import pytest
from program import DATA, answer, memlog

RECORDINGS = ["agent/keras-fit.pb.zst", "fitting/dense-xla-32.pb.zst", "formats/stream-2.pb.zst"]
GROUPINGS = ["kernel", "scope", "dtype", "shape", "layer", "line", "role"]
SUMS = ["allocations", "allocated_bytes", "requested_bytes", "temporary_bytes", "inferred_bytes", "bytes_at_peak"]


def summed(rows, key, figure):
    sums = collections.Counter()
    for row in rows:
        sums[row[key]] += row[figure]
    return +sums


@functools.cache
def groups(path, by, *options):
    return answer("kernels", DATA / path, "--by", by, *options)["kernels"]


@pytest.mark.parametrize("options", [[], ["--step", "2"], ["--kernel", "Mul|Assign"]], ids=" ".join)
@pytest.mark.parametrize("path", RECORDINGS)
def test_all_groupings_add_up_to_the_same_totals(path, options):
    by_kernel, *others = (groups(path, by, *options) for by in GROUPINGS)
    for rows in others:
        for figure in SUMS:
            assert summed(rows, "allocator", figure) == summed(by_kernel, "allocator", figure), figure


@pytest.mark.parametrize("path", RECORDINGS)
def test_each_layer_line_and_role_has_the_same_bytes_everywhere(path):
    peak = answer("peak", DATA / path)["peaks"][0]
    own = ["--allocator", peak["allocator"]]
    kernels = groups(path, "kernel", *own)
    pieces = [piece for buffer in peak["buffers"] for piece in buffer["parts"] or [buffer]]
    # A part of XLA's block is listed without its padding, which is in no layer.
    layers = summed([piece for piece in pieces if piece["layer"]], "layer", "bytes")
    assert summed([row for row in kernels if row["layer"]], "layer", "bytes_at_peak") == layers
    for by, field in [("layer", "layer"), ("line", "source")]:
        for figure in SUMS:
            assert summed(groups(path, by, *own), field, figure) == summed(kernels, field, figure), (by, figure)
    assert summed(groups(path, "role", *own), "role", "bytes_at_peak") == summed(peak["roles"], "role", "bytes")

    folded = memlog("export", DATA / path, "--to", "folded", *own).stdout.decode()
    stacks = [line.rpartition(" ") for line in folded.splitlines()]
    for layer, size in layers.items():
        assert sum(int(weight) for frames, _, weight in stacks if frames.split(";")[1:2] == [layer]) == size


def test_a_layer_has_its_optimizer_slots_in_the_table_of_kernels():
    path = "fitting/dense-xla-32.pb.zst"
    buffers = answer("peak", DATA / path)["peaks"][0]["buffers"]
    slots = summed([buffer for buffer in buffers if buffer["role"] == "optimizer"], "layer", "bytes")
    assert slots["wide"] >= 2 * 128 * 2048 * 4
    assert summed(groups(path, "kernel"), "layer", "bytes_at_peak")["wide"] > slots["wide"]

"""Failures as people paste them: each form's answer, and the same answer however the text was handled."""

import json
import re
import textwrap

import pytest
from program import DATA, answer, log, memlog, record_script, refusal
from report_data import report

GIB = 1 << 30
TRAIN = "/srv/reef/train.py:88"

# The fields of each file's one failure.
FAILURES = {
    "exception-graph": dict(cause="unknown", requested_bytes=48 * 96 * 320 * 320 * 4, kernel="reef/up3/Conv2D",
                            source=TRAIN, framework="tensorflow"),
    "dst-tensor": dict(cause="unknown", requested_bytes=None, kernel="_EagerConst"),
    "failed-to-allocate-memory": dict(cause="unknown", requested_bytes=None, kernel="Mul"),
    "report-allocations": dict(cause="unknown", requested_bytes=2 * GIB, kernel="net/c4/Conv2D"),
    "raised-again": dict(cause="unknown", requested_bytes=2 * GIB, source="/srv/reef/model.py:19"),
    "small-weight": dict(cause="unknown", requested_bytes=3 * 3 * 16 * 48 * 4, source="/srv/reef/net.py:12"),
    "keras-xla": dict(cause="too_large", requested_bytes=19 * GIB, limit_bytes=13942 << 20, source=TRAIN,
                      program="multi_step_on_iterator"),
    "xla-peak-buffers": dict(cause="too_large", requested_bytes=12 * GIB, program_bytes=13 * GIB, framework="jax"),
    "xla-remat-and-bar": dict(cause="too_large", requested_bytes=37 * GIB, program_bytes=38 * GIB),
    "warning-under-error": dict(cause="too_large", program="jit_step", program_bytes=14 * GIB),
    "xla-bar-full": dict(cause="full", requested_bytes=384 << 20),
    "xla-human-size": dict(cause="unknown", requested_bytes=43 * GIB // 2, program="jit_step", source=TRAIN),
    "xla-with-allocator": dict(cause="unknown", requested_bytes=round(44.98 * GIB), allocator="GPU_0_bfc"),
    "xla-cpu": dict(cause="host_memory", requested_bytes=36 * 10 ** 12),
    "platform-allocator": dict(cause="unknown", requested_bytes=96 * GIB),
    "wrapped-warning": dict(cause="too_large", requested_bytes=2560 * GIB),
    "newest-dump": dict(cause="fragmentation", requested_bytes=300 << 20, kernel="jit_update",
                        largest_free_bytes=256 << 20),
    "tpu-compile": dict(cause="too_large", program_bytes=20 * GIB, limit_bytes=round(15.48 * GIB)),
    "tpu-vmem": dict(cause="too_large", allocator="vmem", limit_bytes=16 << 20),
    "tpu-runtime-exhausted": dict(cause="full", verdict="exhausted", requested_bytes=768 << 20),
    "tpu-runtime-fragmented": dict(cause="fragmentation", verdict="fragmented", largest_free_bytes=2 * GIB),
    "malloc-async-exhausted": dict(cause="full", verdict="exhausted", requested_bytes=2 * GIB, limit_bytes=7 * GIB,
                                   in_use_bytes=6509559928),
    "driver-fatal": dict(cause="device_taken", source=TRAIN),
    "slurm-oom-kill": dict(cause="host_memory", requested_bytes=None, limit_bytes=None),
    "kernel-oom-kill": dict(cause="host_memory", in_use_bytes=30 * GIB),
    "notebook-kernel-died": dict(cause="host_memory"),
    "numpy-memory-error": dict(cause="host_memory", requested_bytes=50000 * 224 * 224 * 3 * 4,
                               source="/srv/reef/data.py:27"),
    "unknown-words": dict(cause="unknown", requested_bytes=None),
    "unified-memory": dict(cause="host_memory", requested_bytes=25 * GIB),
    "cuda-graph": dict(cause="device_taken", source="/srv/tide/tune.py:74"),
    "pool-abort": dict(cause="device_taken", requested_bytes=None),
    "beyond-any-device": dict(cause="too_large", requested_bytes=312 * GIB),
    "donated-arguments": dict(cause="too_large", program_bytes=round(23.51 * GIB)),
    "one-prediction": dict(cause="unknown", requested_bytes=21139292160, framework="jax"),
    "warning-then-same-request": dict(cause="unknown", requested_bytes=7500 << 20, allocator="GPU_0_bfc"),
    "new-fraction-variable": dict(cause="unknown", requested_bytes=15 * GIB // 4),
    "cpu-compiler": dict(cause="host_memory", source="/srv/tide/search.py:38"),
    "oldest-dump": dict(cause="fragmentation", requested_bytes=512 << 20, in_use_bytes=3 * GIB,
                        shape=[128, 128, 128, 64]),
}
HEALTHY = ["disk-full", "healthy-talk", "driver-backoff", "refusals-of-several-sizes", "checkpoint-write",
           "old-convolution-search"]
ALL = [*FAILURES, *HEALTHY, "malloc-async-two-gpus", "later-driver-failures"]
# Where in the paste a thing stood.
OF_THE_PASTE = {"line", "process", "quote", "evidence", "message"}


def text(name):
    return (DATA / "failures" / f"{name}.txt").read_text()


def failures(paste):
    return answer("oom", stdin=paste.encode())["failures"]


def findings(paste):
    result = answer("oom", stdin=paste.encode())
    kept = [{key: value for key, value in failure.items() if key not in OF_THE_PASTE} for failure in result["failures"]]
    return kept, result["nonfatal"]


def advice(name):
    return " ".join(failures(text(name))[0]["advice"])


def each_line(change):
    return lambda paste: "".join(change(line) + "\n" for line in paste.splitlines())


def numbered(layout):
    return lambda paste: "".join(layout.format(n, line) + "\n" for n, line in enumerate(paste.splitlines(), 98))


def as_notebook(paste):
    output = {"output_type": "stream", "name": "stderr", "text": paste.splitlines(True)}
    return json.dumps({"cells": [{"cell_type": "code", "source": [text("xla-cpu")], "outputs": [output]}]}, indent=1)


HANDLINGS = {
    "quoted": each_line(lambda line: "> " + line),
    "commented": each_line(lambda line: "# " + line),
    "bold": each_line(lambda line: f"**{line}**" if "rror" in line else line),
    "fenced": lambda paste: f"It dies here:\n\n```\n{paste}```\n",
    "unindented": each_line(str.strip),
    "spaced out": each_line(lambda line: line + "\n"),
    "no-break spaces": lambda paste: paste.replace(" ", "\u00a0"),
    "windows": lambda paste: paste.replace("\n", "\r\n"),
    "coloured": each_line(lambda line: f"\x1b[31m{line}\x1b[0m"),
    "rank": each_line(lambda line: "[rank3]: " + line),
    "logger": each_line(lambda line: "2025-06-03 10:15:08,001 - launcher - ERROR - " + line.strip()),
    "engine": each_line(lambda line: "(EngineCore pid=291) ERROR 06-03 10:15:08 [core.py:718] " + line),
    "container": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "cat -n": numbered("{:6}\t{}"),
    "grep -n": numbered("{}:{}"),
    "editor": numbered("{} | {}"),
    "notebook": as_notebook,
}


@pytest.mark.parametrize("name", FAILURES)
def test_each_form(name):
    [failure] = failures(text(name))
    assert {field: failure[field] for field in FAILURES[name]} == FAILURES[name]
    assert 1 <= len(failure["advice"]) <= 3


@pytest.mark.parametrize("name", HEALTHY)
def test_what_is_no_failure(name):
    assert failures(text(name)) == []


@pytest.mark.parametrize("handling", HANDLINGS)
def test_a_paste_gives_the_same_answer(handling):
    assert [name for name in ALL if findings(HANDLINGS[handling](text(name))) != findings(text(name))] == []


@pytest.mark.parametrize("name", [
    "exception-graph", "dst-tensor", "xla-human-size", "xla-with-allocator", "xla-cpu", "xla-remat-and-bar",
    "tpu-runtime-exhausted", "tpu-runtime-fragmented", "tpu-vmem", "numpy-memory-error", "platform-allocator",
    "slurm-oom-kill", "driver-backoff", "cuda-graph", "cpu-compiler", "one-prediction", "old-convolution-search"])
def test_a_message_may_be_wrapped_at_any_width(name):
    def figures(paste):
        return [(f["cause"], f["requested_bytes"], f["program_bytes"]) for f in failures(paste)]

    for width in range(40, 130, 9):
        wrap = each_line(lambda line: textwrap.fill(line, width, break_long_words=False, break_on_hyphens=False))
        assert figures(wrap(text(name))) == figures(text(name)), width


@pytest.mark.parametrize("stream", ["delimited", "text", "jsonl"])
def test_they_survive_convert(stream):
    for name in set(ALL) - {"disk-full", "healthy-talk", "checkpoint-write"}:
        paste = text(name).encode()
        converted = memlog("convert", "--to", stream, stdin=paste).stdout
        assert answer("oom", stdin=converted) == answer("oom", stdin=paste), name


@pytest.mark.parametrize("name", ["exception-graph", "xla-peak-buffers", "tpu-compile", "malloc-async-exhausted",
                                  "driver-fatal", "numpy-memory-error", "slurm-oom-kill", "unknown-words"])
def test_record_keeps_them(name, tmp_path):
    memlog("record", "-o", tmp_path / "run.pb", "--", "sh", "-c", 'cat "$0" >&2; exit 1',
           DATA / "failures" / f"{name}.txt", status=1)
    [failure] = answer("oom", tmp_path / "run.pb")["failures"]
    assert {field: failure[field] for field in FAILURES[name]} == FAILURES[name]


def test_summary_and_report_lead_with_the_cause():
    for name in FAILURES:
        paste = text(name).encode()
        cause = memlog("oom", stdin=paste, env={"COLUMNS": "500"}).stdout.splitlines()[0].decode()
        assert memlog("summary", stdin=paste, env={"COLUMNS": "500"}).stdout.decode().startswith(cause), name
        assert cause in report(stdin=paste)["findings"][0]["text"], name


def test_listed_buffers_are_the_holders():
    def holders(name, *fields):
        return [tuple(holder[field] for field in fields) for holder in failures(text(name))[0]["holders"]]

    assert holders("xla-peak-buffers", "bytes", "dtype", "shape", "source")[:2] == [
        (8 * GIB, "float32", [32, 8192, 8192], "/srv/reef/attn.py:41"),
        (4 * GIB, "bfloat16", [32, 8192, 8192], "/srv/reef/attn.py:44")]
    assert holders("tpu-compile", "padding_bytes", "source")[0] == (15 * GIB, "/srv/reef/grid.py:73")
    assert holders("report-allocations", "kernel", "bytes", "buffers")[0] == ("net/c2/Conv2D", 5 * GIB // 2, 2)


def test_a_listed_size_is_made_exact_from_its_shape():
    paste = text("xla-peak-buffers").replace("8.00GiB", "7.63GiB").replace("f32[32,8192,8192]", "f32[32,8000,8000]")
    assert failures(paste)[0]["holders"][0]["bytes"] == 32 * 8000 * 8000 * 4


def test_the_rows_of_several_gpus_go_by_thread():
    assert [(f["allocator"], f["limit_bytes"], [(c["chunk_bytes"], c["chunks"]) for c in f["size_classes"]])
            for f in failures(text("malloc-async-two-gpus"))] == [("gpu_async_0", None, [(2 * GIB, 11)]),
                                                                  ("gpu_async_1", None, [(GIB // 2, 45)])]


def test_the_drivers_refusals_are_counted_and_explained():
    result = answer("oom", stdin=text("driver-backoff").encode())
    assert (result["nonfatal_warnings"], result["nonfatal"][0]["kind"]) == (5, "driver_refused")
    assert b"No allocation failed" not in memlog("oom", stdin=text("driver-backoff").encode()).stdout
    assert failures(text("driver-backoff") + text("exception-graph"))[0]["cause"] == "device_taken"


def test_a_bare_kill_counts_only_at_the_end_and_needs_a_sign_to_be_the_hosts():
    warning = "W cpu_allocator_impl.cc:83] Allocation of 6442450944 exceeds 10% of free system memory.\n"
    assert [f["cause"] for f in failures("Epoch 1/2\nKilled\n")] == ["unknown"]
    assert [f["cause"] for f in failures(warning + "Killed\nuser@reef:~$ \n")] == ["host_memory"]
    assert failures(warning) == failures(warning + "Killed\nEpoch 2/2\n") == []


def test_unknown_words_are_quoted():
    assert failures(text("unknown-words"))[0]["quote"] == text("unknown-words").splitlines()[1]


def test_advice_fits_the_framework():
    for name in FAILURES:
        [failure] = failures(text(name))
        said = " ".join(failure["advice"])
        if failure["framework"] == "jax":
            assert not re.search(r"TF_(?!CPP)|tf\.|keras|memlog record", said), name
        if failure["framework"] == "tensorflow":
            assert not re.search(r"XLA_|jax|JAX", said), name
    assert "JAX hides the allocator's dump unless TF_CPP_MIN_LOG_LEVEL=0" in advice("xla-human-size")
    assert "hides" not in advice("newest-dump")


def test_advice_fits_the_input():
    assert "A smaller batch_size does not help" in advice("dst-tensor")
    assert "--mem" in advice("slurm-oom-kill") and "--mem" not in advice("kernel-oom-kill")
    assert "Make that layer smaller" not in advice("small-weight")
    assert "MEM_FRACTION" not in advice("xla-remat-and-bar"), "a third more would not be enough"
    for name in ("tpu-compile", "tpu-runtime-exhausted", "slurm-oom-kill", "numpy-memory-error", "exception-graph"):
        shown = memlog("oom", stdin=text(name).encode())
        assert not re.search(rb"dump|chunks", shown.stdout + shown.stderr), name


def test_advice_fits_the_tensor():
    def first_advice(shape, op):
        paste = f"OOM when allocating tensor with shape[{shape}] and type float\n  [[{{{{node {op}}}}}]]\n"
        return failures(paste)[0]["advice"][0]

    assert first_advice("8,64,2048,2048", "unet/conv2d/Conv2D").startswith("Lower the batch size")
    assert first_advice("1,64,2048,2048", "unet/conv2d/Conv2D").startswith("The batch size is already 1.")
    assert "optimizer that keeps less" in first_advice("90000,4096", "adam/Square")


def test_a_larger_share_is_not_advised_where_the_driver_has_refused():
    refusal = "failed to allocate 8.00GiB (8589934592 bytes) from device: CUDA_ERROR_OUT_OF_MEMORY: out of memory\n"
    error = "jaxlib.xla_extension.XlaRuntimeError: Out of memory while trying to allocate 1048576 bytes.\n"
    assert "MEM_FRACTION" in " ".join(failures(error)[0]["advice"])
    assert "MEM_FRACTION" not in " ".join(failures(refusal + error)[0]["advice"])


def test_a_jobs_own_words_do_not_overrule_a_budget():
    records = memlog("convert", "--to", "text", log("tf219-function-clean")).stdout
    with_words = records + text("unknown-words").encode()
    assert answer("oom", stdin=with_words)["failures"]
    memlog("check", "--max-peak", "1GiB", stdin=with_words, status=0)
    memlog("check", "--max-peak", "1GiB", stdin=records + text("driver-fatal").encode(), status=2)


def test_a_real_notebook_is_read_by_its_outputs():
    [failure] = answer("oom", DATA / "failures/notebook-crash.ipynb")["failures"]
    assert (failure["cause"], failure["shape"], failure["source"]) == ("host_memory", [400000, 400000, 64], "In[2]:2")
    assert "holds no memory records" in refusal("summary", DATA / "failures/record-in-source-cell.ipynb")


def test_a_cut_notebook_says_so():
    whole = (DATA / "failures/notebook-crash.ipynb").read_bytes()
    result = answer("oom", stdin=whole[:whole.index(b'"language_info"')])
    assert (len(result["failures"]), [warning["code"] for warning in result["warnings"]]) == (1, ["truncated"])


@pytest.mark.parametrize("name, what", [("buffer-assignment.txt", "XLA"), ("memory-usage-report.txt", "XLA"),
                                        ("runmetadata.pbtxt", "RunMetadata")])
def test_files_that_are_not_logs_are_named(name, what):
    assert what in refusal("oom", DATA / "failures" / name)


def test_a_recorded_job_that_died_of_a_leak():
    failure = answer("oom", DATA / "recorded/oom-by-leak.pb.zst")["failures"][0]
    assert (failure["cause"], failure["verdict"], failure["step"]) == ("leak", "fragmented", 26)
    # It keeps the gradients, 1.52 MiB, in each of 25 steps.
    assert failure["leaked_bytes"] == pytest.approx(25 * 1.52 * 2 ** 20, rel=0.01)
    assert "pad" not in " ".join(failure["advice"])


def test_a_recorded_job_whose_first_batch_does_not_fit():
    failure = answer("oom", DATA / "recorded/oom-first-batch.pb.zst")["failures"][0]
    assert (failure["cause"], failure["step"], failure["leaked_bytes"]) == ("too_large", 1, None)
    assert failure["evidence"][0].startswith("In use then: 66% activations")


def test_what_was_freed_before_the_failure_has_not_leaked():
    failure = answer("oom", log("tf219-oom-fragmented"))["failures"][0]
    assert (failure["cause"], failure["leaked_bytes"]) == ("fragmentation", 12 << 20)


KILLED_JOB = """
    import os, signal, time
    import tensorflow as tf
    kept = []
    for step in range(12):
        kept.append(bytearray(b"x") * {growth})
        tf.op("MatMul", 4096)
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGKILL)
"""


@pytest.mark.parametrize("growth, causes", [(32 << 20, ["host_memory"]), (0, [])])
def test_a_recorded_job_that_is_killed(growth, causes, tmp_path):
    record_script(tmp_path, KILLED_JOB.format(growth=growth), status=137)
    assert [failure["cause"] for failure in answer("oom", tmp_path / "run.pb")["failures"]] == causes
    assert b"No allocation failed" not in memlog("oom", tmp_path / "run.pb").stdout

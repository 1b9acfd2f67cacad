"""Each warning, raised by an input that deserves it, with its severity and what it says was seen."""

import re

import pytest
from program import DATA, MARKER, ROOT, allocation, answer, free, log, text_of

STREAM = log("tf114-graph-leak.pb").read_bytes()
ONE = allocation("a", 1, 4)


def counted(first, last):
    return b"".join(allocation("a", number, 4) for number in range(first, last + 1))


def marked(*numbers):
    return b"".join(b"step %d\n" % number + allocation("a", number, 4) for number in numbers)


def made(name):
    return (DATA / "made" / name).read_bytes()


def case(severity, seen, stdin, *command):
    return severity, seen, stdin, command or ("summary",)


CASES = {
    "multiple_processes": case("untrusted", "the records come from 2 processes, whose lines begin with 0:, 1:",
                               b"0: " + ONE + b"1: " + allocation("a", 2, 4)),
    "multiple_runs": case("untrusted", "the log holds 2 runs, one after another", made("leak.log") * 2),
    "low_coverage": case("untrusted", "most allocations on cpu are not in the log: at least 980, against 40 that are",
                         counted(1, 20) + counted(1001, 1020)),
    "unsized_growth": case("untrusted", "buffers of unknown size pile up on CPU_bfc: 48 steps each "
                           "drew some that were freed only at exit", text_of("tf219-mixed-leak-blind")),
    "truncated": case("incomplete", "the log is cut off inside the record on line 2", ONE + ONE[:60]),
    "unread_input": case("incomplete", "the record at byte 121660 is damaged, and 4 bytes went unread",
                         STREAM + b"\x03\xff\xff\xff"),
    "damaged_records": case("incomplete", "1 damaged record skipped, at line 2", ONE + ONE.replace(b": 1 ", b": x ")),
    "oversized_lines": case("incomplete", "1 line over 64 MiB skipped, at line 2", ONE + b"x" * (65 << 20) + b"\n"),
    "invalid_sizes": case("incomplete", "1 record skipped for a negative or absurd size, at line 2; 1 record skipped "
                          "because the sizes overflow", ONE + allocation("a", 2, -4) + allocation("a", 3, 1 << 60)),
    "unknown_records": case("caution", "1 record of an unknown kind skipped", STREAM + b"\x05\xc2\x3e\x02hi"),
    "ambiguous_records": case("caution", "1 bare record taken for a step, but maybe a free, at byte 116878",
                              log("tf114-graph-leak.bare.pb").read_bytes() + b"\x08\x08\x34\x12\x04mine"),
    "no_allocation_ids": case("caution", "most of what cpu allocates has no id", ONE + allocation("b", 0, 400)),
    "unmatched_step_marker": case("caution", "this log has no lines for --step-marker to match", STREAM,
                                  "summary", *MARKER),
    "buffered_step_markers": case("caution", "4 step markers arrived in bunches, with no records between them",
                                  ONE + b"step 1\nstep 2\nstep 3\nstep 4\n", "summary", *MARKER),
    "skipped_step_markers": case("caution", "the step numbers jump ahead in 1 place", marked(1, 2, 3, 5, 6),
                                 "summary", *MARKER),
    "job_failed": case("caution", "the job ran out of memory; `memlog oom` says why", text_of("tf219-oom-exhausted"),
                       "check", "--max-peak", "1g", "--allow-truncated"),
    "agent_failed": case("caution", "the agent's hooks for ops failed, and turned themselves off (KeyError: 1)",
                         ONE + b'__MEMLOG_RECORD__ hook_failure { hook: "ops" error: "KeyError: 1" }\n'),
    "snapshot": case("caution", "the profile shows the arrays of one moment", (DATA / "jax/before.prof").read_bytes()),
    "live_arrays_only": case("caution", "the agent could not follow JAX's calls, and has only looked at its live "
                             "arrays", (DATA / "jax/other-version.pb.zst").read_bytes()),
    "computed_peak": case("note", "sizes and peaks are computed from JAX's arrays and programs",
                          (DATA / "jax/cache.pb.zst").read_bytes()),
    "folded": case("note", "the recording is folded: there are only totals for 2,034 of its 2,040 steps, in runs of up "
                   "to 2 (every event is kept for 1..3, 2038..2040)", (DATA / "formats/stream-4.pb.zst").read_bytes()),
    "cached_program": case("note", "XLA's block has no parts for `train_step`, which came from JAX's persistent cache",
                           (DATA / "jax/from-cache.pb.zst").read_bytes()),
    "opaque_block": case("caution", "the runs do not show the inside of XLA's block", b"", "forecast",
                         *(DATA / f"fitting/dense-xla-{batch}-no-dump.pb.zst" for batch in (8, 32)),
                         "--batch-sizes", "8,32", "--batch", 256),
    "no_steps": case("caution", "the log shows no steps", allocation("a", 1, 4, step=-6)),
    "partial_steps": case("caution", "most of the run's work is outside the 1 step found",
                          allocation("helper", 1, 4, step=-99) + b"".join(
                              b"bfc_allocator.cc:1] AllocateRaw gpu  512 0x%x000\n" % page for page in range(1, 40))),
    "inferred_growth": case("caution", "results of xla_run pile up with no free in the log", made("inferred-pile.log")),
    "other_malloc": case("caution", "the job has another malloc than the C library's",
                         (DATA / "ram/tcmalloc.pb.zst").read_bytes()),
    "untraced_xla": case("caution", "the job uses XLA", text_of("tf219-nested-xla-clean")),
    "incomplete_dump": case("caution", "the log lists no chunks for failure 1", made("oom-pinned-host.log"), "oom"),
    "rounded_sizes": case("note", "rounded sizes in failure 1 (request, limit, bytes in use)",
                          made("oom-too-large.log"), "oom"),
    "estimated_sizes": case("note", "1 estimated size on gpu", b"bfc_allocator.cc:1] AllocateRaw gpu  512 0x1000\n"),
    "unmatched_frees": case("note", "2 unmatched frees", ONE + free(7) + free(8)),
    "records_without_id": case("note", "1 record without an id", allocation("a", 1, 400) + allocation("b", 0, 4)),
    "id_gaps": case("note", "3 unlogged allocations", counted(1, 20) + counted(24, 30)),
    "id_collisions": case("note", "1 id collision", ONE + ONE),
}


@pytest.mark.parametrize("code", CASES)
def test_it_is_raised(code):
    severity, seen, stdin, command = CASES[code]
    raised = [warning for warning in answer(*command, stdin=stdin)["warnings"] if warning["code"] == code]
    assert [warning["severity"] for warning in raised] == [severity]
    assert re.fullmatch(re.escape(seen) + r"\. [A-Z].*\.", raised[0]["message"])


def test_a_sound_log_raises_none():
    assert answer("summary", stdin=made("leak.log"))["warnings"] == []


def test_every_code_has_a_case_and_a_row_in_the_manual():
    registered = re.findall(r'return \{"(\w+)"', (ROOT / "lib/answer/warning_words.cpp").read_text())
    assert sorted(set(registered)) == sorted(CASES)
    assert [code for code in CASES if f"`{code}`" not in (ROOT / "docs/figures.md").read_text()] == []

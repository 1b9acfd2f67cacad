"""The tables in docs/formats.md list every JSON field with its type, and no other.

A heading with a table of fields describes one kind of object. "It has the fields of" adds those of the objects that
the sentence links to. A field whose meaning begins with "Only" may be absent.
"""

import json
import re
import subprocess
from dataclasses import dataclass

import pytest
from markdown_links import anchor_of
from program import COMMANDS, DATA, ENVIRONMENT, MARKER, MEMLOG, ROOT, answer, memlog

PLAIN_TYPES = {
    "null": lambda value: value is None,
    "boolean": lambda value: type(value) is bool,
    "integer": lambda value: type(value) is int,
    "number": lambda value: type(value) in (int, float),
    "string": lambda value: type(value) is str,
    "id": lambda value: type(value) is str and re.fullmatch(r"-?\d+", value),
    "list of integers": lambda value: type(value) is list and all(type(item) is int for item in value),
    "list of strings": lambda value: type(value) is list and all(type(item) is str for item in value),
    "map of integers": lambda value: type(value) is dict and all(type(item) is int for item in value.values()),
}

LOGS = ["manual/leaking.pb.zst", "agent/keras-fit.pb.zst", "agent/numpy-copies.pb.zst", "agent/retracing.pb.zst",
        "agent/large-model.pb.zst", "agent/out-of-memory.pb.zst", "agent/two-workers.pb.zst",
        "fitting/dense-leak.pb.zst", "gpu/leak.log.gz", "patterns/cleared-each-epoch.log.gz",
        "patterns/released-before-evaluation.log.gz", "patterns/numbered-scopes.log.gz", "tf114-graph-leak.pb",
        "tf219-eager-leak-blind.log.gz", "tf219-oom-fragmented.log.gz", "small.xplane.pb", "made/no-ids.log",
        "made/inferred-pile.log", "phases/caches.pb.zst", "phases/validation.pb.zst", "jax/after.prof",
        "jax/jitted.pb.zst", "jax/static.pb.zst", "formats/stream-4.pb.zst",
        *(f"ram/{name}.pb.zst" for name in ("generator", "load", "seeded", "gaps", "native", "tcmalloc"))]
DUMPS = ["tf219-oom-fragmented.log.gz", "made/with-history.dump", "made/memchunk-stream.pb", "made/oom-debug-build.log",
         "made/oom-cannot-grow.log", "made/oom-errors-only.log", "agent/out-of-memory.pb.zst"]
PASTES = [f"failures/{name}.txt" for name in (
    "checkpoint-write", "unified-memory",
    "driver-backoff", "dst-tensor", "exception-graph", "keras-xla", "malloc-async-exhausted", "numpy-memory-error",
    "report-allocations", "slurm-oom-kill", "tpu-compile", "unknown-words", "xla-peak-buffers", "xla-remat-and-bar")]
BATCHES = ["fitting/dense-xla-8.pb.zst", "fitting/dense-xla-32.pb.zst"]
RULES = ["--max-peak", "1m", "--no-leaks", "--max-leak-per-step", "1k", "--max-rss", "1g", "--max-rss-growth", "1m",
         "--ignore", "Fill", "--baseline", "formats/baseline-1.json", "--max-increase", "5%"]

# The arguments of each run of a command. Standard input has a dump whose lines begin with a rank.
RUNS = {
    "summary": [[log] for log in LOGS + DUMPS] + [LOGS[:3]],
    "watch": [[log, "--idle", "0"] for log in LOGS + DUMPS] + [["gpu/leak.log.gz", "--idle", "0", *MARKER]],
    "leaks": [[log, *option] for log in LOGS for option in ([], ["--buffers"])],
    "peak": [[log] for log in LOGS],
    "steps": [[log, *option] for log in LOGS for option in ([], ["--calls"])],
    "kernels": [[log] for log in LOGS] + [[BATCHES[0], "--by", group]
                                          for group in ("scope", "dtype", "shape", "layer", "line", "role")],
    "timeline": [[log, "--top", "500"] for log in LOGS],
    "forecast": [[log, "--limit", "1g"] for log in LOGS] + [[*BATCHES, "--limit", "1g"], [*BATCHES, "--batch", "64"]]
    + [["phases/validation-8.pb.zst", "phases/validation.pb.zst", "--batch", "64"]],
    "oom": [[log] for log in [*DUMPS, *PASTES, "ram/killed.pb.zst", "-"]],
    "chunks": [[log] for log in DUMPS],
    "check": [[log, *RULES] for log in LOGS],
    "diff": [[BATCHES[0], log] for log in LOGS] + [[LOGS[0], "--step", "2", "--against", "9"]],
}
RANKED_DUMP = re.sub(rb"(?m)^", b"[1,0]<stderr>:", (DATA / "failures/newest-dump.txt").read_bytes())


@dataclass(frozen=True)
class Field:
    section: str
    name: str
    types: tuple
    optional: bool


def read_objects(page):
    """The fields of each kind of object, by the anchor of its heading."""
    own, included = {}, {}
    for heading, text in re.findall(r"^#+ (.*?)\n(.*?)(?=^#|\Z)", page, re.MULTILINE | re.DOTALL):
        if "| field | type | meaning |" not in text:
            continue
        section = anchor_of(heading)
        rows = re.findall(r"^\| `(\w+)` \| (.+?) \| (.+) \|$", text, re.MULTILINE)
        own[section] = {name: Field(section, name, tuple(re.split(", | or ", types)), meaning.startswith("Only "))
                        for name, types, meaning in rows}
        sentence = re.search(r"It has the fields of (.*?)and these", text, re.DOTALL)
        included[section] = re.findall(r"\(#([\w-]+)\)", sentence[1]) if sentence else []

    def all_fields(section):
        fields = dict(own[section])
        for other in included[section]:
            fields.update(all_fields(other))
        return fields

    return {section: all_fields(section) for section in own}


OBJECTS = read_objects((ROOT / "docs/formats.md").read_text())


def has_type(value, written):
    if written.startswith("`"):
        return value == json.loads(written.strip("`"))
    if written.startswith("list of ["):
        return type(value) is list and all(type(item) is dict for item in value)
    if written.startswith("["):
        return type(value) is dict
    return PLAIN_TYPES[written](value)


def fields_shown(value, section):
    """Holds an object to its table. Returns the fields whose type it shows: null and [] show none."""
    fields = OBJECTS[section]
    unlisted = sorted(value.keys() - fields.keys())
    assert not unlisted, f"#{section} does not list {unlisted}"
    absent = [name for name, field in fields.items() if name not in value and not field.optional]
    assert not absent, f"#{section} lists {absent}, which the output lacks"
    shown = set()
    for name, member in value.items():
        field = fields[name]
        matching = [written for written in field.types if has_type(member, written)]
        assert matching, f"#{field.section} gives `{name}` as {field.types}, but it is {member!r}"
        if member not in (None, []):
            shown.add(field)
        if link := re.search(r"\(#([\w-]+)\)", matching[0]):
            for item in member if type(member) is list else [member]:
                shown |= fields_shown(item, link[1])
    return shown


def output_of(command, arguments):
    """`check` answers whatever its exit status is."""
    done = subprocess.run([MEMLOG, command, *arguments, "--json"], input=RANKED_DUMP, cwd=DATA, env=ENVIRONMENT,
                          capture_output=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_every_command_with_json_is_tried():
    assert sorted(RUNS) == sorted(command for command in COMMANDS if b"  --json " in memlog(command, "--help").stdout)


def test_the_output_has_the_fields_on_the_page_and_no_others(tmp_path):
    memlog("check", DATA / "manual/fixed.pb.zst", "--save-baseline", tmp_path / "baseline.json")
    shown = fields_shown(json.loads((tmp_path / "baseline.json").read_text()), "baselines")
    for command, runs in RUNS.items():
        for arguments in runs:
            shown |= fields_shown(output_of(command, arguments), command)
    listed = {field for fields in OBJECTS.values() for field in fields.values()}
    assert sorted((field.section, field.name) for field in listed - shown) == []


@pytest.mark.parametrize("change, complaint", [
    (lambda leaks: leaks["candidates"][0].update(colour="red"), "does not list"),
    (lambda leaks: leaks["candidates"][0].pop("source"), "the output lacks"),
    (lambda leaks: leaks["host"].update(verdict="fine"), "but it is 'fine'"),
    (lambda leaks: leaks.update(candidate_bytes=None), "but it is None"),
    (lambda leaks: leaks.update(leaked_bytes=True), "but it is True"),
])
def test_a_difference_from_the_page_is_found(change, complaint):
    leaks = answer("leaks", DATA / "manual/leaking.pb.zst")
    change(leaks)
    with pytest.raises(AssertionError, match=complaint):
        fields_shown(leaks, "leaks")

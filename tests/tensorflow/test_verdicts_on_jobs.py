"""Records realistic jobs, healthy and with a planted leak, and scores the verdicts."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from program import answer, codes, growing, memlog
from real_tensorflow import IS_OLD, PYTHON

SCRIPT = Path(__file__).with_name("realistic_jobs.py")
JOBS = ["batch-norm", "embeddings", "rnn", "mixed-precision", "validation", "autotune", "two-replicas",
        "threaded-server"]
LENGTHS = [12, 20, 36, 60, 100]


def record(folder, job, steps, *leak, options=()):
    path = folder / f"{job}-{steps}{''.join(leak)}.pb.zst"
    memlog("record", "-o", path, *options, "--", PYTHON, SCRIPT, job, steps, *leak)
    return path


def test_healthy_jobs_are_not_accused(tmp_path):
    runs = [(job, steps) for job in JOBS for steps in LENGTHS]
    with ThreadPoolExecutor(2) as pool:
        summaries = list(pool.map(lambda run: answer("summary", record(tmp_path, *run)), runs))
    accused = [run for run, summary in zip(runs, summaries) if summary["leaked_bytes"]]
    undecided = [run for run, summary in zip(runs, summaries) if summary["leaked_bytes"] is None]
    print(f"\n{len(runs)} healthy recordings: {len(accused)} accused, {len(undecided)} undecided")
    assert [summary["step_count"] for summary in summaries] == [steps for _, steps in runs]
    assert accused == []
    on_host = {(job, summary["host"]["verdict"]) for (job, _), summary in zip(runs, summaries)}
    # The server's RSS does climb: oneDNN caches a kernel for each size of request.
    assert on_host - {("threaded-server", "undecided")} == {(job, "stable") for job in JOBS}
    assert len(undecided) <= len(runs) // 10, undecided


@pytest.mark.parametrize("job", JOBS)
def test_a_planted_leak_is_named_first_and_alone(tmp_path, job):
    leaks = answer("leaks", record(tmp_path, job, 36, "leak"))
    assert growing(leaks) == leaks["candidates"][:1]
    assert "planted" in (leaks["candidates"][0]["kernel"], leaks["candidates"][0]["later_name"])
    assert leaks["candidates"][0]["held_by"] == "KEPT"


@pytest.mark.parametrize("job, code", [
    ("own-loop", "no_steps"), ("own-loop-then-predict", "partial_steps"),
    pytest.param("xla-loop", "no_steps", marks=pytest.mark.xfail(IS_OLD, reason="the healthy run is accused too"))])
def test_without_the_agent_a_loop_that_leaves_no_steps_is_judged_all_the_same(tmp_path, job, code):
    leaks = answer("leaks", record(tmp_path, job, 30, "leak", options=["--no-agent"]))
    assert [site["kernel"] for site in growing(leaks)] == ["(unnamed 62.5 KiB)"]
    assert codes(leaks) == [code]
    assert growing(answer("leaks", record(tmp_path, job, 30, options=["--no-agent"]))) == []

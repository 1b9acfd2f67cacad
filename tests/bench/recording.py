"""Measures what recording costs a job: recording.py MEMLOG PYTHON, where PYTHON has TensorFlow.

A recording is compared with TensorFlow's logging itself, sent to /dev/null. A machine's speed varies by more than the
difference from one run to the next. So copies of the job take turns of a few steps, and each turn is compared with its
neighbour.
"""

import os
import pty
import statistics
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Dict, List, NamedTuple

TURNS = 30
STEPS_IN_A_TURN = 4  # As in the job.
SCRIPT = Path(__file__).with_name("convnet.py")
JOBS = {"16 filters": ["16"], "2 filters": ["2"], "16 filters, eager": ["16", "eager"]}
LOGGING = ["env", "TF_CPP_VMODULE=log_memory=2,bfc_allocator=3", "TF_CPP_MIN_LOG_LEVEL=0", "TF_CPP_LOG_THREAD_ID=1"]


class Command(NamedTuple):
    words: List[str]
    stderr: int = subprocess.DEVNULL


def unwatched(screen: int, stream: int) -> int:
    """Returns the stream, and throws away what comes out at its other end."""
    def discard() -> None:
        while os.read(screen, 4096):
            pass

    threading.Thread(target=discard, daemon=True).start()
    return stream


def start(command: Command) -> "subprocess.Popen[bytes]":
    # Each copy has the allocator that `record` chooses, so that only the logging differs.
    return subprocess.Popen(command.words, env={**os.environ, "TF_CPU_ALLOCATOR_USE_BFC": "true"}, bufsize=0,
                            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=command.stderr)


def await_turn(job: "subprocess.Popen[bytes]") -> float:
    assert job.stdout is not None
    line = job.stdout.readline()
    if not line:
        sys.exit(f"the job ended early. Run it alone to see why: {job.args!r}")
    return float(line)


def take_turn(job: "subprocess.Popen[bytes]") -> float:
    assert job.stdin is not None
    job.stdin.write(b"\n")
    return await_turn(job)


def milliseconds_by_turn(commands: Dict[str, Command]) -> Dict[str, List[float]]:
    with ExitStack() as stack:
        jobs = {name: stack.enter_context(start(command)) for name, command in commands.items()}
        for job in jobs.values():
            await_turn(job)  # The first has the set-up.
        turns = [{name: take_turn(job) for name, job in jobs.items()} for _ in range(TURNS)]
    return {name: [turn[name] for turn in turns] for name in commands}


def extra_cost(ours: List[float], least: List[float]) -> str:
    return f"{statistics.median(more / less for more, less in zip(ours, least)) - 1:.0%}"


def main() -> None:
    memlog, python = sys.argv[1:]
    terminal, pipe = unwatched(*pty.openpty()), unwatched(*os.pipe())
    print("| job | no logging, ms | to /dev/null, ms | into a pipe | on a terminal | `--no-records` | `--no-agent` |")
    print("|---|---:|---:|---:|---:|---:|---:|")
    for name, arguments in JOBS.items():
        job = [python, str(SCRIPT), str((1 + TURNS) * STEPS_IN_A_TURN), *arguments]
        with tempfile.TemporaryDirectory() as folder:
            times = milliseconds_by_turn({
                "plain": Command(job),
                "whole": Command([memlog, "record", "-o", f"{folder}/1.pb", "--", *job], pipe),
                "least": Command([*LOGGING, *job]),
                "no agent": Command([memlog, "record", "-o", f"{folder}/2.pb", "--no-agent", "--", *job]),
                "terminal": Command([memlog, "record", "-o", f"{folder}/3.pb", "--", *job], terminal),
                "no records": Command([memlog, "record", "-o", f"{folder}/4.pb", "--no-records", "--", *job])})
        cells = [f"{statistics.median(times[kind]):.0f}" for kind in ("plain", "least")]
        cells += [extra_cost(times[kind], times["least"]) for kind in ("whole", "terminal", "no records", "no agent")]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

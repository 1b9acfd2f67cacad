"""Measures memlog beside ripgrep and libprotobuf, in one run: bench.py BUILD_DIRECTORY.

Needs 3 GB of disk in the build directory. Each time is the best of several runs, taken in turn, so that a busy
moment on the machine hits all commands alike.
"""

import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Dict, List, NamedTuple

ROUNDS = 7
SOURCE = Path(__file__).resolve().parents[2] / "testdata/tf219-keras-clean.log.gz"
STRESS = {"leak": 100_000, "buffers": 1_000_000, "step-ids": 1_000_000, "kernels": 100_000}
STRESSED_COMMANDS = ["summary", "steps --json", "kernels --json", "leaks --json", "peak --json", "check --no-leaks",
                     "timeline --format csv", "report", "export --to pprof", "diff --step 2 --against 9"]


class Cost(NamedTuple):
    seconds: float
    mebibytes: float


def run(command: str) -> None:
    subprocess.run(["bash", "-e", "-o", "pipefail", "-c", command], check=True)


def measure(command: str, feed: str = "") -> Cost:
    """The wall time and peak resident memory of `command`, which may read a pipe from `feed`."""
    start = time.perf_counter()
    done = subprocess.run(["bash", "-c", f"{feed and feed + ' |'} /usr/bin/time -o usage -f %M {command}"],
                          stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    seconds = time.perf_counter() - start
    if done.returncode > 1:
        sys.exit(f"{command} failed: {done.stderr}")
    return Cost(seconds, int(Path("usage").read_text().split()[-1]) / 1024)


def generator(megabytes: int) -> str:
    return f"memlog-bench-helper repeat {megabytes} {shlex.quote(str(SOURCE))}"


def speed() -> None:
    run(f"{generator(1000)} > big.log; memlog convert big.log -o big.pb; gzip -1k big.log; zstd -qk big.log; sync")
    commands = {"rg -c on the text": "rg -c __LOG_MEMORY__ big.log",
                "libprotobuf, parsing only": "memlog-bench-helper parse big.pb",
                "summary, text": "memlog summary big.log",
                "summary, record stream": "memlog summary big.pb",
                "summary, zstd text": "memlog summary big.log.zst",
                "summary, gzip text": "memlog summary big.log.gz"}
    best: Dict[str, Cost] = {}
    for _ in range(ROUNDS):
        for name, command in commands.items():
            cost = measure(command)
            best[name] = min(best.get(name, cost), cost)
    baseline = best["rg -c on the text"].seconds
    print("\n| 1 GB of text | seconds | times rg | MiB |\n|---|---:|---:|---:|")
    for name, cost in best.items():
        print(f"| {name} | {cost.seconds:.2f} | {cost.seconds / baseline:.1f} | {cost.mebibytes:.0f} |")
    run("rm big.*")


def memory() -> None:
    print("\n| summary, piped from the generator | seconds | MiB |\n|---|---:|---:|")
    for gigabytes in (1, 10):
        cost = measure("memlog summary", generator(gigabytes * 1000))
        print(f"| {gigabytes} GB | {cost.seconds:.1f} | {cost.mebibytes:.0f} |")


def stress(shape: str, count: int, commands: List[str]) -> Dict[str, Cost]:
    run(f"memlog-bench-helper stress {shape} {count} | memlog convert -o stress.pb")
    return {command: measure(f"memlog {command} stress.pb") for command in commands}


def scaling() -> None:
    """Tenfold input should take about ten times as long. A quadratic command would take a hundred."""
    print("\n| shape | count | summary | at ten times the count | steepest command, from a tenth to the count |")
    print("|---|---:|---:|---:|---|")
    for shape, count in STRESS.items():
        tenth, whole = (stress(shape, size, STRESSED_COMMANDS) for size in (count // 10, count))
        growth = {command: whole[command].seconds / tenth[command].seconds for command in STRESSED_COMMANDS}
        steepest = max(growth, key=growth.__getitem__)
        costs = (whole["summary"], stress(shape, count * 10, ["summary"])["summary"])
        summaries = " | ".join(f"{cost.seconds:.1f} s, {cost.mebibytes:,.0f} MiB" for cost in costs)
        print(f"| {shape} | {count:,} | {summaries} | {steepest.split()[0]}, {growth[steepest]:.0f} times |",
              flush=True)


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    os.environ["PATH"] = f"{build}:{os.environ['PATH']}"
    with tempfile.TemporaryDirectory(dir=build) as directory:
        os.chdir(directory)
        speed()
        memory()
        scaling()


if __name__ == "__main__":
    main()

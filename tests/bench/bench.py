"""Measures memlog beside ripgrep and libprotobuf, in one run: bench.py BUILD_DIRECTORY.

Needs 4 GB of disk in the build directory. Each time is the median of several runs, taken in turn, so that a busy
moment on the machine hits all commands alike.
"""

import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Dict, List, NamedTuple

ROUNDS = 11
TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
RECORDED = TESTDATA / "bench/convnet.log.zst"  # With the trace and the agent's lines, as `record` gets them.
EAGER = TESTDATA / "bench/convnet-eager.pb.zst"
UNTRACED = TESTDATA / "tf219-keras-clean.log.gz"
STRESS = {"leak": 100_000, "buffers": 1_000_000, "traced-buffers": 1_000_000, "step-ids": 1_000_000,
          "kernels": 100_000}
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


def generator(megabytes: int, source: Path = RECORDED) -> str:
    return f"memlog-bench-helper repeat {megabytes} {shlex.quote(str(source))}"


def median_costs(commands: Dict[str, str]) -> Dict[str, Cost]:
    rounds = [{name: measure(command) for name, command in commands.items()} for _ in range(ROUNDS)]
    return {name: Cost(statistics.median(costs[name].seconds for costs in rounds),
                       statistics.median(costs[name].mebibytes for costs in rounds)) for name in commands}


def read_back_from_disk() -> None:
    """ripgrep maps its file, and takes up to twice as long if the page cache has that in small pieces. Which of writing
    and reading leaves larger ones depends on the kernel, and on its free memory."""
    for path in Path().glob("big.*"):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while file.read(4096):
                pass


def beside_ripgrep(title: str, text: str, commands: Dict[str, str]) -> None:
    ripgrep = f"rg -c __LOG_MEMORY__ {text}"
    commands = {ripgrep: ripgrep, **commands}
    run("sync")
    fresh = median_costs(commands)
    read_back_from_disk()
    later = median_costs(commands)
    print(f"\n| {title} | seconds | times rg | read back: seconds | times rg | MiB |\n|---|---:|---:|---:|---:|---:|")
    for name in commands:
        times = (f"{costs[name].seconds:.3f} | {costs[name].seconds / costs[ripgrep].seconds:.1f}"
                 for costs in (fresh, later))
        print(f"| {name} | {' | '.join(times)} | {fresh[name].mebibytes:.0f} |", flush=True)


def speed() -> None:
    # A stream's overview is passed over if its format is named.
    streams = {"summary, record stream": "memlog summary big.pb",
               "summary, every record of it": "memlog summary --input-format delimited big.pb"}
    run(f"{generator(1000)} > big.log; memlog convert big.log -o big.pb; gzip -1k big.log; zstd -qk big.log")
    run("memlog summary big.pb | sed -n 1p; du -m big.log big.pb")
    beside_ripgrep("`fit`, with the trace and the agent", "big.log",
                   {"summary, text": "memlog summary big.log", **streams,
                    "summary, zstd text": "memlog summary big.log.zst",
                    "summary, gzip text": "memlog summary big.log.gz",
                    "libprotobuf, parsing only": "memlog-bench-helper parse big.pb"})
    run(f"rm big.*; memlog convert {shlex.quote(str(EAGER))} --to text -o eager.txt")
    run(f"{generator(1000, Path('eager.txt'))} | memlog convert -o big.pb; memlog convert big.pb --to text -o big.txt")
    run("memlog summary big.pb | sed -n 1p; du -m big.txt big.pb")
    beside_ripgrep("the same in eager mode", "big.txt", {"summary, text": "memlog summary big.txt", **streams})
    run(f"rm big.*; {generator(1000, UNTRACED)} > big.log")
    beside_ripgrep("a Keras job without the trace", "big.log", {"summary, text": "memlog summary big.log"})
    run("rm big.*")


def memory() -> None:
    print("\n| summary, piped from the generator | MiB |\n|---|---:|")
    for gigabytes in (1, 10):
        print(f"| {gigabytes} GB | {measure('memlog summary', generator(gigabytes * 1000)).mebibytes:.0f} |")


def stress(shape: str, count: int, commands: List[str]) -> Dict[str, Cost]:
    run(f"memlog-bench-helper stress {shape} {count} | memlog convert | cat > stress.pb")  # Without an overview.
    return {command: measure(f"memlog {command} stress.pb") for command in commands}


def scaling() -> None:
    """Tenfold input should take about ten times as long. A quadratic command would take a hundred."""
    print("\n| shape | count | summary, seconds | bytes for each | steepest command, from a tenth to the count |")
    print("|---|---:|---:|---:|---|")
    for shape, count in STRESS.items():
        tenth, whole = (stress(shape, size, STRESSED_COMMANDS) for size in (count // 10, count))
        growth = {command: whole[command].seconds / tenth[command].seconds for command in STRESSED_COMMANDS}
        steepest = max(growth, key=growth.__getitem__)
        seconds = median_costs({"summary": "memlog summary stress.pb"})["summary"].seconds
        twice = stress(shape, 2 * count, ["summary"])["summary"]
        bytes_for_each = (twice.mebibytes - whole["summary"].mebibytes) * 2**20 / count
        print(f"| {shape} | {count:,} | {seconds:.1f} | {bytes_for_each:,.0f} | {steepest.split()[0]}, "
              f"{growth[steepest]:.0f} times |", flush=True)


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

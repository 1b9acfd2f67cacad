"""Runs clang-tidy on every C++ file, a folder at a time: tidy.py BUILD_DIRECTORY [TARGET...].

File by file, nearly all its time goes into the same library headers. It cannot simply be given the build's unity
files, since the analyzer and several checks pass over what a file only includes. So each folder's sources are pasted
into one file, and the places in the findings are translated back.
"""

import bisect
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import List, NamedTuple

ROOT = Path(__file__).resolve().parents[2]
# Any #undef makes readability-duplicate-include start afresh, as a new file would.
BETWEEN_FILES = "#undef MEMLOG_NEXT_FILE\n"


class Unit(NamedTuple):
    """What the build compiles in one go."""

    name: str
    sources: List[Path]
    flags: List[str]


def units_in(build: Path) -> List[Unit]:
    units = []
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        # GCC's precompiled header is of no use to clang.
        words = shlex.split(re.sub(r"-include \S*cmake_pch.hxx", "", entry["command"]))
        sources = [file]
        if file.parent.name == "Unity":
            sources = [Path(path) for path in re.findall(r'#include "(.*)"', file.read_text())]
        sources = [source.resolve() for source in sources if source.suffix == ".cpp"]
        if sources:
            output = words.index("-o")
            target = re.sub(r".*CMakeFiles/(.*?)\.dir/.*", r"\1", words[output + 1])
            units.append(Unit(f"{target}.{file.stem}", sources, words[1:output]))
    return units


def tidy(unit: Unit, directory: Path) -> bool:
    """Prints the findings, and returns whether it passed."""
    pasted = directory / f"{unit.name}.cpp"
    text = ""
    lines_before = []
    for source in unit.sources:
        lines_before.append(text.count("\n"))
        text += source.read_text() + BETWEEN_FILES
    pasted.write_text(text)

    def original_place(match: "re.Match[str]") -> str:
        line = int(match[1])
        index = bisect.bisect_left(lines_before, line) - 1
        return f"{unit.sources[index]}:{line - lines_before[index]}"

    # A test's paths are all run, under the sanitizers, and the analyzer would spend minutes inside gtest's macros.
    checks = ["--checks=-clang-analyzer-*"] if unit.name.startswith("memlog-tests.") else []
    # The flags are GCC's, and clang does not know them all.
    done = subprocess.run(["clang-tidy", "--quiet", f"--config-file={ROOT / '.clang-tidy'}", *checks, str(pasted), "--",
                           *unit.flags, "-Wno-unknown-warning-option", "-Wno-unused-command-line-argument"],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    findings = re.sub(r"(?m)^\d+ warnings? generated\.\n", "", done.stdout)
    print(re.sub(re.escape(str(pasted)) + r":(\d+)", original_place, findings), end="", flush=True)
    return done.returncode == 0


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    units = units_in(build)
    built = {source for unit in units for source in unit.sources}
    for folder in ("cli", "lib", "tests"):
        for source in set((ROOT / folder).rglob("*.cpp")) - built:
            sys.exit(f"{source} is in no target, so it cannot be checked. Add it to a CMakeLists.txt.")
    if targets := sys.argv[2:]:
        units = [unit for unit in units if unit.name.split(".")[0] in targets]
        if not units:
            sys.exit(f"There is no target {targets[0]}. lib/CMakeLists.txt lists them, such as memlog_oom.")
    # Largest first, so that no processor is left alone with a long one at the end.
    units.sort(key=lambda unit: sum(source.stat().st_size for source in unit.sources), reverse=True)
    directory = build / "lint"
    directory.mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda unit: tidy(unit, directory), units))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()

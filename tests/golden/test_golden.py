"""What memlog prints, whole, for every command and format.

A *.golden file is a list of cases. `./dev goldens` runs them and writes down what they print now:

    === What the case shows
    $ a line for bash, in a scratch directory that has testdata/'s files and proto/
    its standard output
    --- stderr
    its standard error, if it has any
    --- exit status, if that is not 0
"""

import difflib
import os
import re
import subprocess
from pathlib import Path

import pytest
from program import COMMANDS, DATA, ENVIRONMENT, ROOT, memlog

GOLDENS = sorted(Path(__file__).parent.glob("*.golden"))


def cases_in(golden):
    return re.findall(r"^=== (.*)\n\$ (.*)$", golden.read_text(), re.MULTILINE)


def transcript(title, line, directory):
    directory.mkdir()
    for path in [*DATA.iterdir(), ROOT / "proto"]:
        (directory / path.name).symlink_to(path)
    done = subprocess.run(["bash", "-o", "pipefail", "-c", line], cwd=directory, stdin=subprocess.DEVNULL,
                          capture_output=True, env={**ENVIRONMENT, "COLUMNS": "100", "LC_ALL": "C"})
    text = f"=== {title}\n$ {line}\n{done.stdout.decode()}"
    if done.stderr:
        text += f"--- stderr\n{done.stderr.decode()}"
    if done.returncode != 0:
        text += f"--- exit {done.returncode}\n"
    return text


@pytest.mark.parametrize("golden", GOLDENS, ids=lambda path: path.stem)
def test_the_output_is_as_written_down(golden, tmp_path):
    fresh = "\n".join(transcript(title, line, tmp_path / str(number))
                      for number, (title, line) in enumerate(cases_in(golden)))
    if os.environ.get("MEMLOG_UPDATE_GOLDENS"):
        golden.write_text(fresh)
    changes = list(difflib.unified_diff(golden.read_text().splitlines(), fresh.splitlines(), golden.name, "now",
                                        lineterm=""))
    assert not changes, "If this is meant, run ./dev goldens.\n" + "\n".join(changes)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_a_case_for_each_format(command):
    lines = [line for _, line in cases_in(Path(__file__).parent / f"{command}.golden") if f"memlog {command} " in line]
    assert lines
    help_text = " ".join(memlog(command, "--help").stdout.decode().split())
    for option, choices in re.findall(r"(--format|--to) FORMAT [A-Z][^-]*: ((?:\w+, )+\w+)", help_text):
        assert [choice for choice in choices.split(", ") if f"{option} {choice}" not in " ".join(lines)] == []

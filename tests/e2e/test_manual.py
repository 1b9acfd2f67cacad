"""The man pages, completions, README and manual say what the program does."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from markdown_links import anchor_of
from program import BUILD, COMMANDS, DATA, MEMLOG, ROOT, STAND_IN, allocation, memlog, options_of, shell

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BASH, ZSH = ROOT / "cli/completions/memlog.bash", ROOT / "cli/completions/_memlog"


def anchors_in(page):
    return [anchor_of(heading) for heading in re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)]


def test_the_help_lists_the_commands():
    assert len(COMMANDS) == len(list((ROOT / "cli/commands").glob("*.cpp")))
    assert re.fullmatch(rb"memlog \d+\.\d+\.\d+\n", memlog("--version").stdout)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_is_in_the_man_page(command):
    page = (ROOT / f"man/memlog-{command}.1").read_text().replace("\\-", "-")
    assert f"memlog\\-{command}(1)" in (ROOT / "man/memlog.1").read_text()
    for option in options_of(command):
        assert re.search(rf"^\\fB(-\w, )?{option}[ \\]", page, re.MULTILINE), option


def test_generated_files_are_current_and_well_formed(tmp_path):
    subprocess.run([BUILD / "memlog-manual", tmp_path, tmp_path], check=True)
    kept = {path.name: path.read_text() for path in [*(ROOT / "man").iterdir(), BASH, ZSH]}
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == kept, "run ./dev docs"
    assert shell(f"zsh -n {ZSH}; for page in man/*; do groff -man -ww -z $page; done 2>&1", ROOT) == ""


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()], ids=lambda p: p.name)
def test_examples_show_what_the_program_prints(page):
    """`./dev goldens` rewrites them."""
    def run_again(block):
        return f"```console\n$ {block[1]}\n" + shell(f"export COLUMNS=100; {block[1]}", DATA) + "```"

    fresh = re.sub(r"```console\n\$ (.*?)\n.*?```", run_again, page.read_text(), flags=re.DOTALL)
    if os.environ.get("MEMLOG_UPDATE_GOLDENS"):
        page.write_text(fresh)
    assert page.read_text() == fresh


def test_the_commands_of_the_ci_page(tmp_path):
    text = (ROOT / "docs/ci.md").read_text()
    (tmp_path / "python").symlink_to(sys.executable)
    (tmp_path / "train.py").write_text("import tensorflow as tf\nwhile True: tf.op()")
    for name in ("main.pb", "worker-0.pb", "worker-1.pb"):
        memlog("record", "-o", name, "--stop-after", 50, "--", "./python", "train.py", cwd=tmp_path, env=STAND_IN)
    (tmp_path / "memlog.toml").write_text(re.search(r"```toml\n(.*?)```", text, re.DOTALL)[1])
    scripts = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
    variables = f"GITHUB_STEP_SUMMARY=summary.md PATH=$PWD:$PATH PYTHONPATH={STAND_IN['PYTHONPATH']}"
    shell(f"export {variables}\n" + "".join(scripts), tmp_path)
    assert len(scripts) >= 4
    assert "| passed |" in (tmp_path / "summary.md").read_text()


def test_the_manual_names_only_real_options():
    known = {option for command in COMMANDS for option in options_of(command)} | {"--version"}
    for page in PAGES:
        text = re.sub(r".*\b(cmake|apt|git|protoc|tar|nbconvert) .*", "", page.read_text())
        used = re.findall(r"(?<![\w-])--[a-z][\w-]+", text)
        assert {option for option in used if not option.startswith("--xla_")} <= known, page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors_in(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_installing(tmp_path):
    subprocess.run([shutil.which("cmake"), "--install", BUILD, "--prefix", tmp_path], check=True, capture_output=True)
    for path in ("bin/memlog", "share/man/man1/memlog-check.1", "share/memlog/proto/memlog.proto",
                 "share/bash-completion/completions/memlog", "share/zsh/site-functions/_memlog"):
        assert (tmp_path / path).is_file()
    assert [path for path in tmp_path.rglob("*") if path.suffix in (".h", ".a")] == []
    # One record, without its one-byte length, as any protobuf library would read it.
    record = subprocess.run([MEMLOG, "convert"], input=allocation("dense", 7, 64), capture_output=True).stdout[1:]
    protoc = ["protoc", "--experimental_allow_proto3_optional", "--decode=memlog.Record", "memlog.proto"]
    decoded = subprocess.run(protoc, input=record, capture_output=True, cwd=tmp_path / "share/memlog/proto",
                             check=True).stdout
    assert b'kernel_name: "dense"' in decoded

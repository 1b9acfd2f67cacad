"""The tarball and the .deb, as far as they can be tried without root."""

import re
import shutil
import subprocess
import tarfile

import pytest
from program import BUILD, COMMANDS, ROOT, STAND_IN, shell
from tarball import NAME, TARBALL, VERSION, check_recording, check_utf16

LICENCES = "share/doc/memlog/licences"
IN_BOTH = {
    "bin/memlog", "share/bash-completion/completions/memlog", "share/doc/memlog/README.md",
    "share/doc/memlog/CHANGELOG.md", "share/man/man1/memlog.1",
    *(f"share/man/man1/memlog-{command}.1" for command in COMMANDS),
    *(f"share/memlog/proto/{path.name}" for path in (ROOT / "proto").glob("*.proto")),
    *(f"share/doc/memlog/docs/{path.name}" for path in (ROOT / "docs").iterdir()),
}


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked")
    subprocess.run(["tar", "-xzf", TARBALL], cwd=folder, check=True)
    assert [path.name for path in folder.iterdir()] == [NAME]
    return folder / NAME


@pytest.fixture
def run(unpacked, tmp_path):
    environment = {"PATH": f"{unpacked}/bin:/usr/bin:/bin", **STAND_IN}
    return lambda script: subprocess.check_output(script, shell=True, cwd=tmp_path, env=environment, text=True)


def test_the_files_of_the_tarball(unpacked):
    files = {name for name in files_in(unpacked) if not name.startswith(LICENCES)}
    assert files == IN_BOTH | {"share/zsh/site-functions/_memlog"}
    with tarfile.open(TARBALL) as archive:
        assert {(member.uid, member.mode) for member in archive} == {(0, 0o644), (0, 0o755)}


def test_the_program_is_static_and_stripped(unpacked):
    description = shell("file --brief bin/memlog", unpacked)
    assert "statically linked" in description and ", stripped" in description


def test_the_program_asks_nothing_of_glibc_that_glibc_loads_from_the_system():
    """A static program that did would pass every other test here, on the machine that built it.

    ncurses needs setlocale. `watch` asks it only for UTF-8, which loads no code, and test_watch_screen.py has it fail.
    """
    called = set(re.findall(r" U (\w+)", shell("nm --dynamic memlog", BUILD)))
    assert "read" in called
    assert called & {"iconv_open", "newlocale", "dlopen", "getpwnam", "getpwuid", "getaddrinfo"} == set()


def test_the_program_looks_for_terminfo_where_the_common_distributions_keep_it(unpacked):
    assert b"/etc/terminfo:/lib/terminfo:/usr/share/terminfo" in (unpacked / "bin/memlog").read_bytes()


def test_every_linked_library_has_its_licence(unpacked):
    folder = unpacked / LICENCES
    shared = re.findall(r"NEEDED +(\S+)", shell("objdump -p memlog", BUILD))
    owners = [shell(f"dpkg-query --search '*/{name}'", BUILD).split(":")[0] for name in shared]
    sources = shell("dpkg-query -W -f '${source:Package} ' " + " ".join(owners), BUILD).split()
    listed = dict(re.findall(r"(\S+): built from the source package (\S+)", (folder / "SOURCES").read_text()))
    assert "glibc" in sources and set(sources) <= set(listed.values())
    for package in listed:
        assert "copyright" in (folder / f"{package}.txt").read_text().lower()
    assert "LESSER GENERAL PUBLIC LICENSE" in (folder / "common-licenses/LGPL-2.1").read_text()


def test_recording(run, tmp_path):
    check_recording(run, tmp_path)


def test_utf16(run, tmp_path):
    check_utf16(run, tmp_path)


def test_the_steps_of_the_manual(tmp_path):
    steps = re.search(r"```sh\n(.*?)```", (ROOT / "docs/installing.md").read_text(), re.DOTALL)[1]
    shutil.copy(TARBALL, tmp_path)
    found = shell(f"export HOME=$PWD\n{steps}command -v memlog; memlog --version", tmp_path)
    assert found == f"{tmp_path}/opt/memlog/bin/memlog\nmemlog {VERSION}\n"


def test_the_deb(tmp_path):
    [package] = BUILD.glob(f"memlog_{VERSION}_*.deb")
    shell(f"dpkg-deb --extract {package} .", tmp_path)
    assert files_in(tmp_path / "usr") == IN_BOTH | {"share/zsh/vendor-completions/_memlog"}
    assert shell("usr/bin/memlog --version", tmp_path) == f"memlog {VERSION}\n"
    depends = shell(f"dpkg-deb --field {package} Depends", tmp_path)
    assert "libprotobuf" in depends and "libfmt" in depends and "libncursesw" in depends


def test_dev_names_a_package_that_apt_lacks_and_installs_the_others(tmp_path):
    stand_ins = {
        "dpkg-query": "case $* in *libtomlplusplus-dev | *libfmt-dev) ;; *) echo installed ;; esac",
        "apt-cache": "case $* in *libfmt-dev) echo '  Candidate: 8.1.1+ds1-2' ;; esac",
        "apt-get": f'echo "$@" >>{tmp_path}/calls',
        "sudo": '"$@"',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert "does not offer libtomlplusplus-dev. " in shell(f"PATH={tmp_path}:$PATH ./dev build 2>&1", ROOT, status=2)
    assert (tmp_path / "calls").read_text().endswith("--no-install-recommends libfmt-dev\n")

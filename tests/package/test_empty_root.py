"""The tarball in a new Debian that has only Python, for a user who is not root: `./dev test-empty-root`."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from program import ROOT, growing
from tarball import NAME, TARBALL, check_recording, check_utf16

USER = 1234  # The root's /etc/passwd does not know it, as in many containers.
HOME = "home/user"
TENSORFLOW = os.environ.get("MEMLOG_TENSORFLOW")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("debian") / "root"
    subprocess.run(["mmdebstrap", "--quiet", "--variant=essential", "--include=python3", "bookworm", folder],
                   check=True)
    # Other distributions keep glibc's converters and locales elsewhere, or have none.
    [converters] = folder.glob("usr/lib/*/gconv")
    shutil.rmtree(converters)
    shutil.rmtree(folder / "usr/lib/locale")
    shutil.copytree(ROOT / "tests/support/stand_in", folder / HOME / "stand_in")
    # TensorFlow brings NumPy with it, and this is all that the agent needs of that.
    (folder / HOME / "stand_in/numpy.py").write_text("class ndarray: pass\n")
    shutil.copy(TARBALL, folder / HOME)
    os.chown(folder / HOME, USER, USER)
    yield folder
    shutil.rmtree(folder)


def run_inside(root, script, borrowed=None):
    """Mounts /proc and the folder `borrowed`, both only for this script."""
    outside = 'mount -t proc proc "$root/proc"'
    if borrowed:
        outside += ' && mount --mkdir --bind -o ro "$borrowed" "$root$borrowed"'
    outside += f' && exec chroot --userspec={USER}:{USER} "$root" env -i HOME=/{HOME} sh -ec "$script"'
    script = f"cd; export PATH=~/{NAME}/bin:/usr/bin; {script}"
    environment = {**os.environ, "root": str(root), "borrowed": str(borrowed), "script": script}
    return subprocess.check_output(["unshare", "--mount", "sh", "-c", outside], env=environment, text=True)


@pytest.fixture(scope="module")
def run(root):
    run_inside(root, f"tar -xzf {TARBALL.name}")
    return lambda script, **options: run_inside(root, script, **options)


def test_the_root_is_as_empty_as_it_should_be(root, run):
    assert run("id -u; command -v memlog").split() == [str(USER), f"/{HOME}/{NAME}/bin/memlog"]
    assert [*root.glob("usr/lib/*/libprotobuf*"), *root.glob("usr/lib/*/libre2*"), *root.glob("usr/bin/gcc")] == []


def test_recording(root, run):
    check_recording(lambda script: run(f"PYTHONPATH=~/stand_in {script}"), root / HOME)


def test_utf16(root, run):
    check_utf16(run, root / HOME)


@pytest.mark.skipif(not TENSORFLOW, reason="name a conda environment: ./dev test-empty-root FOLDER")
def test_recording_real_tensorflow(root, run):
    environment = Path(TENSORFLOW).resolve()
    shutil.copytree(ROOT / "tests/tensorflow/scripts", root / HOME / "scripts")
    run(f"memlog record -o real.pb -- {environment}/bin/python scripts/train.py", borrowed=environment)
    assert "train.py:" in run("memlog summary real.pb")
    assert growing(json.loads(run("memlog leaks --json real.pb")))

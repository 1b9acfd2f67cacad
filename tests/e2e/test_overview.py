"""A large stream ends with an overview, which makes most commands quick and changes nothing that they print."""

import subprocess

import pytest
from program import BUILD, DATA, ENVIRONMENT, MEMLOG, answer, codes, figures, memlog, shell

HELPER = BUILD / "memlog-bench-helper"
LOGS = sorted(str(path.relative_to(DATA)) for pattern in ("*.pb.zst", "tf*.log.gz", "*.xplane.pb")
              for path in DATA.rglob(pattern) if ".hlo." not in path.name)
QUESTIONS = ["summary", "summary --json", "steps --json", "leaks --json", "peak --json", "kernels --json",
             "kernels --by layer --json", "check --no-leaks --max-peak 10MiB --json", "forecast --limit 1GiB --json"]


def ends_with_overview(path):
    data = path.read_bytes()
    return data[-9] == 0x21 and 0 < int.from_bytes(data[-8:], "little") < len(data)


def all_that_is_printed(folder):
    runs = [subprocess.run([MEMLOG, *words.split(), "run.pb"], cwd=folder, env=ENVIRONMENT, capture_output=True)
            for words in QUESTIONS]
    return {words: (done.returncode, done.stdout, done.stderr) for words, done in zip(QUESTIONS, runs)}


@pytest.mark.parametrize("name", LOGS)
def test_a_real_log_has_the_same_answers_by_its_overview(tmp_path, name):
    path = tmp_path / "run.pb"
    memlog("convert", DATA / name, "-o", path)
    overview = subprocess.check_output([HELPER, "overview", path])
    if not overview:
        summary, failures = answer("summary", path), answer("oom", path)
        assert (failures["failures"] or failures["nonfatal_warnings"] or summary["exit_status"]
                or {"multiple_runs", "multiple_processes"} & {*codes(summary)})
        return
    by_records = all_that_is_printed(tmp_path)
    path.write_bytes(path.read_bytes() + overview)
    assert all_that_is_printed(tmp_path) == by_records


def test_a_stored_overview_still_says_what_its_records_do(tmp_path):
    """If this fails after a change to the replay, raise kRulesOfReplay."""
    shell(f"zstd -qd {DATA}/formats/stream-5.pb.zst -o run.pb", tmp_path)
    assert ends_with_overview(tmp_path / "run.pb")
    assert figures(tmp_path / "run.pb") == figures(stdin=(tmp_path / "run.pb").read_bytes())


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    shell(f"{HELPER} repeat 70 {DATA}/bench/convnet.log.zst > job.log; memlog convert job.log | cat > plain.pb", folder)
    return folder


@pytest.mark.parametrize("command", ["memlog convert job.log -o run.pb", "memlog convert job.log > run.pb",
                                     "memlog record -- sh -c 'cat job.log >&2' 2> /dev/null"])
def test_a_large_file_gets_one_and_keeps_every_record(large, command):
    shell(command, large)
    assert ends_with_overview(large / "run.pb") and not ends_with_overview(large / "plain.pb")
    assert answer("peak", large / "run.pb")["peaks"] == answer("peak", large / "plain.pb")["peaks"]
    assert "record" in command or (large / "run.pb").read_bytes().startswith((large / "plain.pb").read_bytes())


def test_converting_drops_the_old_one_in_silence(large):
    shell("memlog convert job.log -o run.pb; memlog convert run.pb 2>&1 | cmp - plain.pb", large)


def test_it_stays_within_the_bound(large):
    size = (large / "plain.pb").stat().st_size
    memlog("convert", "job.log", "-o", "bounded.pb", "--max-size", size + 100, cwd=large)
    assert (large / "bounded.pb").stat().st_size == size

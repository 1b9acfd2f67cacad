"""`memlog watch` off a terminal. Each test writes more only once it has seen the update for what is there."""

import json
import os
import select
import subprocess
import sys
import zlib

import pytest
from growing_log import LEAKING, Recorder, leaking_steps, part_of, recording
from program import DATA, ENVIRONMENT, MARKER, MEMLOG, STAND_IN, answer, codes, memlog, refusal

WHOLE = recording()
PATIENCE = 60


def next_line(stream):
    assert select.select([stream], [], [], PATIENCE)[0]
    return stream.readline().decode()


class Watch:
    def __init__(self, folder, *arguments, stdin=subprocess.DEVNULL):
        self.process = subprocess.Popen([MEMLOG, "watch", "--json", *arguments], cwd=folder, env=ENVIRONMENT, bufsize=0,
                                        stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.updates = []

    def until(self, condition):
        while True:
            self.updates.append(json.loads(next_line(self.process.stdout)))
            if condition(self.updates[-1]):
                return self.updates[-1]

    def at_step(self, step):
        update = self.until(lambda update: (update["step"] or 0) >= step)
        assert update["state"] == "running" and "truncated" not in codes(update)
        return update

    def remark(self):
        return next_line(self.process.stderr)

    def last(self):
        update = self.until(lambda update: update["state"] != "running")
        assert self.process.wait(PATIENCE) == 0 and self.process.stdout.read() == b""
        return update

    def steps(self):
        return [update["step"] or 0 for update in self.updates]


@pytest.fixture
def watch(tmp_path):
    started = []

    def start(*arguments, **options):
        started.append(Watch(tmp_path, *arguments, **options))
        return started[-1]

    yield start
    for each in started:
        each.process.kill()
        each.process.communicate()


def assert_agrees(update, summary):
    def peaks(result):
        return [(allocator["name"], allocator["peak_bytes"]) for allocator in result["allocators"]]

    fields = ["verdict", "leaked_bytes", "fails_at_step", "host", "cause", "process", "exit_status", "warnings"]
    assert {field: update[field] for field in fields} == {field: summary[field] for field in fields}
    assert peaks(update) == peaks(summary)
    assert (update["failure"] is None) == all(not each["failures"] for each in summary["files"])


@pytest.mark.parametrize("folder", ["agent", "gpu", "jax", "phases", "ram", "recorded"])
def test_a_finished_file_gives_one_update_which_agrees_with_summary(folder):
    for path in sorted(set((DATA / folder).iterdir()) - set(DATA.glob("gpu/*.hlo.*"))):
        assert_agrees(answer("watch", path, "--idle", 0), answer("summary", path))


@pytest.mark.parametrize("choice", [("--process", 1), ("--run", 2)])
def test_one_process_of_several(choice):
    path = DATA / "agent/two-workers.pb.zst"
    assert_agrees(answer("watch", path, *choice), answer("summary", path, *choice))


def test_it_waits_for_the_file_and_follows_it_to_its_end(watch, tmp_path):
    watching = watch()
    assert "waiting for run.pb" in watching.remark()
    recorder = Recorder(tmp_path / "run.pb", part_of(WHOLE, 0.1))
    assert watching.at_step(1)["verdict"] == "undecided"
    recorder.write_up_to(part_of(WHOLE, 0.8))
    update = watching.at_step(20)
    assert (update["verdict"], update["leak"]["source"], update["exit_status"]) == ("growing", "train.py:11", None)
    assert 0 < update["allocators"][0]["live_bytes"] <= update["allocators"][0]["peak_bytes"]
    recorder.write_up_to(WHOLE).close()
    last = watching.last()
    assert (last["state"], last["step"]) == ("ended", 30)
    assert_agrees(last, answer("summary", tmp_path / "run.pb"))


def test_several_processes(watch, tmp_path):
    whole = recording(DATA / "agent/two-workers.pb.zst")
    recorder = Recorder(tmp_path / "run.pb", part_of(whole, 0.7))
    watching = watch()
    watching.at_step(1)
    recorder.write_up_to(whole).close()
    assert_agrees(watching.last(), answer("summary", tmp_path / "run.pb"))


def test_a_recorder_that_dies(watch, tmp_path):
    recorder = Recorder(tmp_path / "run.pb", part_of(WHOLE, 0.5))
    watching = watch("--idle", "3600")
    watching.at_step(1)
    recorder.close()
    last = watching.last()
    assert last["state"] == "recorder_died" and "truncated" in codes(last)
    assert_agrees(last, answer("summary", tmp_path / "run.pb"))


@pytest.mark.parametrize("share", [0.3, 0.6, 0.9], ids=["behind", "the same", "ahead"])
def test_a_folding_is_no_end_and_takes_no_step_back(watch, tmp_path, share):
    recorder = Recorder(tmp_path / "run.pb", part_of(WHOLE, 0.6))
    watching = watch()
    watching.at_step(1)
    recorder = recorder.fold(tmp_path / "run.pb", part_of(WHOLE, share))
    recorder.write_up_to(part_of(WHOLE, 0.9))
    watching.at_step(25)
    recorder.fold(tmp_path / "run.pb", WHOLE).close()
    assert watching.last()["state"] == "ended"
    assert watching.steps() == sorted(watching.steps())


def test_an_earlier_jobs_recording_is_not_the_answer(watch, tmp_path):
    """The new one is at once longer than the old one was."""
    old, new = sorted([WHOLE, recording(DATA / "agent/keras-fit.pb.zst")], key=len)
    (tmp_path / "run.pb").write_bytes(old)
    recorder = Recorder(tmp_path / "run.pb")
    watching = watch()
    assert "waiting for the new job" in watching.remark()
    recorder.empty_the_file()
    recorder.write_up_to(new).close()
    assert_agrees(watching.last(), answer("summary", tmp_path / "run.pb"))


def test_a_recording_without_a_lock_goes_on_while_it_is_open(watch, tmp_path):
    with open(tmp_path / "run.pb", "wb", buffering=0) as file:
        file.write(WHOLE[:len(WHOLE) // 2])
        watching = watch("--idle", "0")
        watching.at_step(1)
        file.write(WHOLE[len(WHOLE) // 2:])
        assert watching.last()["state"] == "ended"


def test_a_text_log_ends_when_its_writer_closes_it(watch, tmp_path):
    with open(tmp_path / "train.log", "wb", buffering=0) as file:
        file.write(leaking_steps(1, 3))
        watching = watch("train.log", "--idle", "0", *MARKER)
        watching.at_step(3)
        file.write(leaking_steps(4, 20))
        assert watching.at_step(20)["verdict"] == "growing"
    assert_agrees(watching.last(), answer("summary", tmp_path / "train.log", *MARKER))


def test_a_text_log_whose_writer_is_out_of_sight(watch, tmp_path):
    (tmp_path / "train.log").write_bytes(leaking_steps(1, 3))
    watching = watch("train.log", "--idle", "3600", *MARKER)
    watching.at_step(3)
    with open(tmp_path / "train.log", "ab") as file:
        file.write(leaking_steps(4, 9))
    watching.at_step(9)


def test_a_text_log_that_was_just_finished_gives_one_update(tmp_path):
    (tmp_path / "train.log").write_bytes(leaking_steps(1, 12))
    assert answer("watch", tmp_path / "train.log", "--idle", 1, *MARKER)["state"] == "ended"


def test_gzip_that_is_flushed_as_it_grows(watch, tmp_path):
    packer = zlib.compressobj(wbits=31)
    start = packer.compress(part_of(WHOLE, 0.6)) + packer.flush(zlib.Z_SYNC_FLUSH)
    recorder = Recorder(tmp_path / "run.pb.gz", start)
    watching = watch("run.pb.gz")
    watching.at_step(10)
    recorder.write_up_to(start + packer.compress(WHOLE[len(part_of(WHOLE, 0.6)):]) + packer.flush()).close()
    assert_agrees(watching.last(), answer("summary", LEAKING))


def test_standard_input(watch):
    reader, writer = os.pipe()
    watching = watch(*MARKER, stdin=reader)
    os.close(reader)
    with open(writer, "wb", buffering=0) as pipe:
        pipe.write(leaking_steps(1, 12))
        assert watching.at_step(12)["file"] == "standard input"
    assert watching.last()["state"] == "ended"


def test_a_named_pipe(watch, tmp_path):
    os.mkfifo(tmp_path / "log")
    watching = watch("log")
    (tmp_path / "log").write_bytes(WHOLE)
    assert_agrees(watching.last(), answer("summary", LEAKING))


def test_it_ends_when_its_reader_does_although_the_job_is_quiet(watch, tmp_path):
    recorder = Recorder(tmp_path / "run.pb", part_of(WHOLE, 0.5))
    watching = watch()
    watching.at_step(1)
    watching.process.stdout.close()
    assert watching.process.wait(PATIENCE) == 0
    watching.process.stdout = None
    recorder.close()


JOB = """
import sys
import tensorflow as tf
for step in range(40):
    tf.op()
    if step == 20:
        sys.stdin.read()
"""


@pytest.mark.parametrize("name", ["run.pb", "run.pb.zst", "run.pb.gz"])
@pytest.mark.parametrize("is_killed", [False, True], ids=["to its end", "killed"])
def test_beside_the_real_recorder(watch, tmp_path, name, is_killed):
    (tmp_path / "train.py").write_text(JOB)
    watching = watch(name)
    with subprocess.Popen([MEMLOG, "record", "-o", name, "--", sys.executable, "train.py"], cwd=tmp_path,
                          env={**ENVIRONMENT, **STAND_IN}, stdin=subprocess.PIPE) as recorder:
        watching.at_step(10)
        if is_killed:
            recorder.kill()
            recorder.wait()
    last = watching.last()
    assert last["state"] == ("recorder_died" if is_killed else "ended")
    assert_agrees(last, answer("summary", tmp_path / name))


def test_what_cannot_be_followed(tmp_path):
    assert "is a directory" in refusal("watch", tmp_path)
    assert "it is empty" in refusal("watch", "-")
    assert "--strict" in refusal("watch", "--strict", stdin=part_of(WHOLE, 0.5)[:2000])


def test_memlog_format_asks_for_json():
    assert json.loads(memlog("watch", LEAKING, env={"MEMLOG_FORMAT": "json"}).stdout)["step"] == 30

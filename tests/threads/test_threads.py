"""Every use of threads, on logs of many blocks. `./dev test-sanitizers` runs these under ThreadSanitizer too."""

import gzip

import pytest
from program import MARKER, log, memlog, text_of

TEXT = text_of("tf219-keras-clean-traced")


def output(*arguments, threads, **options):
    done = memlog(*arguments, "--threads", threads, **options)
    return done.stdout, done.stderr


@pytest.fixture(scope="module")
def inputs():
    stream = memlog("convert", "--threads", 1, stdin=TEXT).stdout
    return {"text": TEXT, "gzip": gzip.compress(TEXT, 1), "stream": stream, "cut": stream[:-3],
            "failure": TEXT + text_of("tf219-oom-fragmented")}


@pytest.mark.parametrize("name", ["text", "gzip", "stream", "cut", "failure"])
def test_the_thread_count_changes_nothing(inputs, name):
    one, many = (output("summary", "--json", *MARKER, threads=count, stdin=inputs[name]) for count in (1, 5))
    assert one == many


def test_an_error_on_one_thread_stops_the_others():
    assert b"No space left" in output("convert", "-o", "/dev/full", threads=5, stdin=TEXT, status=2)[1]


@pytest.mark.parametrize("command", [["summary"], ["check", "--max-peak", "1g"], ["diff"]], ids=lambda words: words[0])
def test_logs_that_are_read_side_by_side(command):
    words = [*command, log("tf219-function-clean"), log("tf219-function-leak"), "--json"]
    assert output(*words, threads=4) == output(*words, threads=1)

"""`memlog watch` on a pseudo-terminal, started from a shell with job control. pyte shows what a person would see."""

import os
import re
import signal
import subprocess
import termios

import pexpect
import pyte
import pytest
from growing_log import LEAKING, Recorder, leaking_steps, part_of, recording
from program import ENVIRONMENT, wait_until

WHOLE = recording()
ENTER, LEAVE = b"\x1b[?1049h", b"\x1b[?1049l"


class Screen(pyte.Screen):
    """pyte lacks the two sequences with which ncurses moves lines."""

    def scroll(self, count, edge, move):
        row, self.cursor.y = self.cursor.y, (self.margins or (0, self.lines - 1))[edge]
        for _ in range(count or 1):
            move()
        self.cursor.y = row

    def scroll_up(self, count):
        self.scroll(count, 1, self.index)

    def scroll_down(self, count):
        self.scroll(count, 0, self.reverse_index)


class Stream(pyte.ByteStream):
    csi = {**pyte.ByteStream.csi, "S": "scroll_up", "T": "scroll_down"}
    events = pyte.ByteStream.events | {"scroll_up", "scroll_down"}


class Terminal:
    """pyte has no second screen, so this switches between two of them."""

    def __init__(self, folder):
        environment = {"PATH": ENVIRONMENT["PATH"], "TERM": "screen", "PS1": "ready> "}
        self.shell = pexpect.spawn("bash", ["--norc", "--noediting", "+o", "history"], cwd=folder, env=environment,
                                   dimensions=(24, 80))
        self.shell.delaybeforesend = None
        self.normal, self.second = Screen(80, 24), Screen(80, 24)
        self.streams = {False: Stream(self.normal), True: Stream(self.second)}
        self.is_on_second = False
        self.output = self.unfed = b""
        self.wait_for("ready> ")
        self.modes = self.modes_now()

    def modes_now(self):
        return termios.tcgetattr(self.shell.child_fd)

    def read(self):
        try:
            added = self.shell.read_nonblocking(1 << 16, 0)
        except pexpect.TIMEOUT:
            return
        self.output += added
        *parts, rest = re.split(rb"(\x1b\[\?1049[hl])", self.unfed + added)
        text, self.unfed = re.fullmatch(rb"(?s)(.*?)(\x1b[\[?\d]*|)", rest).groups()
        for part in [*parts, text]:
            if part in (ENTER, LEAVE):
                self.is_on_second = part == ENTER
            else:
                self.streams[self.is_on_second].feed(part)

    def screen(self):
        return self.second if self.is_on_second else self.normal

    def text(self):
        return "\n".join(self.screen().display)

    def wait_for(self, *patterns):
        def is_shown():
            self.read()
            return all(re.search(pattern, self.text(), re.MULTILINE) for pattern in patterns)

        try:
            wait_until(is_shown)
        except AssertionError:
            pytest.fail(f"The screen lacks {patterns}:\n{self.text()}")

    def run(self, command):
        self.shell.sendline(f'{command}; echo "status $?"')

    def resize(self, rows, columns):
        self.second.resize(rows, columns)
        self.shell.setwinsize(rows, columns)

    def send_signal(self, number):
        os.killpg(os.tcgetpgrp(self.shell.child_fd), number)

    def styles(self):
        return {(cell.fg, cell.bold) for row in self.screen().buffer.values() for cell in row.values()
                if cell.data.strip()}

    def assert_as_it_was(self):
        assert not self.is_on_second and self.modes_now() == self.modes
        assert self.output.rfind(b"\x1b[?25h") >= self.output.rfind(b"\x1b[?25l"), "the cursor shows"


@pytest.fixture
def terminal(tmp_path):
    opened = Terminal(tmp_path)
    yield opened
    opened.shell.close(force=True)


@pytest.fixture
def recorder(tmp_path):
    """Of a job that is some way into its leak."""
    made = Recorder(tmp_path / "run.pb", part_of(WHOLE, 0.7))
    yield made
    made.close()


RUNNING = [r"^run.pb: step 2\d, running", "^Peak by step on CPU_bfc", "^ +0 ┤.*█{20}$", r"^CPU_bfc +\d+\.\d MiB",
           "^Leak: 512 KiB more each step, made at train.py:11", "^q quits. Next: memlog leaks run.pb"]


def test_from_before_the_file_to_the_answer(terminal, tmp_path):
    terminal.run("memlog watch")
    terminal.wait_for("waiting for run.pb", "^q quits")
    recorder = Recorder(tmp_path / "run.pb")
    terminal.wait_for("waiting for memory records")
    recorder.write_up_to(part_of(WHOLE, 0.1))
    terminal.wait_for("too early to tell")
    recorder.write_up_to(part_of(WHOLE, 0.7))
    terminal.wait_for(*RUNNING)
    assert "too early" not in terminal.text()
    assert terminal.is_on_second and ("red", True) in terminal.styles() and "cut off" not in terminal.text()
    recorder.write_up_to(WHOLE).close()
    terminal.wait_for("^ready> memlog watch", "^run.pb: step 30, ended with exit status 0", " 17.8 MiB ┤", "`history`",
                      "^Next: memlog leaks run.pb", "^status 0")
    terminal.assert_as_it_was()


def test_a_finished_file_leaves_its_answer(terminal):
    terminal.run(f"memlog watch {LEAKING}")
    terminal.wait_for("^Leak: ", "^status 0")
    terminal.assert_as_it_was()


def test_a_recorder_that_dies(terminal, recorder):
    terminal.run("memlog watch")
    terminal.wait_for(*RUNNING)
    recorder.close()
    terminal.wait_for("^The recorder died", "^Leak: ", "^status 0")
    terminal.assert_as_it_was()


def test_a_folding_does_not_flicker(terminal, recorder, tmp_path):
    terminal.run("memlog watch")
    terminal.wait_for(*RUNNING)
    seen = len(terminal.output)
    folded = recorder.fold(tmp_path / "run.pb", part_of(WHOLE, 0.9))
    terminal.wait_for("step 2[6-9], running")
    assert not re.search(rb"reading|waiting|died|\x1b\[H\x1b\[J|\x1b\[\?1049", terminal.output[seen:])
    folded.close()


def test_q(terminal, recorder):
    terminal.run("memlog watch")
    terminal.wait_for(*RUNNING)
    terminal.shell.send("xq")
    terminal.wait_for(r"\Aready> memlog watch.*\nstatus 0")
    terminal.assert_as_it_was()


def test_ctrl_c(terminal, recorder):
    terminal.shell.sendline("memlog watch")
    terminal.wait_for(*RUNNING)
    terminal.shell.sendintr()
    terminal.wait_for("^ready> +$")
    terminal.shell.sendline('echo "status $?"')
    terminal.wait_for("^status 130")
    terminal.assert_as_it_was()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_that_ends_it(terminal, recorder, number):
    """Under sh, since bash would itself put the terminal's modes back."""
    terminal.run(f"""sh -c 'trap : {int(number)}; stty -g >a; memlog watch; echo "inner $?"; stty -g | cmp a'""")
    terminal.wait_for(*RUNNING)
    terminal.send_signal(number)
    terminal.wait_for(f"^inner {128 + number}", "^status 0")
    terminal.assert_as_it_was()


def test_ctrl_z_and_fg(terminal, recorder):
    terminal.run("memlog watch")
    terminal.wait_for(*RUNNING)
    for stops in (1, 2):
        terminal.shell.sendcontrol("z")
        terminal.wait_for(rf"(?s)(Stopped.*){{{stops}}}^ready> +$")
        terminal.assert_as_it_was()
        terminal.resize(24, 80 - 10 * stops)
        terminal.run("fg")
        terminal.wait_for(*RUNNING)
    terminal.shell.send("q")
    terminal.wait_for("^status 0")
    terminal.assert_as_it_was()


def test_an_error_is_told_on_the_normal_screen(terminal, recorder):
    terminal.run("memlog watch --strict")
    terminal.wait_for(*RUNNING)
    recorder.close()
    terminal.wait_for("^memlog: run.pb: ", "^status 2")
    terminal.assert_as_it_was()


def test_resizing(terminal, recorder):
    terminal.run("COLUMNS=80 LINES=24 memlog watch")
    terminal.wait_for(*RUNNING)
    terminal.resize(40, 120)
    terminal.wait_for(*RUNNING, "^ +0 ┤█{109}$", r"^q quits.*\Z")
    terminal.resize(4, 30)
    terminal.wait_for(r"\Arun.pb: step 2\d, running *\nLeak: 512 KiB more each step")
    terminal.resize(2, 3)
    terminal.wait_for(r"\Ar…g$")
    terminal.resize(24, 80)
    terminal.wait_for(*RUNNING)


def test_no_color(terminal, recorder):
    terminal.run("NO_COLOR=1 memlog watch")
    terminal.wait_for(*RUNNING)
    assert terminal.styles() == {("default", False)}


@pytest.mark.parametrize("command", ["TERM=dumb memlog watch", "TERM=no-such memlog watch", "env -u TERM memlog watch",
                                     "memlog watch | cat", "memlog watch & wait"])
def test_lines_where_there_can_be_no_screen(terminal, recorder, command):
    terminal.run(command)
    terminal.wait_for(r"^step 2\d, running: Peak")
    recorder.write_up_to(WHOLE).close()
    terminal.wait_for("^step 30, ended", "^status 0")
    assert ENTER not in terminal.output


def test_the_keys_work_while_the_log_is_piped_in(terminal, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    terminal.run(r"memlog watch --step-marker '^step (\d+)' <pipe")
    with open(tmp_path / "pipe", "wb", buffering=0) as pipe:
        pipe.write(leaking_steps(1, 12, r"\033]0;title\007\033[31m漢字"))
        terminal.wait_for("^standard input: step 12, running", r"^Leak: \\x1b\]0;title\\x07\\x1b\[31m漢字 keeps")
        terminal.shell.send("q")
        terminal.wait_for("^status 0")
    assert b"\x1b]" not in terminal.output


def test_a_system_without_locales_gets_ascii(terminal, recorder):
    unshare = "unshare --map-root-user --mount"
    if subprocess.run([*unshare.split(), "true"]).returncode != 0:
        pytest.skip("this system allows no mount namespaces")
    terminal.run(f"{unshare} sh -c 'mount -t tmpfs none /usr/lib/locale && exec memlog watch'")
    terminal.wait_for(r"^ +0 \|.*#{20}$", "^Leak: ", "^q quits")

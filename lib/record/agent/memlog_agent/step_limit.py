"""The job's side of --stop-after. The recorder counts the steps, and the job waits for its word at the right moments.
A signal alone would come too late to keep it from saving a checkpoint."""

from __future__ import annotations

import re
from dis import get_instructions, hasname
from types import CodeType
from typing import Callable

from .channel import Channel, message
from .frames import callers_of
from .loops import TRAIN, Loop
from .system import SIGTERM, System
from .user_code import UserCode, cell_of

MICROSECONDS_BETWEEN_LOOKS = 200_000
NAME_OF_TRAINING = re.compile(r"fit(_.*)?|train(_.*)?|GradientTape|gradients?|minimize|keras_?tuner.*"
                              r"|(.*_)?(grad|vjp)|apply_(gradients|updates)")


class Schedule:
    """When one loop asks next. One whose iterations turn out to be no steps asks ever more rarely."""

    def __init__(self, first: int) -> None:
        self.due = first
        self.steps_left: int | None = None
        self.gap = 0


class StepLimit:
    def __init__(self, channel: Channel, user_code: UserCode, report_last_facts: Callable[[], None]) -> None:
        self._channel = channel
        self._user_code = user_code
        self._report_last_facts = report_last_facts
        self._schedules: dict[Loop, Schedule] = {}
        self._never_trains: bool | None = None

    def is_question_due(self, loop: Loop) -> bool:
        if loop not in self._schedules:
            # It takes an iteration to show whether a loop of the user's trains.
            self._schedules[loop] = Schedule(1 if loop.kind == TRAIN else 2)
        return loop.iterations >= self._schedules[loop].due

    def ask(self, loop: Loop, fact: str) -> None:
        schedule = self._schedules[loop]
        if schedule.steps_left == 0 and schedule.gap == 1:
            self._report_last_facts()
        steps_left = self._channel.ask(fact)
        if steps_left < 0:
            self._wait_for_the_end()
        is_idle = steps_left == schedule.steps_left and loop.kind != TRAIN
        schedule.gap = 2 * schedule.gap if is_idle else max(steps_left, 1)
        schedule.due = loop.iterations + schedule.gap
        schedule.steps_left = steps_left

    def is_in_last_step(self, loop: Loop) -> bool:
        return loop in self._schedules and self._schedules[loop].steps_left == 0

    def halt(self) -> None:
        self._report_last_facts()
        self._wait_for_the_end()

    def _wait_for_the_end(self) -> None:
        """Other workers may still be on their way. The job's own handler would save a model that has barely trained."""
        System.libc.signal(SIGTERM, None)
        while self._channel.ask(message("halt")) < 0:
            System.libc.usleep(MICROSECONDS_BETWEEN_LOOKS)
        System.libc.kill(System.getpid(), SIGTERM)  # The recorder has gone.

    def is_sure_not_to_train(self) -> bool:
        """If it may, a loop without gradients only prepares for that. A notebook's later cells cannot be seen."""
        if self._never_trains is None:
            callers = [each.f_code for each in callers_of(System.frame())]
            running = [code for code in callers if self._user_code.wrote_file(code.co_filename)]
            in_cell = any(cell_of(code.co_filename) for code in running)
            names = (name for code in self._reachable_from(running) for name in code.co_names)
            self._never_trains = not in_cell and not any(map(NAME_OF_TRAINING.fullmatch, names))
        return self._never_trains

    def _reachable_from(self, running: list[CodeType]) -> set[CodeType]:
        """By the names that it uses. A thread or a test does not show what else will run, so then it is all."""
        defined = self._user_code.definitions()
        waiting = list(running)  # The outermost is taken first, and defines what the others may use.
        if not running or running[-1].co_name != "<module>" or any(code.co_name.startswith("test") for code in running):
            waiting += [code for codes in defined.values() for code in codes]
        reached: set[CodeType] = set()
        while waiting:
            code = waiting.pop()
            if code in reached:
                continue
            reached.add(code)
            for inner in (constant for constant in code.co_consts if type(constant) is CodeType):
                is_definition = code.co_name == "<module>" and inner.co_name.isidentifier()
                (defined[inner.co_name] if is_definition else waiting).append(inner)
            used = {each.argval for each in get_instructions(code)
                    if each.opcode in hasname and not each.opname.startswith("STORE")}
            waiting += [other for name in used for other in defined[name]]
        return reached

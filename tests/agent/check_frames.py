"""Holds the agent's reading of frames to whichever Python runs this file. It needs no test runner."""

import sys
import weakref
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "lib/record/agent"))

from memlog_agent.frames import variables_of  # noqa: E402


class Tensor:
    pass


def every_kind_of_variable(argument, shared_argument, *rest):
    shared, gone, empty = "shared", "gone", None

    def inner(own):
        return variables_of(sys._getframe()), shared, shared_argument

    del gone
    assert variables_of(sys._getframe()) == {
        "argument": 1, "shared_argument": 2, "rest": (3,), "shared": "shared", "empty": empty, "inner": inner}
    assert inner(4)[0] == {"own": 4, "shared": "shared", "shared_argument": 2}


def keeps_none_alive():
    tensor = Tensor()
    alive = weakref.ref(tensor)
    assert "tensor" in variables_of(sys._getframe())
    del tensor
    assert alive() is None


def leaves_what_a_helper_took(rate):
    settings = (lambda: sys._getframe(1).f_locals)()
    rate += 1
    before = dict(settings)
    assert variables_of(sys._getframe())["rate"] == 2
    assert set(settings) - {"before"} == set(before) and settings["rate"] == before["rate"]


def fails(kept):
    raise KeyError


def generator(item):
    yield variables_of(sys._getframe())


every_kind_of_variable(1, 2, 3)
keeps_none_alive()
leaves_what_a_helper_took(1)
assert list(generator(5)) == [{"item": 5}]
try:
    fails([7])
except KeyError as error:
    assert variables_of(error.__traceback__.tb_next.tb_frame) == {"kept": [7]}

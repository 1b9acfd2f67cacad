"""The agent's parts, each by itself."""

import collections
import functools
import gc
import os
import queue
import re
import signal
import sys
import traceback
import types
import weakref

import numpy as np
import pytest
from program import ROOT

sys.path.insert(0, str(ROOT / "lib/record/agent"))

from memlog_agent import channel, frames, holders  # noqa: E402
from memlog_agent.loops import TRAIN, USER_LOOP, Loop, find_loops  # noqa: E402
from memlog_agent.patching import Switch, wrap  # noqa: E402
from memlog_agent.stack import Layer, Sites, Where  # noqa: E402
from memlog_agent.tensorflow.gradients import Gradients  # noqa: E402
from memlog_agent.tensorflow.reporter import Graphs  # noqa: E402
from memlog_agent.user_code import UserCode  # noqa: E402


class Facts(list):
    send = list.append


class Tensor:
    pass


def test_a_message_leaves_out_what_is_empty_and_escapes_the_rest():
    assert channel.message("m", name='é"\n', zero=0, flag=True, many=[0, 2], none=[]) == (
        r'm { name: "\303\251\042\012" flag: 1 many: 0 many: 2 }')


def test_a_long_string_is_cut_between_characters():
    assert channel.quoted("a" + "é" * 400) == '"a' + r"\303\251" * 149 + '"'


def test_a_long_message_comes_in_parts():
    members = [f"node {{ site: {number} }}" for number in range(2000)]
    parts = channel.in_parts('graph { function: "f" }', members)
    assert len(parts) > 1 and max(map(len, parts)) <= channel.LONGEST_MESSAGE
    assert re.findall(r"node \{.*?\}", " ".join(parts)) == members
    assert all(part.startswith('graph { function: "f" node') for part in parts)


@pytest.mark.parametrize("source, lines", [
    ("for a in b:\n  f()", [1]),
    ("f()\nfor a in b:\n  for c in d:\n    f()\n  if a:\n    continue\n  g()", [2, 3]),
    ("while a():\n  if b():\n    continue\n  f()", [1]),
    ("for a in b:\n  with c:\n    f()\n  try:\n    g()\n  except E:\n    pass\nh()", [1]),
    ("with a:\n  f()\ng()", []),
])
def test_loops_are_found_in_bytecode(source, lines):
    assert [loop.line for loop in find_loops(compile(source, "job.py", "exec"))] == lines


def hooked(function, before=lambda caller, given: None, after=None):
    facts = Facts()
    module = types.SimpleNamespace(function=function)
    wrap(module, "function", Switch("ops", facts), before, after)
    return module.function, facts


def test_a_hook_that_fails_says_so_once_and_the_call_goes_on():
    function, facts = hooked(abs, before=lambda caller, given: 1 / 0)
    assert [function(-1), function(-2)] == [1, 2]
    assert facts == ['hook_failure { hook: "ops" error: "ZeroDivisionError: division by zero" }']


def test_an_error_passes_through_a_hook_without_a_trace_of_it():
    outcomes = []
    function, facts = hooked(int, after=lambda noted, outcome: outcomes.append(type(outcome)))
    with pytest.raises(ValueError) as caught:
        function("x")
    assert [frame.filename for frame in traceback.extract_tb(caught.tb)] == [__file__]
    assert (outcomes, facts) == ([ValueError], [])


def test_a_failed_call_leaves_no_cycle_that_holds_its_arguments():
    function, _ = hooked(int)
    tensor = Tensor()
    alive = weakref.ref(tensor)
    gc.disable()
    try:
        function(tensor)
    except TypeError:
        del tensor
    finally:
        gc.enable()
    assert alive() is None


def test_what_the_jobs_signal_handler_raises_inside_a_hook_reaches_the_job():
    def on_alarm(*given):
        raise TimeoutError

    function, facts = hooked(abs, before=lambda caller, given: signal.raise_signal(signal.SIGALRM))
    before = signal.signal(signal.SIGALRM, functools.partial(on_alarm, 1))
    with pytest.raises(TimeoutError):
        function(1)
    signal.signal(signal.SIGALRM, before)
    assert facts == []


def test_an_error_that_the_agent_runs_into_is_never_the_jobs():
    class Refusal(Exception):
        pass

    def refuse(caller, given):
        raise Refusal

    function, facts = hooked(abs, before=refuse)
    assert function(-1) == 1 and len(facts) == 1


@pytest.mark.parametrize("kind", [frames.MarksOnFrames, frames.MarksByAddress])
def test_a_mark_lasts_as_long_as_its_frame(kind):
    table, mark = kind(), frames.Mark()

    def call():
        frame = sys._getframe()
        before = table.get(frame), table.flag_of(frame) is table.blank
        table.set(frame, mark)
        return before, (table.get(frame), table.flag_of(frame) is table.blank)

    assert call() == call() == ((None, True), (mark, False))


def test_files_are_the_users_unless_a_library_has_them():
    code = UserCode()
    users = [__file__, "<stdin>"]
    others = [os.__file__, np.__file__, channel.__file__, "/opt/site-packages/a.py", "<frozen runpy>",
              "/tmp/__autograph_generated_file1.py"]
    assert list(filter(code.wrote_file, users + others)) == users
    assert code.source("models/net.py", 7) == "models/net.py:7"


def held_by(**variables):
    return {path: (holding.tensor_count, holding.array_bytes) for path, holding in walk(**variables).items()}


def tensors(count=9):
    return [Tensor() for _ in range(count)]


class Trainer:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("kept", "unset")


def test_a_holder_is_named_down_to_the_collection():
    slotted = Slotted()
    slotted.kept = collections.deque(tensors())
    closed = tensors()
    cached = functools.lru_cache(None)(lambda key: Tensor())
    for key in range(9):
        cached(key)
    assert held_by(history=[{"loss": each} for each in tensors()], logs={"train": tensors()},
                   trainer=Trainer(cache={f"step_{n}": each for n, each in enumerate(tensors())}), slotted=slotted,
                   callbacks=[Trainer(seen=tensors())], log=lambda: closed, cached=cached) == dict.fromkeys(
        ["history", "logs['train']", "trainer.cache", "slotted.kept", "callbacks[0].seen", "log.closed", "cached"],
        (9, 0))


def walk(**variables):
    roots = [(holders.Path(name), value) for name, value in variables.items()]
    return holders.HolderWalk(UserCode(), [Tensor], np.ndarray).run(roots)


def test_a_container_says_how_full_it_is():
    cached, endless, waiting = functools.lru_cache(20)(lambda key: Tensor()), tensors(), queue.Queue(30)
    for key in range(9):
        cached(key)
        waiting.put(Tensor())
    found = walk(recent=collections.deque(zip(tensors()), 10), cached=cached, waiting=waiting,
                 endless=collections.deque(endless))
    assert sorted(holding.fill() for holding in found.values()) == [(0, 0), (9, 10), (9, 20), (9, 30)]


def test_what_a_list_also_keeps_has_no_bound():
    kept = tensors()
    found = walk(recent=collections.deque(kept, 10), trainer=Trainer(history=kept))
    assert {path: holding.fill() for path, holding in found.items()} == {"trainer.history": (0, 0)}


def test_an_array_of_zeros_takes_ram_only_where_it_is_written():
    ring = np.zeros(64 << 20, np.uint8)
    ring[:16 << 20] = 1
    assert walk(ring=ring)["ring"].untouched_bytes == pytest.approx(48 << 20, abs=4 << 20)


def test_an_array_counts_once_however_many_views_it_has():
    whole = np.zeros(1000, np.uint8)
    assert held_by(views=[whole[:10], whole[10:]], copies=[whole.copy(), whole.copy()]) == {
        "views": (0, 1000), "copies": (0, 2000)}


def test_a_long_collection_is_sampled_and_does_not_use_up_the_scan():
    found = held_by(dataset=[[number] for number in range(10 * holders.MOST_OBJECTS)], kept=[tensors(5000)])
    assert found["kept"][0] == pytest.approx(5000, rel=0.01)


def test_the_walk_runs_none_of_the_jobs_code():
    class Touchy(list):
        def __iter__(self):
            raise AssertionError

        def __getattribute__(self, name):
            raise AssertionError

    assert held_by(touchy=Touchy(tensors())) == {"touchy": (9, 0)}


def test_scans_come_at_each_doubling_and_leave_inner_loops_to_a_long_outer_one():
    outer = Loop(1, None, USER_LOOP, "")

    def scans_of(loop):
        due = []
        for loop.iterations in range(1, 40):
            due += [loop.iterations] * holders.is_scan_due(loop)
        return due

    assert scans_of(Loop(2, outer, USER_LOOP, "")) == scans_of(outer) == [4, 8, 16, 32]
    assert scans_of(Loop(3, outer, TRAIN, "")) == [4, 8, 16, 32]
    assert scans_of(Loop(2, outer, USER_LOOP, "")) == []
    outer.has_inner = True
    assert scans_of(outer) == [3, 4, 8, 16, 32]


def test_a_gradient_in_a_graph_belongs_to_its_forward_layer():
    class Graph:
        building_function = True

    facts, graph = Facts(), Graph()
    graphs = Graphs(facts, UserCode(), Sites(facts))
    dense = Where("train.py:9", "train.py:9").in_layer(Layer("dense", "train.py:3", True))
    for name, kind, where in [("x", "Placeholder", Where("train.py:9")), ("model/dense_1/MatMul", "MatMul", dense),
                              ("gradient_tape/model/dense_1/MatMul/MatMul_1", "MatMul", Where("train.py:10"))]:
        graphs.add_node(graph, types.SimpleNamespace(name=name, type=kind), where)
    graphs.report("f", graph)
    assert re.findall(r'source: "(.*?)" layer: "(.*?)"', " ".join(facts)) == [("train.py:3", "dense")] * 2
    assert re.findall(r'node \{ name: "(\w+)', facts[-1]) == ["model", "gradient_tape"]


def test_an_eager_gradient_finds_its_layer_by_the_tensors_of_its_op():
    layers, first, second = Gradients(), Layer("a", "", True), Layer("b", "", True)
    layers.note_forward_op("Relu", [1, 2], first)
    layers.note_forward_op("MatMul", [2, 3], second)
    assert [layers.of_forward_op(op, [2]) for op in ("Relu", "MatMul", "Sum")] == [first, second, None]
    layers.note_forward_op("Relu", [4], first)
    assert layers.of_forward_op("MatMul", [2]) is None

"""The rules of the adapter for JAX that need no JAX. tests/jax has the rest."""

import collections
import sys

import pytest
from program import ROOT

sys.path.insert(0, str(ROOT / "lib/record/agent"))
from memlog_agent.jax import programs  # noqa: E402
from memlog_agent.jax.arrays import Arrays, Layout  # noqa: E402
from memlog_agent.jax.donations import find_donations  # noqa: E402
from memlog_agent.jax.names import name_arrays  # noqa: E402
from memlog_agent.jax.reporter import Part, batch_among  # noqa: E402
from memlog_agent.jax.variables import Variable, find_slots, find_updates  # noqa: E402
from memlog_agent.patching import Switch, wrap  # noqa: E402
from memlog_agent.user_code import UserCode  # noqa: E402


class Facts(list):
    send = list.append


class ArrayImpl:
    pass


def layout(*shape, devices=1):
    return Layout("float32", shape, (shape[0] // devices, *shape[1:]), shape[0] * shape[-1], tuple(range(devices)))


KERNEL, BIAS, BATCH = layout(8, 4), layout(4), layout(32, 8)
W, B = Variable("params['w']", 1, False, 1), Variable("params['b']", 1, False, 2)


def test_a_buffer_goes_with_the_last_array_that_shares_it():
    facts, first, second = Facts(), ArrayImpl(), ArrayImpl()
    arrays = Arrays(facts)
    (watch,), number, left_out = arrays.add([first, None, first], [None] * 3)
    assert left_out == [number + 1, number + 2]
    arrays.add_sharer(second, watch)
    del first
    arrays.report_gone()
    assert facts == []
    del second
    arrays.report_gone()
    assert facts == [f"jax {{ gone: [{number}] }}"]


def test_an_array_that_is_deleted_goes_only_once():
    facts, array = Facts(), ArrayImpl()
    arrays = Arrays(facts)
    watches = arrays.add([array], [None])
    for _ in range(2):
        arrays.let_go(array)
        arrays.report_gone()
    del array
    arrays.report_gone()
    assert facts == [f"jax {{ gone: [{watches[1]}] }}"]


def test_new_values_follow_the_order_of_the_arguments_and_gradients_are_none():
    held, taken, made = [W, B, None], [KERNEL, BIAS, BATCH], [BATCH, KERNEL, BIAS]
    assert find_updates(held, taken, made, frozenset()) == [None, W, B]
    assert find_updates(held, taken, made, frozenset([1, 2])) == [None] * 3
    assert find_updates(held, taken, [BIAS], frozenset()) == [None]


def test_an_optimizer_of_the_users_own_returns_whole_copies_of_the_weights():
    held, taken = [W, B, None, None, None], [KERNEL, BIAS, KERNEL, BIAS, BATCH]
    assert find_slots(held, taken, taken[:4], frozenset()) == [2, 3]
    assert find_slots(held, taken, taken[:2], frozenset()) == []  # It is given gradients.
    assert find_slots([W, None], [KERNEL, KERNEL], [KERNEL, KERNEL], frozenset()) == []


def test_an_argument_can_be_donated_for_a_result_like_it():
    program = programs.Program(is_function=True, argument_names=["params['w']", "cache.keys", "x"])
    results = [Part("params", KERNEL, W), Part("step[1]", BIAS), Part("step[2]", KERNEL)]
    assert find_donations(program, [KERNEL, BIAS, BATCH], [W, None, None], results) == [
        ("params", "params"), ("step[1]", "cache")]
    assert find_donations(program, [None, None, BATCH], [W, None, None], results) == []


@pytest.mark.parametrize("data, size", [([BIAS, KERNEL, BATCH], 32), ([layout(2, 16, 8, devices=2)], 32),
                                        ([layout(32, 8, devices=2)], 32), ([BIAS], 0)])
def test_the_batch(data, size):
    assert batch_among(data) == size


def test_results_are_named_by_their_outermost_place():
    for prefix in ("", "result"):
        paths = [prefix + path for path in ("[0]['w']", "['loss']", ".state.count", "")]
        assert programs.Program("f", is_function=True, result_paths=paths).names_of_results(4) == [
            "f[0]", "f['loss']", "f.state", "f"]


def test_what_has_changed_between_two_compilations():
    def change(is_function=True, **fields):
        before = programs.Call({"x": "f[1]"}, ["f[]"], {"n": 1}, lambda: len, 0)
        return programs.find_change(before, before._replace(**fields), is_function)

    assert change(types={"x": "f[2]"}, statics={"n": 2}) == {
        "change": programs.SHAPE, "argument": "x", "before": "f[1]", "after": "f[2]"}
    assert change(statics={"n": 2}) == {"change": programs.STATIC_ARGUMENT, "argument": "n"}
    assert change(types={"x": "f[1]", "y": "f[1]"}) == {"change": programs.STRUCTURE}
    assert change(function=lambda: max) == {"change": programs.NEW_FUNCTION}
    assert change(is_function=False, function=lambda: max) == {}
    assert change() == {"change": programs.UNKNOWN_CHANGE}


def test_arrays_have_the_users_names_and_optax_marks_its_own():
    adam = collections.namedtuple("Adam", "mu", module="optax._src.transform")
    state = {"params": [ArrayImpl()], "optimizer": adam({"w": ArrayImpl()})}
    names = name_arrays(UserCode())
    assert names[id(state["params"][0])][:2] == ("state['params'][0]", False)
    assert names[id(state["optimizer"].mu["w"])][:2] == ("state['optimizer'].mu['w']", True)


@pytest.mark.parametrize("kind", [property, staticmethod, classmethod])
def test_a_hook_leaves_alone_what_is_no_plain_function_in_this_version(kind):
    library = type("Library", (), {"call": kind(len)})
    before, facts = vars(library)["call"], Facts()
    switch = Switch("calls", facts)
    switch.run(lambda: wrap(library, "call", switch, lambda caller, given: None))
    assert vars(library)["call"] is before
    assert "no plain function" in facts[0]

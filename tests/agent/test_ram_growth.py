"""Why a process's RAM grows, in jobs on a stand-in for TensorFlow."""

import json
import subprocess
import sys
import textwrap
from unittest.mock import Mock

import pytest
from program import ENVIRONMENT, ROOT, STAND_IN, answer, codes, memlog, record_script

sys.path.insert(0, str(ROOT / "lib/record/agent"))

from memlog_agent.budget import JOB_BEGAN, Budget  # noqa: E402
from memlog_agent.container_lines import lines_that_add_to  # noqa: E402
from memlog_agent.host import machine_memory  # noqa: E402
from memlog_agent.line_leftovers import Spot, left_by_lines  # noqa: E402
from memlog_agent.malloc import Malloc  # noqa: E402
from memlog_agent.ram_growth import RamGrowth  # noqa: E402
from memlog_agent.system import System  # noqa: E402

MIB = 1 << 20
START = """\
import collections, ctypes, functools, gc, mmap, os, queue, signal, sys, threading
import numpy as np
import tensorflow as tf
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
def block(size=1 << 20): return b"x" * size
def native(size=1 << 20): return ctypes.memset(libc.malloc(size), 1, size)
class Box: pass
"""


def job(set_up, step, steps=48):
    """The step's first line is the one that ends in `# HERE`."""
    first, *others = textwrap.dedent(step).splitlines()
    body = textwrap.indent("\n".join(["tf.op()", first + "  # HERE", *others]), " " * 8)
    set_up = textwrap.indent(textwrap.dedent(set_up), " " * 4)
    return f"{START}def main():\n{set_up}\n    for step in range({steps}):\n{body}\nmain()\n"


def line_in(text):
    return f"train.py:{text[:text.index('# HERE')].count(chr(10)) + 1}"


def leaks_of(folder, text, *options, **more):
    record_script(folder, text, *options, **more)
    return answer("leaks", folder / "run.pb")


def walks_in(folder):
    lines = memlog("convert", folder / "run.pb", "--to", "jsonl", "-o", "-").stdout.splitlines()
    return [json.loads(line) for line in lines if b"heap_walk" in line]


@pytest.mark.parametrize("set_up, step, path, has_line", [
    ("seen = []", "seen.extend(np.random.rand(20000).tolist())", "seen", True),
    ("shards = {}", "shards[step] = block()", "shards", True),
    ("names = {}", "names.update((f'{step} {n:200}', None) for n in range(2000))", "names", True),
    ("log = {'loss': [], 'images': []}", "log['images'].append(np.ones(1 << 17))", "log['images']", True),
    ("box = Box(); box.inner = Box(); box.inner.rows = []", "box.inner.rows.append({'a': block()})", "box.inner.rows",
     True),
    ("Box.every = set()", "Box.every.add(block() + bytes([step]))", "Box.every", True),
    ("text = bytearray()", "text += block()", "text", True),
    ("joined = np.ones(1)", "joined = np.concatenate([joined, np.ones(1 << 20)])", "joined", True),
    ("load = functools.lru_cache(None)(lambda key: block())", "load(step)", "load", False),
    ("rows = []", "rows.append(np.array([block(), None]))", "rows", True),
    ("def make():\n    kept = []\n    return lambda x: kept.append(x)\nkeep = make()", "keep(block())", "keep.kept",
     False),
    ("import io; text = io.StringIO()", "text.write('x' * (1 << 20))", "text", True),
    ("texts = []", "texts.append(chr(0x1F600 + step) * (1 << 18))", "texts", True),
    ("waiting = queue.Queue()", "waiting.put(block())", "waiting", True),
    ("table = {n: [] for n in range(6)}", "table[step % 6].append(block())", "table", True)])
def test_a_container_is_named_by_its_path_with_the_line_that_adds_to_it(tmp_path, set_up, step, path, has_line):
    text = job(set_up, step)
    leaks = leaks_of(tmp_path, text)
    host = leaks["host"]
    assert (host["verdict"], leaks["cause"]["kind"], host["held_by"]) == ("growing", "container", path)
    assert host["shares"]["reachable"] > 0.6 and sum(host["shares"].values()) == pytest.approx(1, abs=0.01)
    assert host["source"] == line_in(text) or not has_line
    memlog("check", tmp_path / "run.pb", "--no-leaks", status=1)


def test_a_large_container_that_does_not_grow_is_not_blamed_and_nor_is_a_small_one_that_does(tmp_path):
    leaks = leaks_of(tmp_path, job("dataset = [block() for _ in range(200)]; losses = []",
                                   "native()\nlosses.append(step / 3)"))
    assert (leaks["cause"]["kind"], leaks["host"]["held_by"]) == ("native", None)
    assert leaks["host"]["shares"]["rest"] > 0.9


def test_a_librarys_container_is_named_by_its_module(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (tmp_path / "site-packages/plots.py").write_text("class Figures:\n    open = {}\n")
    leaks = leaks_of(tmp_path, job("sys.path.append('site-packages'); import plots",
                                   "plots.Figures.open[step] = block()"))
    assert leaks["host"]["held_by"] == "plots.Figures.open"
    assert b"a library's" in memlog("leaks", tmp_path / "run.pb").stdout


def test_a_list_that_only_another_thread_has_is_no_garbage(tmp_path):
    leaks = leaks_of(tmp_path, job("""
        inbox = queue.Queue()
        def work():
            kept = []
            while True:
                kept.append(inbox.get())
                inbox.task_done()
        threading.Thread(target=work, daemon=True).start()""", "inbox.put(block())\ninbox.join()"))
    assert (leaks["cause"]["kind"], leaks["host"]["shares"]["garbage"]) == ("container", 0)


def test_a_chain_of_any_length_is_weighed(tmp_path):
    leaks = leaks_of(tmp_path, job("last = None", "for _ in range(6000): last = (last, block(100))"))
    assert (leaks["cause"]["kind"], leaks["host"]["held_by"]) == ("container", "last")


@pytest.mark.parametrize("container, add", [
    ("collections.deque(maxlen=200)", "replay.append((block(), step))"), ("queue.Queue(200)", "replay.put(block())"),
    ("collections.deque(maxlen=200)", "state = block(1 << 19); replay.append((state, block(1 << 19)))"),
    ("functools.lru_cache(200)(lambda key: block())", "replay(step)")])
def test_a_buffer_of_python_objects_with_a_bound_is_no_leak(tmp_path, container, add):
    host = leaks_of(tmp_path, job(f"replay = {container}", add))["host"]
    assert (host["verdict"], host["bound_bytes"]) == ("stable", pytest.approx(200 * MIB, rel=0.06))
    memlog("check", tmp_path / "run.pb", "--no-leaks")


def test_a_bound_hides_no_leak_beside_it(tmp_path):
    text = job("replay = collections.deque(maxlen=60); kept = []",
               "kept.append(block())\nreplay.append(block(15 << 20))")
    host = leaks_of(tmp_path, text)["host"]
    assert (host["verdict"], host["held_by"], host["source"]) == ("growing", "kept", line_in(text))
    assert host["rss_bytes_per_step"] == pytest.approx(MIB, rel=0.05)


@pytest.mark.parametrize("step, verdict", [
    ("kept.append(block())\nif len(kept) > 500:\n    kept.pop(0)", "undecided"),
    ("if len(kept) < 500: kept.append(block())", "undecided"),
    ("if len(kept) % 10 == 0: print(end='')\nkept.append(block())", "growing"),
    ("kept.append(block())\nif len(kept) > 5:\n    print(end='')\nif step < 0: kept.clear()", "growing")])
def test_a_list_that_the_job_keeps_to_a_length_may_only_be_filling(tmp_path, step, verdict):
    assert leaks_of(tmp_path, job("kept = []", step))["verdict"] == verdict


OWNER = """
class Owner:
    def __init__(self): self.own, self.native = block(1 << 18), native()
    def __del__(self): libc.free(ctypes.c_void_p(self.native))
"""


@pytest.mark.parametrize("growing, advice, cured", [
    (("kept = collections.deque(maxlen=10 ** 9)", "kept.append(block())"), "Lower the bound of `kept`",
     ("kept = collections.deque(maxlen=10)", "kept.append(block())")),
    (("kept = []", "if len(kept) < 500: kept.append(block())"), "a deque with a maxlen",
     ("kept = collections.deque(maxlen=500)", "kept.append(block())")),
    ((OWNER + "kept = []", "kept.append(Owner())"), "`kept` grows too", (OWNER + "kept = []", "kept[:] = [Owner()]"))])
def test_the_advice_on_a_holder_settles_it(tmp_path, growing, advice, cured):
    assert leaks_of(tmp_path, job(*growing))["verdict"] != "stable"
    assert advice in " ".join(memlog("leaks", tmp_path / "run.pb").stdout.decode().split())
    assert leaks_of(tmp_path, job(*cured))["verdict"] == "stable"


CYCLE = "box = Box(); box.itself = box; box.data = block()"


def test_cycles_that_are_not_collected_yet_are_garbage_and_stay_uncollected(tmp_path):
    text = job("gc.disable(); gc.callbacks.append(lambda *given: print('collects'))", CYCLE) + "gc.callbacks.clear()"
    assert record_script(tmp_path, text).stdout == b""
    leaks = answer("leaks", tmp_path / "run.pb")
    assert (leaks["cause"]["kind"], leaks["host"]["held_by"]) == ("garbage", None)


def test_a_sawtooth_that_the_collector_keeps_level_is_no_growth(tmp_path):
    leaks = leaks_of(tmp_path, job("gc.disable()", CYCLE + "\nif step % 25 == 24: gc.collect()", steps=120))
    assert (leaks["verdict"], leaks["cause"]) == ("stable", None)


def test_shared_memory_counts(tmp_path):
    leaks = leaks_of(tmp_path, job("blocks = []", "blocks.append(mmap.mmap(-1, 1 << 20))\nblocks[-1].write(block())"))
    assert (leaks["host"]["held_by"], leaks["host"]["rss_bytes_per_step"]) == ("blocks", pytest.approx(MIB, rel=0.05))
    assert b"Close each block" in memlog("leaks", tmp_path / "run.pb").stdout


def test_one_block_of_shared_memory_that_is_being_filled_has_a_bound(tmp_path):
    host = leaks_of(tmp_path, job("ring = mmap.mmap(-1, 100 << 20)", "ring.write(block())"))["host"]
    assert (host["verdict"], host["bound_bytes"]) == ("stable", pytest.approx(100 * MIB, rel=0.05))


def test_shared_memory_that_is_being_filled_hides_no_leak(tmp_path):
    text = job("ring = mmap.mmap(-1, 200 << 20); kept = []", "kept.append(block())\nring.write(block(3 << 20))")
    assert leaks_of(tmp_path, text)["host"]["held_by"] == "kept"


def test_a_bound_says_nothing_of_members_that_grow(tmp_path):
    text = job("lists = collections.deque([[] for _ in range(4)], maxlen=100)",
               "lists[step % 4].append(block())\nlists.append(step)")
    assert leaks_of(tmp_path, text)["verdict"] == "growing"


def test_a_key_that_may_be_the_jobs_data_is_not_recorded(tmp_path):
    text = job("sessions = {'me@home:secret': [np.ones(9)]}", "sessions['me@home:secret'].append(block())")
    assert leaks_of(tmp_path, text)["host"]["held_by"] == "sessions[...]"
    assert b"secret" not in (tmp_path / "run.pb").read_bytes()


def test_a_walk_runs_no_code_of_a_metaclass_or_a_lazy_module(tmp_path):
    text = job("""
        class Loud(type):
            def __getattribute__(kind, name): return print(name) or super().__getattribute__(name)
        class Lazy(type(sys)):
            def __getattribute__(self, name): return print(name) or super().__getattribute__(name)
        sys.modules['lazy'] = Lazy('lazy')
        global Store
        Store = Loud('Store', (), {'__module__': 'lazy'})
        store = Store(); store.kept = []""", "store.kept.append(block())") + "del sys.modules['lazy']"
    assert record_script(tmp_path, text).stdout == b""
    assert answer("leaks", tmp_path / "run.pb")["host"]["held_by"] == "store.kept"


def test_a_thread_with_a_small_stack_can_be_walked_from(tmp_path):
    text = job("kept = []", "kept.append(block())").replace(
        "\nmain()", "\nthreading.stack_size(96 << 10); threading.Thread(target=main).start()")
    assert leaks_of(tmp_path, text)["host"]["held_by"] == "kept"


def leaks_under_tcmalloc(folder, text):
    (folder / "train.py").write_text(text)
    memlog("record", "--", "env", "LD_PRELOAD=libtcmalloc_minimal.so.4", sys.executable, "train.py", cwd=folder,
           env=STAND_IN)
    return answer("leaks", folder / "run.pb")


def test_under_another_malloc_what_cannot_be_measured_is_null(tmp_path):
    leaks = leaks_under_tcmalloc(tmp_path, job("pass", "native()"))
    assert (leaks["verdict"], leaks["cause"], codes(leaks)) == ("growing", None, ["other_malloc"])
    assert (leaks["host"]["shares"]["kernel_cache"], leaks["host"]["shares"]["fragmentation"]) == (None, None)
    assert leaks_under_tcmalloc(tmp_path, job("kept = []", "kept.append(block())"))["host"]["held_by"] == "kept"


def test_a_job_whose_ram_is_level_is_never_walked(tmp_path):
    text = job("kept = []", "kept.append(block(30 << 20 if step in (1, 20) else 100))", steps=200)
    assert leaks_of(tmp_path, text)["verdict"] == "stable"
    assert walks_in(tmp_path) == []


def test_loops_that_each_rise_once_are_never_walked(tmp_path):
    loops = "".join(f"for step in range(20):\n    tf.op()\n    if step == 9: kept{n} = block(30 << 20)\n"
                    for n in range(5))
    record_script(tmp_path, START + loops)
    assert walks_in(tmp_path) == []


def test_a_walks_own_memory_is_neither_growth_nor_the_peak(tmp_path):
    text = job("nest = [[[] for _ in range(900)] for _ in range(1000)]; kept = []",
               "kept.append(block(1 << 20 if step < 16 else 1))", steps=80)
    text += "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    with_walks = int(record_script(tmp_path, text).stdout) * 1024
    host = answer("leaks", tmp_path / "run.pb")["host"]
    assert len(walks_in(tmp_path)) >= 2
    assert (host["verdict"], host["peak_rss_bytes"] < with_walks - MIB) == ("stable", True)
    memlog("check", tmp_path / "run.pb", "--max-rss", str(host["peak_rss_bytes"]))


def test_the_job_collects_when_it_would_have(tmp_path):
    text = job("gc.collect(); kept = []", "kept.append([block(), [[] for _ in range(200)]])", steps=200)
    text += "print(gc.get_stats()[1]['collections'] - EARLIER)"
    text = text.replace("def main", "EARLIER = gc.get_stats()[1]['collections']\ndef main")
    recorded = int(record_script(tmp_path, text).stdout)
    plain = subprocess.check_output([sys.executable, "train.py"], cwd=tmp_path, env={**ENVIRONMENT, **STAND_IN})
    assert recorded == int(plain) > 0 and len(walks_in(tmp_path)) >= 2


def test_the_cause_is_known_when_stop_after_ends_the_job(tmp_path):
    leaks = leaks_of(tmp_path, job("kept = []", "kept.append(block())", steps=10 ** 6), "--stop-after", "30")
    assert leaks["host"]["held_by"] == "kept"


def test_oom_gives_the_cause_that_leaks_does_for_a_job_that_was_killed(tmp_path):
    text = job("kept = []", "kept.append(block(8 << 20))\nif step == 40: os.kill(os.getpid(), signal.SIGKILL)")
    leaks = leaks_of(tmp_path, text, status=137)
    failure = answer("oom", tmp_path / "run.pb")["failures"][0]
    assert (failure["cause"], failure["growth_cause"]) == ("host_memory", leaks["cause"])
    assert leaks["cause"]["source"] == line_in(text)


RISE = """
import time
for step in range(OPS): tf.op()
time.sleep(1)
kept = []
for _ in range(60):
    kept.append(block(4 << 20))
    time.sleep(0.03)
"""
KILL = "os.kill(os.getpid(), signal.SIGKILL)"


@pytest.mark.parametrize("ops", [0, 20])
def test_a_job_that_is_killed_while_it_loads_data_has_its_last_rise(tmp_path, ops):
    done = record_script(tmp_path, f"{START}OPS = {ops}{RISE}{KILL}", status=137)
    host = answer("leaks", tmp_path / "run.pb")["host"]
    assert (host["verdict"], host["peak_rss_bytes"] > 100 * MIB) == ("undecided", True)
    assert answer("oom", tmp_path / "run.pb")["failures"][0]["cause"] == "host_memory"
    assert b"do that in parts" in memlog("oom", tmp_path / "run.pb").stdout and b"no full trace" not in done.stderr


def test_a_job_that_loads_its_data_in_parts_stays_under_the_limit_that_killed_it(tmp_path):
    limit = f"\n    if int(open('/proc/self/statm').read().split()[1]) * mmap.PAGESIZE > 250 << 20: {KILL}"
    whole = f"{START}OPS = 20{RISE.rstrip()}{limit}"
    record_script(tmp_path, whole, status=137)
    assert b"do that in parts" in memlog("oom", tmp_path / "run.pb").stdout
    assert leaks_of(tmp_path, whole + "\n    if len(kept) == 10: kept.clear()")["verdict"] == "stable"


@pytest.mark.parametrize("name, causes", [("SIGKILL", ["host_memory"]), ("SIGTERM", [])])
def test_a_workers_last_rise_counts_if_its_parent_sees_sigkill(tmp_path, name, causes):
    work = f"{RISE}os.kill(os.getpid(), signal.{name})"
    record_script(tmp_path, f"{START}import multiprocessing\nOPS = 20\n"
                  f"worker = multiprocessing.Process(target=exec, args=({work!r}, globals()))\n"
                  "worker.start()\nworker.join()")
    assert [each["cause"] for each in answer("oom", tmp_path / "run.pb")["failures"]] == causes
    assert (b"a signal ended" in b" ".join(memlog("oom", tmp_path / "run.pb").stdout.split())) == (not causes)


def test_a_leak_is_no_bookkeeping_because_its_steps_numbers_are_far_apart(tmp_path):
    text = job("pass", "print('step', 50000 * step, flush=True)\nctypes.pythonapi.Py_IncRef(ctypes.py_object("
               "tf.op('MatMul', 1 << 19)))")
    assert leaks_of(tmp_path, text, "--step-marker", r"step (\d+)")["leaked_bytes"] > 20 * MIB


def test_what_one_spot_makes_and_others_free_is_left_by_no_line():
    def left(*gains):
        return left_by_lines({Spot(1, "job.py", line, offset): gain for offset, (line, gain) in enumerate(gains)})

    assert left((1, 2 * MIB), (2, MIB), (2, -2 * MIB)) == {("job.py", 2): MIB}
    assert left((1, 2 * MIB), (2, MIB), (3, -3 * MIB)) == {}
    assert left((1, MIB), (2, MIB), (2, -MIB)) == {("job.py", 1): MIB}


@pytest.mark.parametrize("end", ["", "os._exit(0)"])
def test_a_rise_that_the_job_survives_is_no_growth(tmp_path, end):
    host = leaks_of(tmp_path, f"{START}OPS = 20{RISE}{end}")["host"]
    assert (host["verdict"], host["peak_rss_bytes"] > 100 * MIB) == ("stable", True)


def test_an_array_that_another_thread_resizes_can_be_walked(tmp_path):
    text = job("""
        sys.setswitchinterval(1e-5)
        kept, is_over = [], threading.Event()
        def resize():
            arrays = [np.ones(1 << 16)]
            while not is_over.is_set():
                arrays[0].resize(len(arrays[0]) ^ 1)
        threading.Thread(target=resize).start()""", "kept.append(block())\nif step == 47: is_over.set()")
    assert b"Traceback" not in record_script(tmp_path, text).stderr and len(walks_in(tmp_path)) >= 2


def test_measuring_ends_when_the_ram_is_level_and_begins_again_when_it_rises(monkeypatch):
    clock = iter(range(1, 1000))
    monkeypatch.setattr(System, "monotonic", lambda: JOB_BEGAN + next(clock))
    host, loop = Mock(level=0), Mock(has_inner=False, iterations=0)
    growth = RamGrowth(Mock(), Mock(), host)

    def is_measuring_after(levels):
        for host.level in levels:
            loop.iterations += 1
            growth.on_iteration(loop)
        return growth.is_measuring

    assert is_measuring_after([0] * 7 + [MIB, 2 * MIB, 3 * MIB]) and is_measuring_after([3 * MIB] * 9)
    assert not is_measuring_after([3 * MIB] * 2)
    assert is_measuring_after([4 * MIB])


def test_of_several_processes_leaks_takes_the_one_whose_ram_grows(tmp_path):
    text = job("kept = []; is_child = os.fork() == 0", "kept.append(block(1 if is_child else 1 << 20))")
    leaks = leaks_of(tmp_path, text + "try: os.wait()\nexcept OSError: pass")
    assert leaks["host"]["held_by"] == "kept"


@pytest.mark.parametrize("source, lines", [
    ("kept.append(1)\nprint(kept)\nother.append(2)", [1]), ("x = kept[0]\nself.kept[1] = x", [2]),
    ("kept = []\nkept = kept + [1]\nkept += [2]", [2, 3]), ("other.append(kept)\nother[0] = kept", []),
    ("kept['a'].append(1)\nx = 'kept'", [1])])
def test_the_lines_that_add_to_a_name(source, lines):
    assert lines_that_add_to("kept", compile(source, "", "exec")) == lines


def test_a_budget_allows_its_share_of_the_time_or_its_least():
    budget = Budget(share=0, least=5)
    budget.spent = 3
    assert (budget.allows(2), budget.allows(2.1), Budget(share=1e9).allows(10)) == (True, False, True)


def test_the_figures_of_an_old_malloc_are_followed_past_4_gib():
    malloc = Malloc()
    malloc._bits = 32
    assert [malloc._nearest(wrapped, before) for wrapped, before in [(5, (1 << 32) - 5), ((1 << 32) - 5, 1 << 32),
                                                                     (3 << 30, 0)]] == [(1 << 32) + 5, (1 << 32) - 5,
                                                                                        3 << 30]


@pytest.mark.parametrize("groups, limits", [
    ("0::/job/step", {"job/memory.max": "1000", "job/step/memory.max": "max"}), ("0::/", {"memory.max": "1000"}),
    ("4:memory:/slurm/job\n3:cpu:/", {"memory/slurm/job/memory.limit_in_bytes": "1000"})])
def test_the_machines_memory_is_the_least_that_any_group_allows(tmp_path, groups, limits):
    files = {"proc/self/cgroup": groups, **{"sys/fs/cgroup/" + name: text for name, text in limits.items()}}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert machine_memory(str(tmp_path)) == 1000

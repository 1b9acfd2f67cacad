"""The agent changes nothing that the job can see, whatever the job does."""

import re
import shlex
import shutil
import subprocess
import sys

import pytest
from program import ROOT, STAND_IN, answer, codes, growing, memlog, record_script

IMPORT = "import tensorflow as tf\n"
LEAK = "kept = []\nfor _ in range(20):\n  kept.append(tf.op(size=1 << 19))\n"


def test_it_calls_nothing_that_the_job_has_replaced(tmp_path):
    done = record_script(tmp_path, """
        import builtins, ctypes, dis, gc, inspect, os, sys, threading, time, traceback, types, weakref
        import tensorflow as tf
        from tensorflow.python.ops.resource_variable_ops import ResourceVariable
        called, replaced = [], []

        def replace(module, name, real):
            def stand_in(*given, **named):
                caller = frame_at(1).f_code.co_filename
                if "memlog_agent" in caller:
                    called.append(name)
                return real(*given, **named)
            replaced.append((module, name, real))
            setattr(module, name, stand_in)

        frame_at = sys._getframe
        originals = [time.monotonic, os.open, os.getcwd]
        for module in os, os.path, sys, time, gc, dis, inspect, threading, traceback, weakref, ctypes:
            for name, real in list(vars(module).items()):
                if isinstance(real, (types.FunctionType, types.BuiltinFunctionType)):
                    replace(module, name, real)
        for name in "open", "print":
            replace(builtins, name, getattr(builtins, name))
        # As freezegun and pyfakefs do.
        for module in list(sys.modules.values()):
            for name, real in list(vars(module).items()):
                if any(real is each for each in originals):
                    replace(module, name, real)

        def train():
            kept = []
            for _ in range(20):
                kept.append(tf.op(size=1 << 19))
                ResourceVariable("dropped", 8)
        train()
        print(called, len(replaced) > 300)
    """)
    assert done.stdout == b"[] True\n"
    assert growing(answer("leaks", tmp_path / "run.pb"))[0]["held_by"] == "kept"


def test_the_frames_of_this_python_are_read_and_left_alone():
    subprocess.run([sys.executable, "-B", ROOT / "tests/agent/check_frames.py"], check=True)


@pytest.mark.parametrize("kind", ["TimeoutError", "ValueError", "Expired"])
def test_an_exception_from_another_thread_always_reaches_the_job(tmp_path, kind):
    done = record_script(tmp_path, f"""
        import ctypes, sys, threading, time
        import tensorflow as tf
        class Expired(Exception):
            def __init__(self):
                super().__init__("time is up")
        sys.setswitchinterval(1e-4)
        main, caught, kept, gate = threading.get_ident(), 0, [], threading.Lock()
        def send():
            while gate.acquire():
                time.sleep(0.002)
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(main), ctypes.py_object({kind}))
        # One thread for all, so that no exception lands in threading's own code.
        gate.acquire()
        threading.Thread(target=send, daemon=True).start()
        for _ in range(60):
            give_up_at = time.monotonic() + 10
            try:
                gate.release()
                while time.monotonic() < give_up_at:
                    kept.append(tf.op())
            except {kind}:
                caught += 1
        print(caught)
    """)
    assert done.stdout == b"60\n" and b"failed" not in done.stderr


def test_a_job_that_reaches_the_recursion_limit_keeps_its_hooks(tmp_path):
    record_script(tmp_path, IMPORT + "def descend():\n  tf.op()\n  descend()\ntry:\n  descend()\n"
                  "except RecursionError:\n  pass\n" + LEAK)
    leaks = answer("leaks", tmp_path / "run.pb")
    assert "agent_failed" not in codes(leaks) and growing(leaks)[0]["held_by"] == "kept"


def test_an_asynchronous_tensor_is_asked_nothing(tmp_path):
    done = record_script(tmp_path, IMPORT + "tf.pywrap_tfe.TFE_ToDlpackCapsule = print\n"
                         "tf.ops.EagerTensor._shape_tuple = print\ntf.pywrap_tfe.TFE_NewExecutor(True)\n" + LEAK)
    assert done.stdout == b"" and growing(answer("leaks", tmp_path / "run.pb"))


@pytest.mark.parametrize("file, name, hook", [
    ("python/framework/constant_op.py", "convert_to_eager_tensor", "constants"),
    ("python/pywrap_tfe.py", "TFE_Py_Execute", "function calls"),
    ("python/ops/resource_variable_ops.py", "_init_from_args", "variables"),
    ("python/framework/ops.py", "_create_op_helper", "graph nodes")])
def test_a_missing_name_costs_only_its_own_hook_and_the_recording_says_so(tmp_path, file, name, hook):
    shutil.copytree(STAND_IN["PYTHONPATH"], tmp_path / "site-packages")
    path = tmp_path / "site-packages/tensorflow" / file
    path.write_text(path.read_text().replace(name, "renamed"))
    done = record_script(tmp_path, IMPORT + LEAK, env={"PYTHONPATH": str(tmp_path / "site-packages")})
    assert done.stderr.count(b" failed") == 1
    leaks = answer("leaks", tmp_path / "run.pb")
    assert (growing(leaks)[0]["source"], growing(leaks)[0]["held_by"], codes(leaks)) == (
        "train.py:4", "kept", ["agent_failed"])
    assert f"for {hook} " in leaks["warnings"][0]["message"] and name in leaks["warnings"][0]["message"]


def test_it_imports_nothing_from_the_scripts_folder_that_the_job_would_not(tmp_path):
    script = "import dis, json, numpy, sys, weakref\nbefore = set(sys.modules)\n" + IMPORT + LEAK + (
        "print([name for name in set(sys.modules) - before if 'memlog' not in name and 'tensorflow' not in name])")
    assert record_script(tmp_path, script).stdout == b"[]\n"


@pytest.mark.parametrize("file", ["struct.py", "ctypes/__init__.py"])
@pytest.mark.parametrize("command", ["tools/prepare.py", "link.py", "-m prepare", "-c 'import prepare'"])
def test_a_module_beside_a_script_wins_over_one_that_the_agent_has_loaded(tmp_path, file, command):
    tools, name = tmp_path / "tools", file.removesuffix(".py").partition("/")[0]
    (tools / file).parent.mkdir(parents=True)
    (tools / file).write_text("whose = 'mine'")
    (tools / "prepare.py").write_text(f"import {name}; print({name}.whose)")
    (tmp_path / "link.py").symlink_to(tools / "prepare.py")
    done = memlog("record", "--", sys.executable, *shlex.split(command), status=2,
                  cwd=tools if command.startswith("-") else tmp_path)
    assert done.stdout == b"mine\n"


def test_the_core_does_not_import_the_adapter():
    core = sorted((ROOT / "lib/record/agent/memlog_agent").glob("*.py"))
    assert [path.name for path in core if re.search(r"from \.(tensorflow|jax)", path.read_text())] == []

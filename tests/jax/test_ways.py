"""Arrays that are made, shared or lost in less usual ways; programs that are compiled again; failures and profiles."""

import subprocess

import pytest
from conftest import in_ci, line_of, words_of
from program import answer, growing

MIB = 1 << 20
# Why JAX compiles, what memlog says has changed, and a word of its remedy.
REASONS = {"shape": ("`x` changes, as from float32[20,64] to float32[21,64]", "Pad the inputs"),
           "static": ("the static argument `scale` changes", "out of static_argnums"),
           "structure": ("the structure of its arguments changes", "lists and dicts the same"),
           "function": ("it is a new function each time", "Define the function once"),
           "ops": ("a shape changes, as from float32[20,64] to float32[21,64]", "Pad the inputs")}


@pytest.mark.parametrize("way", in_ci(["viewed", "fetched", "copied", "shard", "ahead", "effects", "prefetched"],
                                      core=["fetched", "ahead", "effects"]))
def test_a_leak_is_found(record, way):
    (site,) = growing(answer("leaks", record("ways.py", way)))
    assert (site["source"], site["held_by"]) == (line_of("ways.py", way), "kept")
    # No hook sees a shard outlive its array, so the first few are found at once.
    assert site["bytes_per_step"] == pytest.approx(MIB, rel=0.2 if way == "shard" else 0)


@pytest.mark.core
def test_one_leaf_of_the_state_leaks_and_not_the_rest(record):
    (site,) = growing(answer("leaks", record("ways.py", "leaf")))
    assert (site["source"], site["held_by"], site["shape"]) == (line_of("ways.py", "leaf"), "kept", [512, 512])
    assert (site["bytes"], site["bytes_per_step"], site["bytes_per_iteration"]) == (24 * MIB, MIB, MIB)


@pytest.mark.parametrize("way", in_ci(["aliased", "deleted", "assembled", "losses", "bounded", "gathered"],
                                      core=["aliased", "deleted"]))
def test_what_is_no_leak(record, way):
    summary = answer("summary", record("ways.py", way))
    assert (summary["leaked_bytes"], summary["verdict"] == "growing") == (0, False)
    if way not in ("bounded", "gathered"):
        assert summary["allocators"][0]["peak_bytes"] < 3.1 * MIB


def test_a_leak_of_numpy_arrays_is_found_in_the_first_steps(record):
    host = answer("leaks", record("ways.py", "on_host"))["host"]
    assert (host["verdict"], host["held_by"]) == ("growing", "kept")


@pytest.mark.parametrize("reason", in_ci(REASONS, core=["static"]))
def test_recompiling_is_the_cause_and_the_remedy_ends_it(record, reason):
    change, remedy = REASONS[reason]
    path = record("recompiling.py", reason)
    leaks = answer("leaks", path)
    assert leaks["verdict"] == "growing"
    assert (leaks["cause"]["kind"], leaks["cause"]["source"], leaks["cause"]["change"]) == (
        "retracing", line_of("recompiling.py", reason), change)
    assert remedy in words_of("leaks", path)
    assert answer("leaks", record("recompiling.py", reason, "mended"))["verdict"] == "stable"


def test_clearing_the_caches_frees_the_programs_of_models_that_are_gone(record):
    path = record("recompiling.py", "models")
    if answer("leaks", path)["verdict"] != "growing":
        pytest.skip("this JAX lets them go by itself")
    assert "jax.clear_caches()" in words_of("leaks", path)
    assert answer("leaks", record("recompiling.py", "models", "mended"))["verdict"] != "growing"


def test_a_failure_has_its_line(record):
    path = record("ways.py", "too_large", status=1)
    (failure,) = answer("oom", path)["failures"]
    assert (failure["framework"], failure["requested_bytes"]) == ("jax", 4 << 48)
    assert failure["source"].endswith(line_of("ways.py", "too_large"))


@pytest.mark.core
def test_jaxs_own_profile_is_read_and_has_no_line_of_the_agents(record, tmp_path):
    record("ways.py", "profiled")
    kernels = answer("kernels", tmp_path / "memory.prof")["kernels"]
    assert [(each["source"], each["allocated_bytes"]) for each in kernels] == [
        (line_of("ways.py", "profiled"), 3 * MIB)]


def test_stop_after_spares_what_orbax_and_flax_have_saved(record, tmp_path, python):
    if subprocess.run([python, "-c", "import flax"], capture_output=True).returncode != 0:
        pytest.skip("this Python has no Flax")
    subprocess.run([python, "saving.py", "15", "trained"], cwd=tmp_path, check=True)
    saved = {file: file.read_bytes() for file in (tmp_path / "trained").rglob("*") if file.is_file()}
    for folder in "trained", "new":
        path = record("saving.py", 15, folder, options=["--stop-after", 8])
        assert answer("summary", path)["step_count"] == 8
    assert saved and {file: file.read_bytes() for file in saved} == saved
    assert all((tmp_path / "new" / name).is_dir() for name in ["plain", "standard", "managed/2", "flax/checkpoint_1"])

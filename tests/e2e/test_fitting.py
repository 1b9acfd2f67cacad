"""Roles, XLA's block and forecasts, on real recordings."""

import pytest
from program import DATA, answer, memlog, record_script

FITTING = DATA / "fitting"
RECORDINGS = sorted([*FITTING.glob("*.pb.zst"), *(DATA / "agent").glob("*.pb.zst"), *(DATA / "recorded").glob("*.zst")])
# What Keras's own variables add up to.
VARIABLES = {"weights": 3_508_904, "optimizer": 7_017_820}


def dense(batch):
    return FITTING / f"dense-xla-{batch}.pb.zst"


def roles_of(peak):
    return {row["role"]: row["bytes"] for row in peak["roles"]}


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.name)
def test_every_grouping_adds_up_to_the_peak(path):
    peaks = answer("peak", path)["peaks"]
    groupings = {by: answer("kernels", path, "--by", by)["kernels"] for by in ("kernel", "layer", "role")}
    assert len({sum(row["allocated_bytes"] for row in rows) for rows in groupings.values()}) == 1
    for peak in peaks:
        shares = {by: [row for row in rows if row["allocator"] == peak["allocator"] and row["bytes_at_peak"]]
                  for by, rows in groupings.items()}
        assert {sum(row["bytes_at_peak"] for row in rows) for rows in shares.values()} == {peak["peak_bytes"]}
        assert {row["kernel"]: row["bytes_at_peak"] for row in shares["role"]} == roles_of(peak)


@pytest.mark.parametrize("batch", [8, 32, 256])
def test_variables_are_what_keras_says(batch):
    roles = roles_of(answer("peak", dense(batch))["peaks"][0])
    assert {role: roles[role] for role in VARIABLES} == pytest.approx(VARIABLES, abs=100)
    assert answer("summary", dense(batch))["batch_size"] == batch


@pytest.mark.parametrize("stream", ["delimited", "text", "jsonl"])
def test_the_block_and_the_limit_survive_conversion(stream):
    path = FITTING / "dense-leak.pb.zst"
    converted = memlog("convert", path, "--to", stream).stdout
    assert answer("peak", stdin=converted) == answer("peak", path)
    assert answer("forecast", stdin=converted)["limit_bytes"] == 250 << 20


def test_the_forecast_holds_against_the_real_run():
    forecast = answer("forecast", dense(8), dense(32), "--batch", 256)
    real = answer("peak", dense(256))["peaks"][0]
    assert forecast["requested_peak_bytes"] == pytest.approx(real["peak_bytes"] - roles_of(real)["padding"], rel=0.05)
    assert forecast["low_bytes"] <= real["peak_bytes"] <= forecast["high_bytes"] <= 2 * forecast["low_bytes"]


def without_newer_records(path, folder):
    lines = memlog("convert", path, "--to", "text").stdout.splitlines(keepends=True)
    older = folder / (path.name + ".txt")
    older.write_bytes(b"".join(line for line in lines if b"__LOG_MEMORY__" in line or b" trace {" in line))
    return older


def test_recordings_without_the_agent_need_only_their_batch_sizes(tmp_path):
    runs = [without_newer_records(dense(batch), tmp_path) for batch in (32, 256)]
    forecast = answer("forecast", *runs, "--batch-sizes", "32,256", "--batch", 256)
    assert forecast["peak_bytes"] == pytest.approx(answer("peak", dense(256))["peaks"][0]["peak_bytes"], rel=0.01)


def test_a_block_without_parts_is_warned_of_only_where_it_could_matter():
    def codes(*arguments):
        return [warning["code"] for warning in answer("forecast", *arguments, "--batch-sizes", "8,32")["warnings"]]
    assert "opaque_block" in codes(dense("8-no-dump"), dense("32-no-dump"), "--limit", "400MiB")
    assert "opaque_block" not in codes(dense("8-no-dump"), dense("32-no-dump"), "--batch", 40)
    assert "opaque_block" not in codes(dense(8), dense(32), "--limit", "400MiB")


def test_options_take_both_names_of_the_cpus_allocator():
    for name in ("CPU_bfc", "bfc_cpu_allocator_for_gpu"):
        assert answer("peak", dense(8), "--allocator", name)["peaks"][0]["allocator"] == "bfc_cpu_allocator_for_gpu"
        assert answer("check", dense(8), "--max-peak", f"{name}=1MiB", status=1)["rules"][0]["status"] == "failed"


# It does what XLA does: it reads the process's own environment, dumps, and then asks for the block.
COMPILES = f"""
    import ctypes, os, re, shutil
    BEFORE
    import tensorflow as tf
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_char_p
    flags = (getenv(b"XLA_FLAGS") or b"").decode()
    print(os.environ.get("XLA_FLAGS"), "--mine" in flags)
    for folder in re.findall(r"--xla_dump_to='?([^' ]*)", flags):
        os.makedirs(folder, exist_ok=True)
        shutil.copy({str(FITTING / "softmax.hlo.pb")!r}, folder + "/module_0.cpu_after_optimizations.hlo.pb")
        open(folder + "/module_0.ll", "w").close()
    tf.call("__inference_attend_1", BLOCK)
"""


def record_compilation(folder, *options, before="", env=None):
    buffers = answer("peak", FITTING / "softmax.pb.zst")["peaks"][0]["buffers"]
    script = COMPILES.replace("BEFORE", before).replace("BLOCK", str(buffers[0]["requested_bytes"]))
    (folder / "tmp").mkdir()
    printed = record_script(folder, script, *options, env={"TMPDIR": str(folder / "tmp"), **(env or {})}).stdout
    assert list((folder / "tmp").iterdir()) == []
    return printed.decode().split(), answer("peak", folder / "run.pb")["peaks"][0]["buffers"][0]["parts"]


@pytest.mark.parametrize("before, env", [("", {"XLA_FLAGS": "--mine"}), ("os.environ['XLA_FLAGS'] = '--mine'", {}),
                                         ("os.environ.setdefault('XLA_FLAGS', '--mine')", {})])
def test_record_reads_the_dump_beside_the_users_flags(tmp_path, before, env):
    printed, parts = record_compilation(tmp_path, before=before, env=env)
    assert printed == ["--mine", "True"]
    assert ("MatMul", [512, 1024]) in [(part["kernel"], part["shape"]) for part in parts]


def test_the_dump_needs_no_agent(tmp_path):
    assert record_compilation(tmp_path, "--no-agent")[1]


def test_a_folder_of_the_users_keeps_its_files(tmp_path):
    assert record_compilation(tmp_path, env={"XLA_FLAGS": f"--xla_dump_to={tmp_path}/dump"})[1]
    assert len(list((tmp_path / "dump").iterdir())) == 2


def test_the_dump_can_be_left_out(tmp_path):
    assert record_compilation(tmp_path, "--no-xla-dump") == (["None", "False"], None)

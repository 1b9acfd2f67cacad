"""Advice must fit the job: what it is doing, what it has set, and how large its request is."""

import json
import re

import pytest
from program import DATA, answer, memlog

JAX_ERROR = "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying to allocate 2.00GiB.\n"


def text(name):
    return (DATA / "failures" / f"{name}.txt").read_text()


def oom(paste):
    return answer("oom", stdin=paste.encode())


def only_failure(paste):
    [failure] = oom(paste)["failures"]
    return failure


def advice(paste):
    return " ".join(only_failure(paste)["advice"])


def words(paste):
    return " ".join(memlog("oom", stdin=paste.encode()).stdout.decode().split())


def conv_error(batch, program=""):
    return (f"ResourceExhaustedError: OOM when allocating tensor with shape[{batch},64,2048,2048] and type float\n"
            f"  [[{{{{node net/conv/Conv2D}}}}]] {program}\n")


def frame(function, code, file="job.py"):
    return f'Traceback (most recent call last):\n  File "/srv/{file}", line 9, in {function}\n    {code}\n'


@pytest.mark.parametrize("before, program", [
    (frame("main", "y = model.predict(x)"), ""),
    (frame("evaluate", "y = model(x)", "train.py"), ""),
    (frame("main", "y = model(x)", "run_inference.py"), ""),
    ("$ python -u predict.py cats/\n", ""),
    ("Cell In[3], line 1\n----> 1 model.evaluate(x, y)\n", ""),
    ("Epoch 1/5\n" + frame("main", "model.fit(x, y)"), "[Op:__inference_test_function_90]")])
def test_a_job_that_predicts_has_no_backward_pass(before, program):
    assert advice(before + conv_error(32, program)).startswith("Predict or evaluate fewer than 32")
    assert advice(before + conv_error(1, program)).startswith("The batch size is already 1.")
    assert not re.search("recompute|mixed", advice(before + conv_error(1, program)))


def test_only_a_job_that_trains_is_told_to_recompute():
    assert "recompute" not in advice(conv_error(32))
    assert "recompute" in advice(frame("predict", "y = net(x)") + conv_error(32, "[Op:__inference_train_function_9]"))
    assert "mixed" not in advice(frame("train", "step()") + conv_error(32).replace("float", "half"))


@pytest.mark.parametrize("start", [
    "Query 2/7: kelp (length 2874)", "pipeline.py:266] Calculating bucket size for input with 2874 tokens.",
    "model.py:166] Running predict with shape(feat) = {'aatype': (4, 2874), 'seq_length': (4,)}"])
@pytest.mark.parametrize("error", [JAX_ERROR, "Failed to allocate request for 2.00GiB (2147483648B) on device\n"])
def test_one_sequence_has_no_batch(start, error):
    assert "one prediction, of length 2874" in words(f"{start}\n{error}")
    said = advice(f"{start}\n{error}")
    assert "shorter sequence" in said and "larger GPU" in said and not re.search("batch|recompute|FRACTION", said)


@pytest.mark.parametrize("setting, named", [
    ("", ["XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"]),
    ("export XLA_PYTHON_CLIENT_MEM_FRACTION=0.5", ["XLA_PYTHON_CLIENT_MEM_FRACTION"]),
    ("XLA_CLIENT_MEM_FRACTION=.5 python job.py", ["XLA_CLIENT_MEM_FRACTION"]),
    ("export XLA_CLIENT_MEM_FRACTION=0.95", []),
    ("export XLA_PYTHON_CLIENT_ALLOCATOR=platform", [])])
def test_the_fraction_has_the_name_that_the_job_uses(setting, named):
    assert re.findall(r"\w+_FRACTION", advice(f"{setting}\n[rank0]: {JAX_ERROR}")) == named


def test_a_setting_under_the_error_gives_the_name_too():
    assert "XLA_PYTHON" not in advice(JAX_ERROR + "My settings:\nXLA_CLIENT_MEM_FRACTION=0.5\n")


def test_unified_memory_is_never_to_be_cut_to_a_part_of_the_gpu():
    said = advice("ENV TF_FORCE_UNIFIED_MEMORY=true\nENV XLA_CLIENT_MEM_FRACTION=3.2\n" + JAX_ERROR)
    assert "from 3.2" in said and "0.95" not in said


@pytest.mark.parametrize("status", ["CUDA_ERROR_OUT_OF_MEMORY: out of memory", "HIP_ERROR_OutOfMemory"])
def test_refused_unified_memory_is_the_hosts(status):
    paste = text("unified-memory").replace("CUDA_ERROR_OUT_OF_MEMORY: out of memory", status)
    assert only_failure(paste)["cause"] == "host_memory"
    assert "refused 6 times" in words(paste) and "more RAM" in advice(paste) and "-smi" not in words(paste)
    survived = oom("".join(paste.splitlines(True)[:7]))
    assert (survived["failures"], survived["nonfatal"][0]["kind"]) == ([], "unified_refused")


@pytest.mark.parametrize("variable", ["XLA_PYTHON_CLIENT_MEM_FRACTION", "XLA_CLIENT_MEM_FRACTION"])
@pytest.mark.parametrize("wording", [
    "CUDA driver ran out of memory trying to instantiate CUDA graph with 57 nodes and 0 conditionals",
    "Underlying backend ran out of memory trying to instantiate graph with 57 nodes and 0 conditionals",
    "Underlying backend ran out of memory trying to instantiate command buffer with 57"])
def test_a_graph_finds_no_room_outside_the_pool(wording, variable):
    paste = re.sub("CUDA driver ran.*?conditionals", wording, text("cuda-graph"))
    first, second, _ = only_failure(paste.replace("XLA_PYTHON_CLIENT_MEM_FRACTION", variable))["advice"]
    assert "XLA_FLAGS=--xla_gpu_enable_command_buffer=" in first and f"lower {variable}" in second


def test_tensorflow_has_no_fraction_to_lower_for_a_graph():
    said = advice("ResourceExhaustedError: " + text("cuda-graph").splitlines()[1].split("EXHAUSTED: ")[1])
    assert "command_buffer" in said and "ALLOW_GROWTH" in said and "FRACTION" not in said


def test_the_drivers_own_words_about_a_graph_are_enough():
    assert "command_buffer" in advice("INTERNAL: Failed to instantiate CUDA graph:CUDA_ERROR_OUT_OF_MEMORY\n")


def test_a_job_that_catches_its_errors_fails_many_times():
    lines = text("later-driver-failures").splitlines(True)
    assert [failure["line"] for failure in oom("".join(lines))["failures"]] == [4, 10, 17]
    assert [failure["line"] for failure in oom("".join(lines[4:]))["failures"]] == [6, 13]
    graph, progress = lines[9], lines[4]
    assert len(oom(graph + progress + graph.replace("33 nodes", "34 nodes"))["failures"]) == 2
    assert len(oom(graph + progress + graph)["failures"]) == 1
    assert len(oom(graph + frame("main", "run()") + lines[16])["failures"]) == 1


def test_nothing_makes_room_for_more_than_any_device_has():
    for paste in text("beyond-any-device"), conv_error(296):
        assert only_failure(paste)["cause"] == "too_large"
        assert "Freeing memory cannot help" in advice(paste) and "FRACTION" not in advice(paste)


def test_donating_is_advised_only_for_results_that_share_nothing():
    paste = text("donated-arguments")
    assert "which share the arguments' memory" in words(paste) and "donate" not in advice(paste)
    undonated = paste.replace("total allocation:   23.51GiB", "total allocation:   33.01GiB")
    assert "share" not in words(undonated) and "saves up to 9.50 GiB" in advice(undonated)
    assert "2.00 GiB of which share" in words(paste.replace("allocation:   23.51GiB", "allocation:   31.01GiB"))


def test_large_results_are_to_be_reduced():
    stats = "parameter allocation: 1.00GiB\nmaybe_live_out allocation: 9.00GiB\ntotal allocation: 12.00GiB\n"
    assert "Return only what is needed" in advice(JAX_ERROR + stats)


@pytest.mark.parametrize("indent", [1, None])
def test_only_the_epochs_of_the_cell_that_failed_count(indent):
    notebook = json.loads((DATA / "failures/fits-in-three-cells.ipynb").read_text())
    assert only_failure(json.dumps(notebook, indent=indent))["cause"] == "too_large"
    printed = notebook["cells"][-1]["outputs"][0]
    printed["text"] = []
    assert "had finished" not in words(json.dumps(notebook, indent=indent))
    printed["text"] = ["Epoch 1/30\n", "Epoch 2/30\n", "Epoch 3/30\n"]
    assert "had finished 2 epochs before" in words(json.dumps(notebook, indent=indent))


def test_a_later_fit_of_one_script_may_lack_the_room_of_an_earlier():
    paste = "Epoch 1/2\nEpoch 2/2\nEpoch 1/2\n" + conv_error(8)
    assert only_failure(paste)["cause"] == "unknown" and "clear_session" in advice(paste)


def test_only_the_warning_of_the_fatal_request_is_no_warning():
    paste = text("warning-then-same-request")
    other = paste.splitlines(True)[0].replace("7.32GiB", "1.10GiB")
    assert (oom(paste)["nonfatal_warnings"], oom(other + paste)["nonfatal_warnings"]) == (0, 1)


def test_from_and_down_to_is_said_only_of_one_fall():
    lines = text("refusals-of-several-sizes").splitlines(True)
    assert "refused 7 requests, of 746 MiB to 4.00 GiB" in words("".join(lines))
    assert "4 times to grow the pool, from 1.00 GiB down to 746 MiB" in words("".join(lines[:5]))
    assert "twice to give 4.00 GiB" in words("".join(lines[6:]))
    assert "3 requests, of 922 MiB to 4.00 GiB" in words(lines[6] + lines[2] + lines[1])


def test_no_other_process_is_blamed_for_a_pool_that_no_gpu_has():
    refusals = "".join(f"failed to allocate {size}.00TiB ({size << 40} bytes) from device: HIP_ERROR_OutOfMemory\n"
                       for size in (10, 9))
    assert "No GPU has that much" in words(refusals)


def test_rocm_has_tools_of_its_own():
    said = advice("MIOpen Error: handlehip.cpp:70: Memory not available to allocate buffer: 4096\n")
    assert "rocm-smi" in said and not re.search("nvidia|CUDA", said)


def test_the_end_of_a_timestamp_is_no_rank():
    header, *rest = text("begins-in-timestamp").splitlines(True)
    assert only_failure("2023-06-21 10:14:52.6\n" + header.replace("48213", "0") + "".join(rest))["process"] is None
    without_times = "".join("3: " + line[line.index("W "):] for line in [header, *rest])
    assert only_failure(without_times)["process"] == "3:"


@pytest.mark.parametrize("line", [
    "execution_engine.cc:54] LLVM compilation error: Cannot allocate memory",
    "contiguous_section_memory_manager.cc:70] allocateMappedMemory failed with error: Cannot allocate memory",
    "Failed to satisfy suballocation request for 4096", "LLVM ERROR: Unable to allocate section memory!",
    "JaxRuntimeError: INTERNAL: Failed to materialize symbols: { (main, { fusion }) }"])
def test_the_cpu_compiler_runs_out_of_mappings(line):
    said = advice(f"{line}\n" * 300)
    assert "vm.max_map_count" in said and "jax.clear_caches()" in said and "batch" not in said


def test_a_missing_symbol_is_no_lack_of_memory():
    paste = "JIT session error: Symbols not found: [ f ]\nINTERNAL: Failed to materialize symbols\n"
    assert oom(paste)["failures"] == []


@pytest.mark.parametrize("reason, resource", [("No space left on device", "disk"), ("Disk quota exceeded", "disk"),
                                              ("Too many open files", "other")])
def test_another_resource_is_named(reason, resource):
    paste = text("checkpoint-write").replace("No space left on device", reason)
    result = oom(paste)
    assert (result["failures"], result["nonfatal_warnings"], result["other_resource"]) == ([], 0, resource)
    assert "not for memory" in words(paste)


def test_a_refused_search_is_a_warning_however_the_terminal_broke_it():
    lines = text("old-convolution-search").splitlines()
    for width in [*range(135, 225, 3), 999]:
        result = oom("".join(line[i:i + width] + "\n" for line in lines for i in range(0, len(line), width)))
        assert (result["failures"], result["nonfatal_warnings"]) == ([], 3), width
    fatal = "Execution of replica 0 failed: Resource exhausted: Out of memory while trying to allocate 4096 bytes.\n"
    assert only_failure(text("old-convolution-search") + fatal)["cause"] == "unknown"


def test_the_oldest_dump_has_its_free_chunks_only_in_its_bins():
    failure = only_failure(text("oldest-dump"))
    assert (failure["pool_map"], failure["largest_free_bytes"]) == (None, None)
    assert "580 MiB free, but in 2 pieces" in failure["message"] and "cuda_malloc_async" not in failure["advice"][-1]
    assert len(oom(text("oldest-dump") * 2)["failures"]) == 2


def test_a_kill_while_shuffling_is_the_shuffle_buffers():
    paste = "Filling up shuffle buffer (this may take a while): 900 of 50000\nKilled\nWhat is wrong?\n"
    assert only_failure(paste)["cause"] == "host_memory" and advice(paste).startswith("Shuffle fewer than 50,000")


def test_a_shuffle_buffer_that_fitted_in_earlier_epochs_is_not_blamed():
    paste = "Epoch 7/50\nFilling up shuffle buffer (this may take a while): 900 of 50000\n" + text("slurm-oom-kill")
    assert "Shuffle" not in advice(paste) and "memlog record" in advice(paste)


def test_a_fit_that_crashed_has_not_finished_when_the_job_is_tried_again():
    attempt = ("Epoch 1/10\nResourceExhaustedError: OOM when allocating tensor with shape[64,128,256,256] and type "
               "float on /job:localhost/replica:0/task:0/device:GPU:0 by allocator GPU_0_bfc\n")
    assert {failure["cause"] for failure in oom(attempt * 2)["failures"]} == {"too_large"}


def test_tf_data_makes_its_batches_on_the_host():
    paste = "RESOURCE_EXHAUSTED: Failed to allocate memory for the batch of component 0\n"
    assert only_failure(paste)["cause"] == "host_memory"


def test_a_recording_that_ends_in_xlas_abort():
    [failure] = answer("oom", DATA / "gpu/pool-abort.pb.zst")["failures"]
    assert (failure["cause"], failure["step"]) == ("device_taken", 1)
    assert "XLA_PYTHON_CLIENT_PREALLOCATE=false" in failure["advice"][0]

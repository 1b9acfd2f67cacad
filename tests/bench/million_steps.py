"""Records a healthy job of a million steps with no options: million_steps.py MEMLOG PYTHON.

The recorder's time and memory include those of the processes in which it folds.
"""

import json
import os
import re
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import List

STEPS = 1_000_000
JOB = f"""
import time
import tensorflow as tf

weights = tf.Variable(tf.ones([16, 16]))
batch = tf.ones([4, 16])

@tf.function
def train(x):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.matmul(x, weights))
    weights.assign_sub(tape.gradient(loss, weights))

for _ in range({STEPS}):
    train(batch)
print(time.process_time())
"""


def recorder_processes(pid: int) -> List[Path]:
    own = Path(f"/proc/{pid}")
    children = [Path(f"/proc/{child}") for child in (own / f"task/{pid}/children").read_text().split()]
    return [own, *(child for child in children if (child / "exe").resolve() == (own / "exe").resolve())]


def resident_mebibytes(pid: int) -> float:
    sizes = (re.findall(r"VmRSS:\s*(\d+)", (each / "status").read_text()) for each in recorder_processes(pid))
    return sum(int(size) for found in sizes for size in found) / 1024


def main() -> None:
    memlog, python = os.path.abspath(sys.argv[1]), sys.argv[2]
    with tempfile.TemporaryDirectory(dir=Path(memlog).parent) as folder:
        path = Path(folder, "run.pb")
        Path(folder, "job.py").write_text(JOB)
        start, largest, memory = time.perf_counter(), 0, 0.0
        command = [memlog, "record", "--", python, "job.py"]
        with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as recorder:
            while recorder.poll() is None:
                try:
                    largest, memory = max(largest, path.stat().st_size), max(memory, resident_mebibytes(recorder.pid))
                except OSError:  # The file is not there yet, or a process has just ended.
                    pass
                time.sleep(0.02)
            job_seconds = float(recorder.communicate()[0])
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        start = time.perf_counter()
        summary = json.loads(subprocess.check_output([memlog, "summary", "--json", path]))
        print(f"{summary['step_count']:,} steps in {seconds:.0f} s, with {summary['records']:,} records")
        print(f"the file: at most {largest / 2**20:.1f} MiB, and {path.stat().st_size / 2**20:.1f} MiB at the end")
        print(f"the recorder: {usage.ru_utime + usage.ru_stime - job_seconds:.0f} s of CPU beside the job's "
              f"{job_seconds:.0f}, and at most {memory:.0f} MiB")
        print(f"summary: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()

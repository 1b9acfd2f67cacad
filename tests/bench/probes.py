"""Measures the share of a job's time that goes to finding out why its RAM grows: probes.py MEMLOG PYTHON.

A step's time varies by more than that from run to run, so the job reads the agent's own accounts of its probes.
"""
import gc
import os
import subprocess
import sys
import tempfile
import time

SECONDS = (8, 60)


def job(kind: str, seconds: float) -> None:
    began = time.monotonic()
    import numpy as np
    import tensorflow as tf

    keras = tf.keras
    model = keras.Sequential([keras.Input((32,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(1)])
    optimizer = keras.optimizers.Adam()
    kept: list[float] = []
    while time.monotonic() - began < seconds:
        x = np.random.rand(64, 32).astype("f")
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - 1))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))
        if kind == "growing":
            kept.extend(x.ravel().tolist())
    whole = time.monotonic() - began
    objects = gc.get_objects()
    growth = next(each for each in objects if type(each).__name__ == "RamGrowth")
    spent = sum(each.spent for each in objects if type(each).__name__ == "Budget")
    walks = growth._budget.spent
    print(f"| {kind}, {seconds:.0f} s | {growth._walks} | {walks / whole:.1%} | {(spent - walks) / whole:.2%} |")


def main(memlog: str, python: str) -> None:
    print("| an eager loop | walks | their share of the time | that of malloc's figures |\n|---|---:|---:|---:|",
          flush=True)
    with tempfile.TemporaryDirectory() as folder:
        for kind in "healthy", "growing":
            for seconds in SECONDS:
                subprocess.run([memlog, "record", "-o", os.path.join(folder, "run.pb.zst"), "--", python, __file__,
                                "job", kind, str(seconds)], check=True, stderr=subprocess.DEVNULL)


if __name__ == "__main__":
    if sys.argv[1] == "job":
        job(sys.argv[2], float(sys.argv[3]))
    else:
        main(*sys.argv[1:])

"""Ordinary jobs that recording must not change: ordinary.py NAME. Each prints what it computed.

Each process that allocates also leaves the allocator's own peak in a file, if the allocator keeps one.
"""
import faulthandler
import hashlib
import multiprocessing
import os
import subprocess
import sys
import time
from unittest import mock

import numpy as np
import tensorflow as tf

keras = tf.keras
kept = []


def note_peak():
    try:
        peak = tf.config.experimental.get_memory_info("CPU:0")["peak"]
    except ValueError:
        return
    with open(f"peak-{os.getpid()}", "w") as file:
        print(peak, file=file)


def digest(tensors):
    return hashlib.sha256(b"".join(each.numpy().tobytes() for each in tensors)).hexdigest()


def leak(steps=24):
    w = tf.random.stateless_normal((128, 1024), (1, 2))
    for step in range(steps):
        kept.append(w * float(step))  # LEAK
    return digest(kept)


def convnet():
    keras.utils.set_random_seed(1)
    tf.config.experimental.enable_op_determinism()
    return keras.Sequential([keras.layers.Conv2D(8, 3, activation="relu"), keras.layers.BatchNormalization(),
                             keras.layers.MaxPool2D(), keras.layers.Flatten(),
                             keras.layers.Dense(300, activation="softmax")])


def eager():
    model, optimizer, x = convnet(), keras.optimizers.Adam(), tf.random.normal((16, 20, 20, 3))
    for _ in range(10):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x, training=True)))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_weights), model.trainable_weights))
    return digest(model.weights)


def fit():
    model = convnet()
    model.compile("adam", "sparse_categorical_crossentropy")
    images = np.random.default_rng(1).random((96, 20, 20, 3), "f")
    data = tf.data.Dataset.from_tensor_slices((images, np.arange(96))).batch(16)
    model.fit(data, epochs=2, validation_data=data.take(2), shuffle=False, verbose=0)
    return digest(model.weights)


def channels_first():
    """On a CPU, only oneDNN's rewrite can run this op."""
    try:
        return [tf.nn.max_pool2d(tf.ones((2, 3, 8, 8)), 2, 2, "VALID", data_format="NCHW").shape for _ in range(10)]
    except tf.errors.OpError as error:
        return type(error)


def own_locals():
    """A helper keeps its caller's variables, as configuration libraries do."""
    rate = 0.5
    settings = (lambda: sys._getframe(1).f_locals)()
    for _ in range(12):
        total = tf.ones((64, 64)) * rate
    return sorted(settings), float(total[0, 0])


def redirected():
    saved = os.dup(2)
    tf.ones((64, 64)) + 1
    with open("own.log", "w") as log:
        os.dup2(log.fileno(), 2)
        result = leak()
        os.dup2(saved, 2)
    return result, os.path.getsize("own.log")


def piped_child():
    """The child's standard error is read only once it has ended."""
    child = subprocess.Popen([sys.executable, __file__, "long_child"], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return child.wait(timeout=200), child.stdout.read(), len(child.stderr.readlines())


def long_child():
    for _ in range(2000):
        tf.ones((8, 8)) + 1
    return leak()


def mocked_open():
    with mock.patch("os.open"), mock.patch("os.close"), mock.patch("os.write"), mock.patch("time.monotonic"):
        return leak()


def asynchronous():
    """It takes Python to make each tensor, and so no one may wait for one while holding the GIL."""
    faulthandler.dump_traceback_later(200, exit=True)
    tf.config.experimental.set_synchronous_execution(False)
    double = tf.function(lambda x: tf.numpy_function(lambda a: time.sleep(0.05) or a * 2, [x], tf.float32))
    x = tf.ones((100, 100))
    for _ in range(20):
        kept.append(double(x))
    return digest(kept)


def fails():
    leak()
    note_peak()
    tf.function(lambda x: tf.gather(x, [9]))(tf.ones([2]))


def work(steps):
    result = leak(steps)
    note_peak()
    return result


def workers(method):
    with multiprocessing.get_context(method).Pool(1, maxtasksperchild=1) as pool:
        return pool.map(work, [12, 20], 1)


def test_a_leak():
    print(leak())
    note_peak()


if __name__ == "__main__":
    print(globals()[sys.argv[1]](*sys.argv[2:]))
    if sys.argv[1] not in ("workers", "piped_child"):
        note_peak()

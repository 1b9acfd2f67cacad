"""Jobs whose RAM grows outside tensors: ram.py NAME [REMEDY]. The line that is to blame ends in the job's name."""
import ctypes
import gc
import logging
import logging.handlers
import multiprocessing
import os
import random
import signal
import subprocess
import sys
import tempfile
from multiprocessing import shared_memory

import numpy as np
import tensorflow as tf

keras = tf.keras
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]


def batch(rows=64):
    return np.random.rand(rows, 32).astype("f")


def work(x=None):
    return tf.reduce_mean(tf.square(batch() if x is None else x))


def new_model():
    model = keras.Sequential([keras.Input((32,)), keras.layers.Dense(64, "relu"), keras.layers.Dense(1)])  # models
    model.compile("adam", "mse")
    return model


def floats(remedy=None):
    seen = []
    for _ in range(150):
        x = batch(256)
        work(x)
        seen.extend(x.ravel().tolist())  # floats
        if remedy == "bound":
            del seen[:-20000]
    if remedy == "killed":
        os.kill(os.getpid(), signal.SIGKILL)


def jumps(remedy=None):
    shards, chance = {}, random.Random(5)
    for number in range(200):
        if chance.random() < 0.03:
            if remedy == "let_go":
                shards.clear()
            shards[number] = b"x" * (40 << 20)  # jumps
        work()


def shared(remedy=None):
    blocks = []
    for _ in range(60):
        block = shared_memory.SharedMemory(create=True, size=2 << 20)
        block.unlink()
        block.buf[:] = batch(16384).tobytes()
        blocks.append(block)  # shared
        work()
        if remedy == "close":
            blocks.pop().close()


def trial():
    new_model().train_on_batch(batch(), np.ones((64, 1), "f"))


def models(remedy=None):
    if remedy == "once":
        model = new_model()
        weights = model.get_weights()
    for _ in range(16):
        if remedy == "once":
            model.set_weights(weights)
            model.train_on_batch(batch(), np.ones((64, 1), "f"))
        elif remedy == "process":
            worker = multiprocessing.get_context("forkserver").Process(target=trial)
            worker.start()
            worker.join()
            work()
        else:
            keras.backend.clear_session()
            trial()


def retracing(remedy=None):
    signature = [tf.TensorSpec([None, 32])] if remedy == "signature" else None
    step = tf.function(lambda x, rate=1.0: tf.reduce_sum(tf.stack([x * rate + n for n in range(8)])),
                       input_signature=signature)
    for number in range(60):
        given = [batch(1 + number)] if remedy == "signature" else [batch(), 1 / (1 + number)]
        if remedy == "tensors":
            given[1] = np.array(given[1], "f")
        step(*given)  # retracing


def gradients(remedy=None):
    @tf.custom_gradient
    def clipped(x):
        return tf.identity(x), lambda upstream: tf.clip_by_norm(upstream, 1)

    def make():
        return tf.function(lambda x: tf.add_n([clipped(x + n) for n in range(4)])).get_concrete_function(x)  # gradients

    x = tf.constant(batch())
    step = make()
    for _ in range(80):
        work()
        if remedy != "once":
            step = make()
    step(x)


def remade(remedy=None):
    @tf.custom_gradient
    def clipped(x):
        return tf.identity(x), lambda upstream: tf.clip_by_norm(upstream, 1)

    def step(x):
        return tf.add_n([clipped(x + n) for n in range(4)])

    once = tf.function(step)
    for _ in range(50):
        (once if remedy == "once" else tf.function(step))(batch())  # remade


def generator(remedy=None):
    spec = tf.TensorSpec((None, 32))
    dataset = tf.data.Dataset.from_generator(lambda: iter(chunk), output_signature=spec)
    for _ in range(40):
        chunk = batch(8192).reshape(2, -1, 32)
        if remedy == "slices":
            dataset = tf.data.Dataset.from_tensor_slices(chunk)
        elif remedy != "once":
            dataset = tf.data.Dataset.from_generator(lambda x=chunk: iter(x), output_signature=spec)  # generator
        for x in dataset:
            work(x)


def graph(remedy=None):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        weights = tf.Variable(tf.zeros((1024, 32)))
        change = tf.compat.v1.placeholder(tf.float32, (1024, 32))
        update = weights.assign_add(change)
        session.run(weights.initializer)
        for _ in range(60):
            if remedy == "placeholder":
                session.run(update, {change: batch(1024)})
            else:
                session.run(weights.assign_add(batch(1024)))  # graph


def loggers(remedy=None):
    for number in range(60):
        name = "run" if remedy == "once" else f"run {number}"
        logging.getLogger(name).handlers = [logging.handlers.BufferingHandler(2)]
        logging.getLogger(name).error(str(work()) * 10000)


def load(remedy=None):
    with tempfile.TemporaryDirectory() as folder:
        new_model().export(folder)
        gc.collect()
        for _ in range(24):
            served = tf.saved_model.load(folder)  # load
            served.serve(batch())
            if remedy == "collect":
                gc.collect()


def seeded(remedy=None):
    source = tf.random.Generator.from_seed(1)
    for number in range(800):
        if remedy == "stateless":
            tf.random.stateless_normal((8, 8), np.array([number, 0]))
        elif remedy == "generator":
            source.normal((8, 8))
        else:
            tf.random.normal((8, 8), seed=number)  # seeded


def py_function(remedy=None):
    def scale(x):
        return x / np.max(x)

    def call(x):
        return tf.py_function(scale, [x], tf.float32)  # py_function

    step = {"function": tf.function(call), "direct": scale}.get(remedy, call)
    x = tf.constant(batch())
    for _ in range(800):
        step(x)


def datasets(remedy=None):
    rows = tf.data.Dataset.from_tensor_slices(batch(2))
    dataset = rows.map(lambda x: x + 1)
    for number in range(200):
        if remedy != "once":
            dataset = rows.map(lambda x: x + number)  # datasets
        work(next(iter(dataset)))


def predict(remedy=None):
    model, x = new_model(), batch()
    dataset = tf.data.Dataset.from_tensor_slices(x).batch(64)
    for _ in range(100):
        if remedy == "on_batch":
            model.predict_on_batch(x)
        else:
            model.predict(dataset if remedy == "dataset" else x, verbose=0)  # predict


def shapes(remedy=None):
    x = tf.constant(batch())
    for number in range(800):
        tf.nn.leaky_relu(x, alpha=0.2 if remedy == "fixed" else 1 / (2 + number))  # shapes


def compiled(remedy=None):
    step = tf.function(lambda x: tf.reduce_sum(tf.nn.softmax(x), 0), jit_compile=True,
                       input_signature=[tf.TensorSpec([None, 32])])
    for number in range(60):
        step(batch(64 if remedy == "pad" else 1 + number))  # compiled


def fitted(remedy=None):
    """The buffer fills in the first step of fit."""
    rows = tf.data.Dataset.range(10 ** 6).map(lambda n: (tf.random.normal([8192, 32]), tf.ones([8192, 1])))  # fitted
    model = new_model()
    kill_at(1 << 30)
    model.fit(rows.shuffle(10 if remedy == "less" else 4000), steps_per_epoch=60, verbose=0)


def gathered(remedy=None):
    model = keras.Sequential([keras.Input((32,)), keras.layers.Dense(8192)])
    kill = keras.callbacks.LambdaCallback()
    kill.on_predict_batch_end = lambda number, logs: number == 60 and os.kill(os.getpid(), signal.SIGKILL)
    if remedy == "on_batch":
        for _ in range(100):
            model.predict_on_batch(batch())
    else:
        model.predict(batch(6400), 64, verbose=0, callbacks=[kill])


def convolved(remedy=None):
    kernel = tf.ones((3, 3, 16, 16))
    step = tf.function(lambda x: tf.reduce_mean(tf.nn.conv2d(x, kernel, 1, "SAME")),
                       input_signature=[tf.TensorSpec([1, None, None, 16])])
    for number in range(400):
        height, width = (40, 40) if remedy == "pad" else (20 + number % 20, 20 + number // 20)
        step(np.ones((1, height, width, 16), "f"))  # convolved


def kill_at(more_bytes):
    """From outside, as the kernel does. A job that is short of RAM stalls first."""
    pages = int(open("/proc/self/statm").read().split()[1]) + more_bytes // os.sysconf("SC_PAGE_SIZE")
    subprocess.Popen(["sh", "-c", f"while read _ resident _ </proc/$PPID/statm; do "
                                  f"[ $resident -gt {pages} ] && kill -STOP $PPID && sleep 0.5 && kill -9 $PPID; "
                                  "sleep 0.01; done 2>&-"])


def shuffled(remedy=None):
    """The buffer is of tensors, and is far too long to fit."""
    def lengths():
        yield from (20000 + number % 7 for number in range(2000))
        os.kill(os.getpid(), signal.SIGKILL)

    rows = tf.data.Dataset.from_generator(lengths, output_signature=tf.TensorSpec((), tf.int32))
    rows = rows.map(lambda length: tf.fill([length], 1.0))  # shuffled
    for row in rows.shuffle(10 if remedy == "less" else 10 ** 8).take(60):
        work(row)


def records(remedy=None):
    """The buffer is of strings, and fills within one op, in which no Python runs."""
    texts = tf.data.Dataset.range(10 ** 5).map(lambda n: tf.strings.as_string(n, width=1 << 20, fill="0"))
    texts = texts.shuffle(10 if remedy == "less" else 10 ** 5)  # records
    kill_at(1 << 30)
    for text in texts.take(60):
        tf.strings.length(text)


def validated(remedy=None):
    model, x, y = new_model(), batch(1000), np.ones((1000, 1), "f")
    dataset = tf.data.Dataset.from_tensor_slices((x, y)).batch(500)
    for _ in range(80):
        if remedy == "dataset":
            model.fit(dataset, validation_data=dataset, verbose=0)
        else:
            model.fit(x, y, batch_size=500, validation_data=(x, y), verbose=0)  # validated


def cached(remedy=None):
    with tempfile.TemporaryDirectory() as folder:
        texts = tf.data.Dataset.range(60).map(lambda n: tf.strings.as_string(n, width=1 << 19, fill="0"))
        for text in texts.cache(folder + "/cache" if remedy == "file" else ""):
            tf.strings.length(text)


def arenas():
    """As on a machine with 16 cores."""
    tf.config.threading.set_inter_op_parallelism_threads(16)
    step = tf.function(lambda batches: tf.reduce_sum(tf.strings.length(next(batches))))
    with tempfile.NamedTemporaryFile() as file:
        with tf.io.TFRecordWriter(file.name) as writer:
            for number in range(3000):
                writer.write(b"x" * (10000 + 10 * number))
        dataset = tf.data.TFRecordDataset(file.name).shuffle(3000).batch(150)
        for _ in range(12):
            batches = iter(dataset)
            for _ in range(20):
                step(batches)


def filled(size):
    return ctypes.memset(libc.malloc(size), 1, size)  # native


def gaps():
    """Each text is cut down to its first words, which leaves a gap that is just too small for the next."""
    for _ in range(64):
        work()
        for text in [filled(100000) for _ in range(10)]:
            libc.realloc(ctypes.c_void_p(text), 16)


def native(remedy=None):
    for _ in range(60):
        work()
        memory = filled(1 << 20)
        if remedy == "free":
            libc.free(memory)


def size():
    return 1 << 20


def encoded():
    return np.ones(size(), "uint8").tobytes()


def argument(remedy=None):
    """The line that leaks is given as much by one of the job's own functions, and frees that."""
    for _ in range(60):
        work()
        memory = ctypes.memmove(libc.malloc(size()), encoded(), size())  # argument
        if remedy == "free":
            libc.free(memory)


def mapped():
    """Native code leaks between the job's own yields."""
    def texts(text):
        yield from (text for _ in range(4))

    for _ in range(60):
        work()
        list(map(libc.strdup, texts(b"x" * 250000)))  # mapped


def callback():
    """A library leaks after it has called the job back."""
    library = {"libc": libc, "ctypes": ctypes}
    leak = "def leak(size): n = size(); ctypes.memset(libc.malloc(n), 1, n)"
    exec(compile(leak, "/site-packages/library.py", "exec"), library)
    for _ in range(60):
        work()
        library["leak"](size)  # callback


if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["tensorflow"])
    globals()[sys.argv[1]](*sys.argv[2:])

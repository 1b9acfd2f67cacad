"""Jobs that go wrong in other ways than by keeping a list of tensors: troubles.py NAME."""
import multiprocessing
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras


def numpy_copies():
    frames = []
    x = tf.ones([1024, 512])
    for _ in range(25):
        frames.append(tf.square(x).numpy())


def retracing():
    @tf.function
    def scale(x, factor):
        return x * tf.constant(np.full((128, 128), factor, "f"))

    for step in range(30):
        scale(tf.ones([128, 128]), 1.0 + step)  # RETRACED


def model_search():
    data, histories = np.ones((16 * 8, 64), "f"), []  # Each holds its model, which Keras 2 would otherwise collect.
    for _ in range(6):
        model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(512), keras.layers.Dense(64)])  # BUILT
        model.compile("adam", "mse")
        histories.append(model.fit(data, data, batch_size=8, verbose=0))


def out_of_memory():
    kept = {}
    x = tf.ones([512, 512])
    for step in range(1000):
        kept[step] = tf.matmul(x, x)  # EXHAUSTS


def endless():
    history = []
    x = tf.ones([128, 128])
    while True:
        history.append(tf.tanh(x))


def worker(leaks):
    kept = []
    step = tf.function(lambda x: tf.matmul(x, x))
    for _ in range(40):
        result = step(tf.ones([256, 256]))
        if leaks:
            kept.append(result)


def two_workers(method):
    workers = [multiprocessing.get_context(method).Process(target=worker, args=[leaks]) for leaks in (False, True)]
    for each in workers:
        each.start()
    for each in workers:
        each.join()


def unknown_length():
    def batches():
        for _ in range(12):
            yield np.ones((8, 4), "f"), np.ones((8, 1), "f")

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    signature = (tf.TensorSpec((8, 4)), tf.TensorSpec((8, 1)))
    model.fit(tf.data.Dataset.from_generator(batches, output_signature=signature), epochs=2, verbose=0)


def errors():
    """Prints the tracebacks of errors that pass through each kind of hook."""
    import traceback

    class Failing(keras.callbacks.Callback):
        def on_train_batch_begin(self, batch, logs=None):
            raise KeyError("from a callback")

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for attempt in [lambda: tf.matmul(tf.ones([2, 3]), tf.ones([2, 3])),
                    lambda: tf.constant([[1], [2, 3]]),
                    lambda: tf.function(lambda x: tf.gather(x, [9]))(tf.ones([2])),
                    lambda: model(tf.ones([2, 5])),
                    lambda: model.fit(np.ones((8, 4)), np.ones(8), verbose=0, callbacks=[Failing()])]:
        try:
            attempt()
        except Exception:
            traceback.print_exc(file=sys.stdout)


def large_model():
    model = keras.Sequential([keras.Input((512,))])
    for _ in range(40):
        model.add(keras.layers.Dense(512))


def slow_leak():
    model = keras.Sequential([keras.Input((64,)), keras.layers.Dense(128, "relu"), keras.layers.Dense(1)])  # HIDDEN
    optimizer = keras.optimizers.SGD()

    @tf.function
    def train(x):
        with tf.GradientTape() as tape:
            hidden = model.layers[0](x)
            loss = tf.reduce_mean(tf.square(model.layers[1](hidden)))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
        return hidden

    activations = []
    while True:
        activations.append(train(tf.random.normal([32, 64])))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

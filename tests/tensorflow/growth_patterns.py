"""Programs for each way that memory grows, or only seems to: growth_patterns.py NAME."""

import os
import random
import sys

import numpy as np
import tensorflow as tf

STEPS = 40


def steps(count=STEPS):
    for number in range(1, count + 1):
        os.write(2, b"step %d\n" % number)
        yield number


def trainer():
    weights = tf.Variable(tf.random.normal([64, 64]))

    @tf.function
    def train():
        with tf.GradientTape() as tape:
            hidden = tf.tanh(tf.random.normal([32, 64]) @ weights, name="hidden")
            loss = tf.reduce_mean(tf.square(hidden @ weights), name="loss")
        weights.assign_sub(1e-3 * tape.gradient(loss, weights))
        return hidden * 2, loss

    return train


def while_loop():
    @tf.function
    def unroll(length):
        state = tf.random.normal([32, 32])
        for _ in tf.range(length):
            state = tf.tanh(state @ state)
        return state

    for _ in steps():
        unroll(tf.constant(random.randint(2, 9)))


def two_functions():
    train = trainer()
    score = tf.function(lambda x: tf.exp(x, name="score"))
    return [score(train()[0]) for _ in steps()]


def validation():
    model = tf.keras.Sequential([tf.keras.Input((16,)), tf.keras.layers.Dense(8), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    data = np.random.rand(80, 16).astype("f"), np.random.rand(80, 1).astype("f")
    model.fit(*data, batch_size=8, epochs=4, validation_data=(data[0][:24], data[1][:24]), verbose=0)


def scalar_each_step():
    train = trainer()
    return [train()[1] for _ in steps()]


def every_fifth_step():
    train = trainer()
    held = []
    for number in steps():
        hidden, _ = train()
        if number % 5 == 0:
            held.append(hidden)
    return held


def ever_larger_buffer():
    train = trainer()
    signature = [tf.TensorSpec([None, 64])] * 2
    append = tf.function(lambda a, b: tf.concat([a, b], 0, name="history"), input_signature=signature)
    history = tf.zeros([1, 64])
    for _ in steps():
        history = append(history, train()[0])
    return history


def numbered_scopes():
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    with v1.Session() as session:
        for _ in steps(20):
            with tf.name_scope("scope"):
                session.run(tf.Variable(tf.random.normal([64, 64]), name="v").initializer)


def released_before_evaluation():
    train = trainer()
    evaluate = tf.function(lambda: tf.reduce_sum(tf.random.normal([8, 8])))

    def fit():
        return len([train()[0] for _ in steps()])

    fit()
    for _ in range(3):
        evaluate()
    train()


def random_eviction():
    train = trainer()
    cache = []
    for _ in steps(60):
        cache.append(train()[0])
        if len(cache) > 12:
            cache.pop(random.randrange(len(cache)))
    return cache


def cleared_each_epoch():
    train = trainer()
    outputs = []
    for number in steps(58):
        outputs.append(train()[0])
        if number % 15 == 0:
            outputs.clear()
    return outputs


def varying_batch():
    widen = tf.function(lambda x: tf.tile(x, [1, 4], name="wide"), input_signature=[tf.TensorSpec([None, 64])])
    latest = None
    for _ in steps():
        latest = widen(tf.constant(np.ones((random.randint(1, 200), 64), "f")))
    return latest


def shuffle_buffer():
    data = tf.data.Dataset.range(400).map(lambda i: tf.fill([256], tf.cast(i, tf.float32))).shuffle(100)
    total = tf.function(lambda batch: tf.reduce_sum(tf.tanh(batch)))
    for _, batch in zip(steps(), data.batch(4).prefetch(2)):
        total(batch)


def eager_clean():
    weights = tf.Variable(tf.random.normal([64, 64]))
    for _ in steps():
        weights.assign(tf.tanh(weights @ weights))


if __name__ == "__main__":
    random.seed(1)
    result = globals()[sys.argv[1].replace("-", "_")]()

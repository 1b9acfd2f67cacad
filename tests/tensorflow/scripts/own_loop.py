"""A hand-written training loop: own_loop.py eager|function|xla [leak]. The tests look for the words in comments."""
import hashlib
import os
import sys

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402

tf.random.set_seed(1)
weights = [tf.Variable(tf.random.normal([256, 256], stddev=0.05)) for _ in range(3)]
data = np.random.default_rng(1).normal(size=(10 * 512, 256)).astype("f")
dataset = tf.data.Dataset.from_tensor_slices(data).batch(512)


def train_step(batch):
    with tf.GradientTape() as tape:
        first = tf.matmul(batch, weights[0])  # MADE
        hidden = first
        for weight in weights[1:]:
            hidden = tf.matmul(tf.tanh(hidden), weight)
        loss = tf.reduce_mean(tf.square(hidden))
    for weight, gradient in zip(weights, tape.gradient(loss, weights)):
        weight.assign_sub(0.01 * gradient)
    return first


if sys.argv[1] != "eager":
    train_step = tf.function(train_step, jit_compile=sys.argv[1] == "xla")


def main():
    history = []
    for epoch in range(3):
        for batch in dataset:  # LOOP
            activations = train_step(batch)  # CALL
            if "leak" in sys.argv:
                history.append(activations)
    print(hashlib.sha256(b"".join(weight.numpy().tobytes() for weight in weights)).hexdigest())


main()

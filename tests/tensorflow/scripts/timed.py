"""What the agent adds to a recorded training step: timed.py keras|eager WIDTH BATCH.

A machine's speed varies by more than that from run to run. So the agent's hooks are taken out for every other step,
and this prints the median milliseconds without and with them, and the median ratio of neighbouring steps.
"""
import statistics
import sys
import time

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.framework import constant_op

PLACES = [(pywrap_tfe, "TFE_Py_FastPathExecute"), (pywrap_tfe, "TFE_Py_Execute"),
          (constant_op, "convert_to_eager_tensor"), (tf.keras.callbacks.CallbackList, "on_train_batch_begin")]
HOOKS = [getattr(*place) for place in PLACES]
width, batch = map(int, sys.argv[2:])
model = tf.keras.Sequential([tf.keras.Input((width,))] + [tf.keras.layers.Dense(width, "relu") for _ in range(4)])
inputs = tf.ones((batch, width))
starts = []


def next_step():
    for place, hook in zip(PLACES, HOOKS):
        setattr(*place, hook if len(starts) % 2 else hook.__wrapped__)
    starts.append(time.perf_counter())


if sys.argv[1] == "keras":
    model.compile("adam", "mse")
    clock = tf.keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: next_step())
    model.fit(tf.data.Dataset.from_tensors((inputs, inputs)).repeat(2000), verbose=0, callbacks=[clock])
else:
    optimizer = tf.keras.optimizers.Adam()
    for _ in range(600):
        next_step()
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(inputs)))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))

times = [1000 * (end - start) for start, end in zip(starts, starts[1:])]
without, with_agent = times[::2], times[1::2]
ratios = [second / first for first, second in zip(without, with_agent)]
print(statistics.median(without), statistics.median(with_agent), statistics.median(ratios))

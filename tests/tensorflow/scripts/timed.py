"""Prints the milliseconds of a training step: timed.py keras|eager WIDTH BATCH. It is the best of several epochs."""
import sys
import time

import numpy as np
import tensorflow as tf

EPOCHS = 8
STEPS = {"keras": 100, "eager": 10}[sys.argv[1]]
width, batch = map(int, sys.argv[2:])
model = tf.keras.Sequential([tf.keras.Input((width,))] + [tf.keras.layers.Dense(width, "relu") for _ in range(4)])
data = np.ones((batch * STEPS, width), "f")
ends = []

if sys.argv[1] == "keras":
    model.compile("adam", "mse")
    clock = tf.keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: ends.append(time.perf_counter()))
    model.fit(data, data, batch_size=batch, epochs=EPOCHS, verbose=0, callbacks=[clock])
else:
    optimizer = tf.keras.optimizers.Adam()
    inputs = tf.constant(data[:batch])
    for epoch in range(EPOCHS):
        for step in range(STEPS):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(inputs)))
            optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
        ends.append(time.perf_counter())
print(min(np.diff(ends)) * 1000 / STEPS)

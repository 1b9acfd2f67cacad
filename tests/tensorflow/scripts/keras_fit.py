"""A small convnet under `fit`: keras_fit.py graph|eager|xla [leak]. The tests look for the words in comments."""
import hashlib
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
keras.utils.set_random_seed(1)
images = np.random.rand(12 * 16, 24, 24, 3).astype("f")
labels = np.random.randint(0, 10, len(images))
dataset = tf.data.Dataset.from_tensor_slices((images, labels)).map(lambda x, y: (2 * x - 1, y)).batch(16).prefetch(2)

inputs = keras.Input((24, 24, 3))
features = keras.layers.Conv2D(32, 3, activation="relu", name="wide")(inputs)  # MADE
x = keras.layers.Conv2D(8, 3, strides=2, activation="relu")(features)
x = keras.layers.Flatten()(x)
model = keras.Model(inputs, keras.layers.Dense(10)(x))
probe = keras.Model(inputs, features)


class Monitor(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def on_train_batch_end(self, batch, logs=None):
        if "leak" in sys.argv:
            self.seen.append(probe(images[:8]))


model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True),
              run_eagerly=sys.argv[1] == "eager", jit_compile=sys.argv[1] == "xla")
monitor = Monitor()
model.fit(dataset, validation_data=dataset.take(2), epochs=3, verbose=0, callbacks=[monitor])  # LOOP
print(hashlib.sha256(b"".join(weight.tobytes() for weight in model.get_weights())).hexdigest())

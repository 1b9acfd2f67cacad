"""Three kinds of model under `fit`: models.py dense|conv|attention graph|xla|eager BATCH [STEPS [leak]].

Each has one layer named `wide` that takes the most memory. It prints what Keras's own variables add up to.
"""
import json
import sys

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers


def dense():
    inputs = keras.Input((256,))
    x = layers.Dense(256, activation="relu")(inputs)
    x = layers.Dense(64, activation="relu")(x)
    x = layers.Dense(8192, activation="relu", name="wide")(x)
    x = layers.Dense(32, activation="relu")(x)
    return inputs, layers.Dense(10)(x)


def conv():
    inputs = keras.Input((32, 32, 3))
    x = layers.Conv2D(8, 1, activation="relu")(inputs)
    x = layers.Conv2D(64, 3, padding="same", activation="relu", name="wide")(x)
    x = layers.AveragePooling2D(8)(x)
    x = layers.Flatten()(x)
    x = layers.Dense(64, activation="relu")(x)
    return inputs, layers.Dense(10)(x)


def attention():
    inputs = keras.Input((64,), dtype="int32")
    x = layers.Embedding(1000, 64)(inputs)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 16)(x, x))
    hidden = layers.Dense(1024, activation="gelu", name="wide")(x)
    x = layers.LayerNormalization()(x + layers.Dense(64)(hidden))
    x = layers.GlobalAveragePooling1D()(x)
    return inputs, layers.Dense(10)(x)


def size_of(variables):
    return sum(int(np.prod(variable.shape)) * tf.as_dtype(variable.dtype).size for variable in variables)


class Keeper(keras.callbacks.Callback):
    def __init__(self):
        super().__init__()
        self.kept = []

    def on_train_batch_end(self, batch, logs=None):
        self.kept.append(tf.fill([256, 1024], float(batch)))


kind, mode, batch = sys.argv[1], sys.argv[2], int(sys.argv[3])
steps = int(sys.argv[4]) if len(sys.argv) > 4 else 10
keras.utils.set_random_seed(1)
inputs, outputs = {"dense": dense, "conv": conv, "attention": attention}[kind]()
model = keras.Model(inputs, outputs)
model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True),
              run_eagerly=mode == "eager", jit_compile=mode == "xla")

example = tf.ones(inputs.shape[1:], inputs.dtype), 1
dataset = tf.data.Dataset.from_tensors(example).repeat(steps * batch).batch(batch)
model.fit(dataset, verbose=0, callbacks=[Keeper()] if "leak" in sys.argv else [])
slots = model.optimizer.variables
print(json.dumps({"weights": size_of(model.weights), "optimizer": size_of(slots() if callable(slots) else slots)}))

"""Each reason for which JAX compiles again in each step, and its remedy: recompiling.py REASON [mended]."""

import sys

import jax
import jax.numpy as jnp
import numpy as np

STEPS = 14
MENDED = sys.argv[2:] == ["mended"]
weights = jnp.ones((64, 64)) / 64


def score(x, scale=1.0):
    for _ in range(4):
        x = jax.nn.softmax(jnp.tanh(x @ weights) * scale)
    return x.sum()


def shape():
    compiled = jax.jit(score)
    for step in range(STEPS):
        float(compiled(np.ones((32 if MENDED else 8 + step, 64), "f")))  # shape


def static():
    compiled = jax.jit(score, static_argnums=() if MENDED else 1)
    for step in range(STEPS):
        float(compiled(weights, 1.0 + step))  # static


def structure():
    compiled = jax.jit(lambda parts: score(sum(parts)))
    for step in range(STEPS):
        float(compiled([weights] * (2 if MENDED else 1 + step)))  # structure


def function():
    once = jax.jit(score)
    kept = []
    for step in range(STEPS):
        kept.append(once if MENDED else jax.jit(lambda x, scale: score(x, scale)))
        float(kept[-1](weights, 1.0 + step))  # function


def ops():
    for step in range(STEPS):
        float(jnp.tanh(np.ones((32 if MENDED else 8 + step, 64), "f")).sum())  # ops


def models():
    import keras

    x = np.ones((8, 4), "f")
    for _ in range(STEPS):
        model = keras.Sequential([keras.Input([4]), keras.layers.Dense(8, "relu"), keras.layers.Dense(4)])  # models
        model.compile("sgd", "mse")
        model.fit(x, x, verbose=0)
        if MENDED:
            jax.clear_caches()


globals()[sys.argv[1]]()

"""The JAX programs behind the logs in testdata/gpu/: jax_programs.py NAME. They need a GPU."""

import os
import sys

import jax
import jax.numpy as jnp

STEPS = 24


def say(text):
    os.write(2, (text + "\n").encode())


def loss_of(weights, batch):
    hidden = jnp.tanh(batch @ weights[0])
    return jnp.mean(jnp.square(hidden @ weights[1])), hidden


@jax.jit
def train(weights, batch):
    gradients, hidden = jax.grad(loss_of, has_aux=True)(weights, batch)
    return [weight - 1e-3 * gradient for weight, gradient in zip(weights, gradients)], hidden


def loop(keep, rows=512, steps=STEPS):
    """keep: how many hidden activations it holds on to."""
    weights = [jnp.full((256, 1024), 0.01), jnp.full((1024, 16), 0.01)]
    batch = jnp.ones((rows, 256))
    held = []
    for number in range(1, steps + 1):
        say(f"step {number}")
        weights, hidden = jax.block_until_ready(train(weights, batch))
        held.append(hidden)
        del hidden, held[:max(0, len(held) - keep)]
        counters = jax.devices()[0].memory_stats()
        say(f"TRUTH {number} {counters['bytes_in_use']} {counters['peak_bytes_in_use']}")
    return held


PROGRAMS = {
    "clean": lambda: loop(keep=0),
    "cache": lambda: loop(keep=6),
    "leak": lambda: loop(keep=STEPS),
    "oom-by-leak": lambda: loop(keep=1000, rows=8192, steps=1000),
}

if __name__ == "__main__":
    result = PROGRAMS[sys.argv[1]]()

"""Trains with Adam, in turns: jax_steps.py TURNS STEPS LAYERS BATCH [donated|eager]. After each turn it prints the
milliseconds that a step took, and waits for a line."""

import sys
import time

import jax
import jax.numpy as jnp
import optax

TURNS, STEPS, LAYERS, BATCH = map(int, sys.argv[1:5])
WIDTH = 128
adam = optax.adam(1e-3)


def loss_of(params, x):
    for weights, bias in params:
        x = jnp.tanh(x @ weights + bias)
    return jnp.mean(x ** 2)


def step(params, opt_state, x):
    loss, grads = jax.value_and_grad(loss_of)(params, x)
    updates, opt_state = adam.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state, loss


if "eager" not in sys.argv:
    step = jax.jit(step, donate_argnums=(0, 1) if "donated" in sys.argv else ())
params = [(jnp.eye(WIDTH), jnp.zeros(WIDTH)) for _ in range(LAYERS)]
opt_state = adam.init(params)
batch = jnp.ones((BATCH, WIDTH))
for _ in range(TURNS):
    began = time.perf_counter()
    for _ in range(STEPS):
        params, opt_state, loss = step(params, opt_state, batch)
        float(loss)
    print(1000 * (time.perf_counter() - began) / STEPS, flush=True)
    sys.stdin.readline()

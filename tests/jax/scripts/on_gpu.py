"""Jobs of a size that suits a GPU: on_gpu.py JOB [OPTION...].

At its end each prints the allocator's own counters. With --keep, each step leaves so many rows of its logits in `kept`.
"""

import argparse
import json
import time

import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx
from flax.training.train_state import TrainState

parser = argparse.ArgumentParser()
parser.add_argument("job")
parser.add_argument("--epochs", type=int, default=3)
parser.add_argument("--steps", type=int, default=40, help="in each epoch")
parser.add_argument("--batch", type=int, default=32)
parser.add_argument("--keep", type=int, default=0)
parser.add_argument("--donate", action="store_true")
parser.add_argument("--time", action="store_true", help="wait for each loss, and print the median step's seconds")
OPTIONS = parser.parse_args()
LENGTH, WIDTH, WORDS = 128, 256, 1024
random = np.random.default_rng(0)
kept = []
ends = []


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        x = x + nn.MultiHeadDotProductAttention(4, name="attention")(nn.LayerNorm()(x))  # attention
        wide = nn.gelu(nn.Dense(4 * WIDTH, name="up")(nn.LayerNorm()(x)))  # up
        return x + nn.Dense(WIDTH, name="down")(wide)


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, words):
        x = nn.Embed(WORDS, WIDTH)(words)
        for _ in range(2):
            x = Block()(x)
        return nn.Dense(WORDS, name="head")(x)


class Convolutions(nn.Module):
    @nn.compact
    def __call__(self, words):
        x = nn.Embed(WORDS, 32)(words)[:, :, None] * jnp.ones((16, 1))
        for _ in range(2):
            x = nn.relu(nn.Conv(64, (3, 3))(x))
        return nn.Dense(WORDS, name="head")(x.mean(2))


def batches(count):
    for _ in range(count):
        yield random.integers(WORDS, size=(OPTIONS.batch, LENGTH), dtype="i")


def loss_of(logits, words):
    return optax.softmax_cross_entropy_with_integer_labels(logits, jnp.roll(words, 1, 1)).mean(), logits


def end_step(loss, logits):
    if OPTIONS.keep:
        kept.append(logits if OPTIONS.keep == len(logits) else logits[:OPTIONS.keep])  # rows
    if OPTIONS.time:
        float(loss)
        ends.append(time.perf_counter())


def train_step(state, words):
    (loss, logits), grads = jax.value_and_grad(
        lambda params: loss_of(state.apply_fn(params, words), words), has_aux=True)(state.params)
    return state.apply_gradients(grads=grads), loss, logits


def validate(state, words):
    return loss_of(state.apply_fn(state.params, words), words)[0]


def linen(model=Transformer(), compiled=jax.jit):
    params = compiled(model.init)(jax.random.key(0), jnp.zeros((1, LENGTH), "i"))
    state = TrainState.create(apply_fn=model.apply, params=params, tx=optax.adam(1e-3))
    del params
    step, evaluate = compiled(train_step, donate_argnums=[0] if OPTIONS.donate else []), compiled(validate)
    for epoch in range(OPTIONS.epochs):
        for words in batches(OPTIONS.steps):
            state, loss, logits = step(state, words)  # linen
            end_step(loss, logits)
        print(f"epoch {epoch}: {np.mean([evaluate(state, words) for words in batches(8)]):.3f}")


def convolutions():
    linen(Convolutions())


def eager():
    linen(compiled=lambda function, **options: function)


def with_nnx():
    rngs = nnx.Rngs(0)
    model = nnx.Sequential(nnx.Embed(WORDS, WIDTH, rngs=rngs), nnx.Linear(WIDTH, 4 * WIDTH, rngs=rngs), nnx.gelu,
                           nnx.Linear(4 * WIDTH, WORDS, rngs=rngs))
    optimizer = nnx.Optimizer(model, optax.adam(1e-3), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer, words):
        outcome, grads = nnx.value_and_grad(lambda model: loss_of(model(words), words), has_aux=True)(model)
        optimizer.update(model, grads)
        return outcome

    for words in batches(OPTIONS.steps):
        loss, logits = step(model, optimizer, words)  # with_nnx
        end_step(loss, logits)
    print(f"{loss:.3f}")


def with_equinox():
    model = eqx.nn.MLP(WORDS, WORDS, WIDTH, 2, key=jax.random.key(0))
    adam = optax.adam(1e-3)
    opt_state = adam.init(eqx.filter(model, eqx.is_array))

    @eqx.filter_jit
    def step(model, opt_state, words):
        outcome, grads = eqx.filter_value_and_grad(
            lambda model: loss_of(jax.vmap(jax.vmap(model))(jax.nn.one_hot(words, WORDS)), words), has_aux=True)(model)
        updates, opt_state = adam.update(grads, opt_state)
        return eqx.apply_updates(model, updates), opt_state, *outcome

    for words in batches(OPTIONS.steps):
        model, opt_state, loss, logits = step(model, opt_state, words)  # with_equinox
        end_step(loss, logits)
    print(f"{loss:.3f}")


try:
    globals()[OPTIONS.job]()
finally:
    if ends:
        print("seconds", np.median(np.diff(ends)))
    print("counters", json.dumps(jax.devices()[0].memory_stats()))

"""One small network, trained in each of the usual ways: jobs.py JOB [--leak] [OPTION...].

With --leak, each step leaves one hidden layer's values in `samples`. They are made by the line that ends in the job's
name.
"""

import argparse
import functools
import os
import time

parser = argparse.ArgumentParser()
parser.add_argument("job")
parser.add_argument("--leak", action="store_true")
parser.add_argument("--steps", type=int, default=30)
parser.add_argument("--batch", type=int, default=128)
parser.add_argument("--width", type=int, default=384)
parser.add_argument("--wait", action="store_true", help="let only one call run at a time")
OPTIONS = parser.parse_args()
os.environ["KERAS_BACKEND"] = "jax"
if OPTIONS.job in ("pmap", "sharded"):
    os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=2"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402
import optax  # noqa: E402

BATCH, WIDTH, FEATURES, CLASSES = OPTIONS.batch, OPTIONS.width, 48, 10
if OPTIONS.wait:
    jax.config.update("jax_cpu_enable_async_dispatch", False)
random = np.random.default_rng(0)
adam = optax.adam(1e-3)
samples = []


def batches(count=OPTIONS.steps):
    for _ in range(count):
        yield random.standard_normal((BATCH, FEATURES), "f"), random.standard_normal((BATCH, CLASSES), "f")


def end_step(hidden):
    if OPTIONS.wait:
        jax.block_until_ready(hidden)
        time.sleep(0.1)  # Another thread frees the call's temporaries.
    if OPTIONS.leak:
        samples.append(hidden)


def first_weights():
    shapes = {"first": (FEATURES, WIDTH), "second": (WIDTH, WIDTH), "last": (WIDTH, CLASSES)}
    return {name: jnp.asarray(random.standard_normal(shape, "f") * shape[0] ** -0.5) for name, shape in shapes.items()}


def network(params, x):
    with jax.named_scope("lower"):
        lower = jnp.tanh(x @ params["first"])  # lower
    with jax.named_scope("upper"):
        hidden = jnp.tanh(lower @ params["second"])  # eager
    return hidden @ params["last"], hidden


def loss_of(params, x, y):
    guess, hidden = network(params, x)
    return jnp.mean((guess - y) ** 2), hidden


gradient_of = jax.value_and_grad(loss_of, has_aux=True)


def update(params, opt_state, grads):
    updates, opt_state = adam.update(grads, opt_state)
    return optax.apply_updates(params, updates), opt_state


def train_step(params, opt_state, x, y):
    (loss, hidden), grads = gradient_of(params, x, y)
    return *update(params, opt_state, grads), loss, hidden


def jitted(**options):
    step = jax.jit(train_step, **options)
    params = first_weights()
    opt_state = adam.init(params)
    for x, y in batches():
        params, opt_state, loss, hidden = step(params, opt_state, x, y)  # jitted donated
        end_step(hidden)
    return loss


def eager():
    params = first_weights()
    opt_state = adam.init(params)
    for x, y in batches():
        params, opt_state, loss, hidden = train_step(params, opt_state, jnp.asarray(x), jnp.asarray(y))
        end_step(hidden)
    return loss


def split():
    """The gradient and the update are two programs. Each epoch ends in a validation."""
    find, apply, evaluate = jax.jit(gradient_of), jax.jit(update), jax.jit(loss_of)
    params = first_weights()
    opt_state = adam.init(params)
    for _ in range(3):
        for x, y in batches(OPTIONS.steps // 3):
            (_, hidden), grads = find(params, *jax.device_put((x, y)))  # split
            params, opt_state = apply(params, opt_state, grads)
            end_step(hidden)
        loss = np.mean([evaluate(params, x, y)[0] for x, y in batches(9)])
    return loss


def scan():
    """It also has an optimizer of its own."""
    def unrolled(params, x, y):
        def cell(state, _):
            return jnp.tanh(x @ params["first"] + state @ params["second"]), None

        state, _ = jax.lax.scan(cell, jnp.zeros((BATCH, WIDTH)), length=12)  # cells
        return jnp.mean((state @ params["last"] - y) ** 2), state

    @jax.jit
    def step(params, speeds, x, y):
        (loss, state), grads = jax.value_and_grad(unrolled, has_aux=True)(params, x, y)
        speeds = jax.tree.map(lambda speed, grad: 0.9 * speed + grad, speeds, grads)
        return jax.tree.map(lambda weight, speed: weight - 0.01 * speed, params, speeds), speeds, loss, state

    params = first_weights()
    speeds = jax.tree.map(jnp.zeros_like, params)
    for x, y in batches():
        params, speeds, loss, state = step(params, speeds, x, y)  # scan
        end_step(state)
    return loss


def pmap():
    @functools.partial(jax.pmap, axis_name="devices", donate_argnums=(0, 1))
    def step(params, opt_state, x, y):
        (loss, hidden), grads = gradient_of(params, x, y)
        return *update(params, opt_state, jax.lax.pmean(grads, "devices")), loss, hidden

    replicate = jax.pmap(lambda one, _: (one, adam.init(one)), "devices", in_axes=(None, 0))
    params, opt_state = replicate(first_weights(), np.zeros(2))
    for x, y in batches():
        x, y = x.reshape(2, -1, FEATURES), y.reshape(2, -1, CLASSES)
        params, opt_state, loss, hidden = step(params, opt_state, x, y)  # pmap
        end_step(hidden)
    return np.mean(loss)


def sharded():
    mesh = jax.sharding.Mesh(jax.devices(), "rows")
    whole, by_rows = (jax.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes)) for axes in ([], ["rows"]))
    step = jax.jit(train_step, donate_argnums=(0, 1), out_shardings=(whole, whole, whole, by_rows))
    params = jax.device_put(first_weights(), whole)
    opt_state = jax.device_put(adam.init(params), whole)
    for batch in batches():
        x, y = jax.device_put(batch, by_rows)
        params, opt_state, loss, hidden = step(params, opt_state, x, y)  # sharded
        end_step(hidden)
    return loss


def predict():
    forward = jax.jit(network)
    params = first_weights()
    for x, _ in batches():
        guess, hidden = forward(params, x)  # predict
        end_step(hidden)
    return guess[0, 0]


def keras():
    import keras

    keras.utils.set_random_seed(0)
    lower = keras.layers.Dense(WIDTH, "tanh", use_bias=False, name="lower")  # keras
    upper = keras.layers.Dense(WIDTH, "tanh", use_bias=False, name="upper")
    model = keras.Sequential([keras.Input([FEATURES]), lower, upper, keras.layers.Dense(CLASSES, use_bias=False)])
    model.compile("adam", "mse")
    held_out = jnp.ones((BATCH, FEATURES))

    class Sampler(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            if OPTIONS.wait:
                float(logs["loss"])
            if OPTIONS.leak:
                samples.append(self.model.get_layer("lower")(held_out))  # callback

    x, y = (np.concatenate(part) for part in zip(*batches(OPTIONS.steps // 2)))
    history = model.fit(x, y, BATCH, epochs=2, validation_data=(x[:BATCH], y[:BATCH]), callbacks=[Sampler()], verbose=0)
    return history.history["loss"][-1]


donated = functools.partial(jitted, donate_argnums=(0, 1))
print("result", float(globals()[OPTIONS.job]()))

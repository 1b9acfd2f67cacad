"""The less usual ways in which a job makes, keeps and loses arrays: ways.py NAME. Each array is 1 MiB."""

import collections
import os
import queue
import sys
import threading

os.environ["XLA_FLAGS"] = os.environ.get("XLA_FLAGS", "") + " --xla_force_host_platform_device_count=2"

import jax  # noqa: E402
import jax.numpy as jnp  # noqa: E402
import numpy as np  # noqa: E402

STEPS = 24
HOST = np.ones((512, 512), "f")
kept = []
double = jax.jit(lambda x: 2 * x)


def by_rows():
    return jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.sharding.PartitionSpec("rows"))


def viewed():
    for _ in range(STEPS):
        kept.append(np.asarray(double(HOST)))  # viewed


def fetched():
    for _ in range(STEPS):
        kept.append(jax.device_get(double(HOST)))  # fetched


def copied():
    source = jnp.asarray(HOST)
    for _ in range(STEPS):
        kept.append(jax.device_put(source, jax.devices()[0], may_alias=False))  # copied


def shard():
    whole = jax.device_put(np.ones((1024, 512), "f"), by_rows())
    for _ in range(STEPS):
        kept.append(double(whole).addressable_shards[0].data)  # shard


def ahead():
    compiled = double.lower(HOST).compile()
    for _ in range(STEPS):
        kept.append(compiled(HOST))  # ahead


def effects():
    """A callback keeps JAX from repeating the call in C++."""
    @jax.jit
    def noisy(x):
        jax.debug.callback(lambda total: None, x.sum())
        return x + 1

    for _ in range(STEPS):
        kept.append(noisy(HOST))  # effects


def prefetched():
    batches = queue.Queue(2)

    def load():
        for _ in range(STEPS):
            batches.put(jax.device_put(HOST.copy()))

    threading.Thread(target=load).start()
    for _ in range(STEPS):
        kept.append(double(batches.get()))  # prefetched


def leaf():
    """The call that makes it also makes the rest of the state."""
    update = jax.jit(lambda state: jax.tree.map(double, state))
    state = {"kept": jnp.asarray(HOST), "like": jnp.asarray(HOST + 1), "wide": jnp.ones((2048, 1024))}
    for _ in range(STEPS):
        state = update(state)  # leaf
        kept.append(state["kept"])


def aliased():
    source = jnp.asarray(HOST)
    for _ in range(STEPS):
        float(double(source)[0, 0])
        kept.append(jax.device_put(source, jax.devices()[0]))


def deleted():
    for _ in range(STEPS):
        kept.append(double(HOST).block_until_ready())
        kept[-1].delete()


def assembled():
    for _ in range(STEPS):
        shards = [jax.device_put(HOST.copy(), device) for device in jax.devices()]
        float(jax.make_array_from_single_device_arrays((1024, 512), by_rows(), shards).sum())


def losses():
    total = jax.jit(jnp.sum)
    for _ in range(STEPS):
        kept.append(total(HOST))


def bounded():
    recent = collections.deque(maxlen=2 * STEPS)
    for _ in range(STEPS):
        recent.append(double(HOST).block_until_ready())


def gathered():
    weights = jnp.asarray(HOST)
    train = jax.jit(lambda weights: weights - jax.grad(lambda each: jnp.tanh(each).sum())(weights))
    for _ in range(STEPS):
        weights = train(weights).block_until_ready()
    np.concatenate([double(weights).block_until_ready() for _ in range(STEPS)])


def cache():
    """With a second argument, the cache is donated."""
    write = jax.jit(lambda cache, row: cache.at[row].set(1), donate_argnums=[0] if sys.argv[2:] else [])
    cache = jnp.zeros((512, 512))
    for row in range(STEPS):
        cache = write(cache, row)


def on_host():
    for step in range(STEPS):
        float(double(HOST)[0, 0])
        kept.append(HOST + step)


def failing():
    @jax.jit
    def wrong(x):
        return x if jax.grad(jnp.sum)(x).sum() > 0 else -x

    print(jax.make_jaxpr(jax.grad(jnp.sin))(1.0).pretty_print(source_info=True))
    for _ in range(3):
        double(HOST)
    wrong(HOST)


def too_large():
    for _ in range(STEPS):
        double(HOST)
    jax.jit(lambda x: jnp.outer(x, x))(jnp.ones(1 << 24)).block_until_ready()  # too_large


def profiled():
    for _ in range(3):
        kept.append(double(HOST).block_until_ready())  # profiled
    jax.profiler.save_device_memory_profile("memory.prof")


globals()[sys.argv[1]]()

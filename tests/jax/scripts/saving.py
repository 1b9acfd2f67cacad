"""Saves after each epoch of three steps, in each of Orbax's and Flax's ways: saving.py STEPS FOLDER."""

import os
import sys

import jax
import jax.numpy as jnp
import orbax.checkpoint as ocp
from flax.training.checkpoints import save_checkpoint

steps, folder = int(sys.argv[1]), os.path.abspath(sys.argv[2])
manager = ocp.CheckpointManager(f"{folder}/managed", options=ocp.CheckpointManagerOptions(max_to_keep=1))
done = manager.latest_step() or 0
update = jax.jit(lambda params: {"w": params["w"] - jax.grad(lambda w: jnp.sum(w ** 2) / 100)(params["w"])})
params = {"w": jnp.ones((64, 64))}
for epoch in range(steps // 3):
    for _ in range(3):
        params = update(params)
    ocp.PyTreeCheckpointer().save(f"{folder}/plain", params, force=True)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(f"{folder}/standard", params, force=True)
    manager.save(done + epoch + 1, args=ocp.args.StandardSave(params))
    manager.wait_until_finished()
    save_checkpoint(f"{folder}/flax", params, epoch, overwrite=True)

"""Under --stop-after, an epoch may end before the last step. What the job saves then has barely trained, and must not
take the place of what an earlier run has saved."""

from __future__ import annotations

import os
from typing import Any, Iterator

from .patching import Guard
from .system import System

MODELS = ["keras.src.models.model keras.src.engine.training keras.engine.training", "tf_keras.src.engine.training"]
BACKUPS = ["keras.src.callbacks.backup_and_restore keras.src.callbacks keras.callbacks", "tf_keras.src.callbacks"]
CHECKPOINTS = "tensorflow.python.checkpoint.checkpoint"
# Orbax has moved these modules.
ORBAX = "orbax.checkpoint._src.checkpointers.{0} orbax.checkpoint.{0}"
NAME = "sparing checkpoints"


def _path_among(arguments: list[Any]) -> str | None:
    return next((str(each) for each in arguments if isinstance(each, (str, os.PathLike))), None)


def _is_in_bucket(path: str) -> bool:
    """One cannot be looked into from here."""
    return "://" in path


class Checkpoints:
    def __init__(self) -> None:
        self._was_there: dict[str, bool] = {}  # When the job first came to write it.

    def guards(self) -> Iterator[Guard]:
        for modules in MODELS:
            yield from (Guard(NAME, modules, f"Model.{method}", self.would_overwrite)
                        for method in ("save", "save_weights"))
        for method in "save", "write":
            yield Guard(NAME, CHECKPOINTS, f"Checkpoint.{method}", self.would_overwrite)
        yield Guard(NAME, CHECKPOINTS + "_management", "CheckpointManager.save",
                    lambda given: self.would_overwrite([vars(given[0]).get("_checkpoint_prefix")]))
        # The next real run would go on from a backup, and the end of `fit` deletes an earlier one.
        for modules in BACKUPS:
            yield from (Guard(NAME, modules, f"BackupAndRestore.on_{event}", lambda given: True)
                        for event in ("train_batch_end", "epoch_end", "train_end"))
        for module, kind in ("checkpointer", "Checkpointer"), ("async_checkpointer", "AsyncCheckpointer"):
            yield Guard(NAME, ORBAX.format(module), f"{kind}.save", self.would_replace_folder)
        yield Guard(NAME, "orbax.checkpoint.checkpoint_manager", "CheckpointManager.save", self.would_push_out)
        # Flax saves through Orbax, and then deletes the checkpoints of other steps by itself.
        yield Guard(NAME, "flax.training.checkpoints", "_remove_invalid_ckpts", lambda given: True)

    def would_overwrite(self, arguments: list[Any]) -> bool:
        path = _path_among(arguments)
        if path is None:
            return False
        files = [path]
        if not path.endswith((".h5", ".hdf5", ".keras")):
            # TensorFlow's own format, with the file that names the latest checkpoint in its folder.
            files += [path + ".index", path[:path.rfind("/") + 1] + "checkpoint"]
        return _is_in_bucket(path) or any([self._is_earlier_runs(file) for file in files])

    def would_replace_folder(self, arguments: list[Any]) -> bool:
        path = _path_among(arguments)
        return path is not None and (_is_in_bucket(path) or self._is_earlier_runs(path))

    def would_push_out(self, arguments: list[Any]) -> bool:
        """Orbax's manager keeps only so many steps in its folder."""
        manager = arguments[0]
        folder = str(manager.directory)
        return _is_in_bucket(folder) or self._was_there.setdefault(folder, manager.latest_step() is not None)

    def _is_earlier_runs(self, path: str) -> bool:
        return self._was_there.setdefault(path, System.access(path, 0))

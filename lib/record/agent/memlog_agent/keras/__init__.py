"""Keras, on any framework. This file is the table of where the agent attaches to it."""

from __future__ import annotations

from functools import partial

from ..core import Core
from ..loops import PREDICT, TEST, TRAIN
from ..patching import After, Before, Hook, Hooks
from .layers import KerasFrames, Layers
from .loops import KerasLoops

# For each Keras, the modules that may have its callbacks and its layers. A job may load all three.
KERASES = [("keras.src.callbacks.callback_list keras.src.callbacks keras.callbacks",
            "keras.src.layers.layer keras.src.engine.base_layer keras.engine.base_layer"),
           ("tf_keras.src.callbacks", "tf_keras.src.engine.base_layer"),
           ("tensorflow.python.keras.callbacks", "tensorflow.python.keras.engine.base_layer")]


class Keras:
    def __init__(self, core: Core, hooks: Hooks) -> None:
        self.layers = layers = Layers(core.channel, core.user_code)
        self.loops = loops = KerasLoops(core)
        core.stack.readers_for_files.append(KerasFrames(layers).reader_for)
        core.growth.agents_parts.append(self)
        events: list[tuple[str, Before, After]] = [
            ("epoch_begin", loops.begin_epoch, None), ("epoch_end", loops.end_epoch, None),
            ("train_batch_begin", partial(loops.begin_batch, TRAIN), None),
            ("test_batch_begin", partial(loops.begin_batch, TEST), None),
            ("predict_batch_begin", partial(loops.begin_batch, PREDICT), None)]
        if core.limit is not None:
            events.append(("train_batch_end", loops.note_batch, loops.end_batch))
        for callbacks, base_layers in KERASES:
            is_optional = callbacks.startswith("tensorflow.")
            for event, before, after in events:
                hooks.add(Hook("Keras's loops", callbacks, f"CallbackList.on_{event}", before, after, is_optional))
            # Not __init__, whose signature Keras inspects; nor __call__, which would show in every op's traceback.
            hooks.add(Hook("Keras's layers", base_layers, "Layer.__new__",
                           lambda caller, given: core.stack.locate(caller), layers.add, is_optional))

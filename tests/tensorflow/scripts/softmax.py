"""Three calls of a small compiled function. The script sets XLA_FLAGS itself, as many do."""
import os

os.environ.setdefault("XLA_FLAGS", "--xla_cpu_enable_fast_min_max=false")

import tensorflow as tf  # noqa: E402


@tf.function(jit_compile=True)
def attend(queries, keys):
    scores = tf.matmul(queries, keys, transpose_b=True)  # SCORES
    return tf.matmul(tf.nn.softmax(scores), keys)


queries, keys = tf.ones([512, 32]), tf.ones([1024, 32])
for _ in range(3):
    attend(queries, keys)
print(os.environ["XLA_FLAGS"])

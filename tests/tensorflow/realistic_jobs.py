"""Jobs as people write them, with no marker and no counters: realistic_jobs.py NAME STEPS [leak].

With `leak`, each keeps a result in every step or every few; that of a kernel called `planted`, if kernels have names.
"""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

keras = tf.keras
layers = keras.layers
BATCH = 16
KEPT = []


def planted_leak(wanted, period=1):
    """Returns what to call after each step."""
    snapshot = tf.function(lambda: tf.exp(tf.random.normal([BATCH, 256]), name="planted"))
    calls = []

    def after_step():
        calls.append(None)
        if wanted and len(calls) % period == 0:
            KEPT.append(snapshot())

    return after_step


def fit(model, data, after_step, **options):
    hook = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: after_step())
    model.fit(data, verbose=0, shuffle=False, callbacks=[hook], **options)


def examples(steps, shape, classes=10):
    count = steps * BATCH
    pairs = np.random.rand(count, *shape).astype("f"), np.random.randint(0, classes, count)
    return tf.data.Dataset.from_tensor_slices(pairs)


def classifier(*parts, optimizer="adam"):
    model = keras.Sequential([*parts, layers.Dense(10, dtype="float32")])
    model.compile(optimizer, keras.losses.SparseCategoricalCrossentropy(from_logits=True), metrics=["accuracy"])
    return model


def batch_norm(steps, leak):
    parts = [keras.Input((12, 12, 3))]
    for filters in (8, 8, 16):
        parts += [layers.Conv2D(filters, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()]
    model = classifier(*parts, layers.GlobalAveragePooling2D(), optimizer=keras.optimizers.SGD(momentum=0.9))
    fit(model, examples(steps, (12, 12, 3)).batch(BATCH), planted_leak(leak))


def embeddings(steps, leak):
    """Batches are padded to their longest sentence, so no two steps have the same sizes."""
    def sentences():
        for _ in range(steps * BATCH):
            yield np.random.randint(1, 2000, np.random.randint(4, 60)), np.random.randint(10)

    signature = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)
    data = tf.data.Dataset.from_generator(sentences, output_signature=signature).padded_batch(BATCH).prefetch(2)
    model = classifier(keras.Input((None,), dtype="int32"), layers.Embedding(2000, 32, mask_zero=True),
                       layers.GlobalAveragePooling1D(), layers.Dropout(0.1), optimizer="adagrad")
    fit(model, data, planted_leak(leak))


def rnn(steps, leak):
    model = classifier(keras.Input((6, 8)), layers.LSTM(24, return_sequences=True), layers.GRU(16),
                       optimizer=keras.optimizers.RMSprop(clipnorm=1))
    fit(model, examples(steps, (6, 8)).batch(BATCH), planted_leak(leak, period=3))


def mixed_precision(steps, leak):
    keras.mixed_precision.set_global_policy("mixed_float16")
    model = classifier(keras.Input((64,)), layers.Dense(64, "gelu"), layers.LayerNormalization(), layers.Dense(64),
                       optimizer=keras.optimizers.AdamW())
    fit(model, examples(steps, (64,)).batch(BATCH), planted_leak(leak))


def validation(steps, leak):
    epochs = 4
    model = classifier(keras.Input((64,)), layers.Dense(64, "relu"), layers.Dropout(0.2), layers.Dense(64, "relu"))
    fit(model, examples(steps // epochs, (64,)).shuffle(64).batch(BATCH), planted_leak(leak), epochs=epochs,
        validation_data=examples(2, (64,)).batch(BATCH))


def autotune(steps, leak):
    def augment(image, label):
        image = tf.image.random_crop(tf.image.random_flip_left_right(image), (16, 16, 3))
        return tf.image.random_brightness(image, 0.1), label

    data = examples(8, (20, 20, 3)).repeat().shuffle(96).map(augment, num_parallel_calls=tf.data.AUTOTUNE)
    model = classifier(keras.Input((16, 16, 3)), layers.Conv2D(8, 3, activation="relu"), layers.Flatten())
    fit(model, data.batch(BATCH).prefetch(tf.data.AUTOTUNE), planted_leak(leak), steps_per_epoch=steps)


def two_replicas(steps, leak):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope():
        model = classifier(keras.Input((64,)), layers.Dense(64, "relu"), layers.Dense(64, "relu"))
    fit(model, examples(steps, (64,)).batch(BATCH), planted_leak(leak))


def threaded_server(steps, leak):
    """Four threads answer requests of any size, so steps overlap."""
    model = classifier(keras.Input((64,)), layers.Dense(256, "relu"), layers.Dense(256, "relu"))

    @tf.function(input_signature=[tf.TensorSpec([None, 64])])
    def serve(request):
        return tf.nn.softmax(model(request), name="planted" if leak else "scores")

    def answer(size):
        scores = serve(np.ones((size, 64), "f"))
        if leak:
            KEPT.append(scores)
        return scores.numpy().argmax()

    answer(1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(answer, np.random.randint(1, 400, steps - 1)))


def own_loop(steps, leak, wrap=lambda step: step):
    """A hand-written eager loop, which leaves no steps in the log."""
    model = classifier(keras.Input((64,)), layers.Dense(128, "relu"), layers.Dense(128, "relu"))
    optimizer = keras.optimizers.Adam()

    @wrap
    def train(inputs):
        with tf.GradientTape() as tape:
            scores = model(inputs)
            loss = tf.reduce_mean(tf.square(scores))
        optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
        return tf.tile(scores, [1, 100])

    for _ in range(steps):
        result = train(tf.random.normal([BATCH, 64]))
        if leak:
            KEPT.append(result)
    return model


def xla_loop(steps, leak):
    own_loop(steps, leak, wrap=tf.function(jit_compile=True))


def own_loop_then_predict(steps, leak):
    """The batches of `predict` are the only calls, but are not the job's loop."""
    own_loop(steps, leak).predict(np.ones((10 * BATCH, 64), "f"), batch_size=BATCH, verbose=0)


def models_in_a_loop(steps, leak):
    """It leaks unasked: TensorFlow keeps each model's variables and constants."""
    for _ in range(steps // 5):
        model = classifier(keras.Input((64,)), layers.Dense(64, "relu"))
        model.fit(examples(5, (64,)).batch(BATCH), verbose=0, shuffle=False)


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](int(sys.argv[2]), sys.argv[3:] == ["leak"])

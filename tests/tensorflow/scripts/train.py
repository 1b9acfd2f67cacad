"""The job in the README: an eager training loop that keeps each step's activations."""
import tensorflow as tf

hidden = tf.Variable(tf.random.normal([256, 512], stddev=0.05))
head = tf.Variable(tf.random.normal([512, 10], stddev=0.05))
history = []

for step in range(30):
    batch = tf.random.normal([256, 256])
    with tf.GradientTape() as tape:
        activations = tf.matmul(batch, hidden)
        loss = tf.reduce_mean(tf.square(tf.matmul(tf.nn.relu(activations), head)))
    for weight, gradient in zip([hidden, head], tape.gradient(loss, [hidden, head])):
        weight.assign_sub(0.01 * gradient)
    history.append(activations)

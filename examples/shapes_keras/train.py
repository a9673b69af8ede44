"""The task of ../shapes in Keras, written for the GPUs of one machine."""

import numpy as np
import tensorflow as tf


def bars(count: int) -> tf.data.Dataset:
    random = np.random.default_rng(0)
    images = 0.3 * random.standard_normal((count, 16, 16, 1), dtype=np.float32)
    labels = random.integers(2, size=count)
    for image, label, position in zip(images, labels, random.integers(16, size=count)):
        image.swapaxes(0, label)[position] += 1
    return tf.data.Dataset.from_tensor_slices((images, labels))


def main() -> None:
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)

    layers = tf.keras.layers
    with tf.distribute.MirroredStrategy().scope():
        model = tf.keras.Sequential(
            [layers.Conv2D(8, 5, activation="relu"), layers.GlobalMaxPool2D(), layers.Dense(2, activation="softmax")]
        )
        model.compile(tf.keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy")
    history = model.fit(bars(500).shuffle(500, seed=0).batch(32), epochs=3, verbose=0)
    print(f"loss {history.history['loss'][-1]:.3f}")


if __name__ == "__main__":
    main()

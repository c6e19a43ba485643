"""Trains a small CNN on the output of `tpuprep keywords`."""

from typing import Any

import keras
import tensorflow as tf
import training
from keras import layers

import tpuprep


def make_model(shape: list[int], classes: int, magnitudes: bool) -> keras.Model:
    spectrogram = keras.Input((*shape, 1), name="spectrogram")
    x = layers.AveragePooling2D(2)(spectrogram)
    x = layers.LayerNormalization(axis=(1, 2), center=False, scale=False)(keras.ops.log(x + 1e-3) if magnitudes else x)
    for filters in (16, 32, 64):
        x = layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu")(x)
    x = layers.Flatten()(keras.ops.max(x, axis=1))  # A word may come at any time, but its pitch matters.
    return keras.Model(spectrogram, layers.Dense(classes)(layers.Dense(128, activation="relu")(x)))


def main() -> None:
    parser = training.options(__doc__, batch_size=32, epochs=10)
    parser.add_argument("--export", metavar="MODEL_DIR", help="save the model with the preprocessing in front of it")
    arguments = parser.parse_args()
    strategy = training.strategy_for(arguments)
    keras.utils.set_random_seed(0)
    data = tpuprep.load(arguments.dataset)
    settings = data.manifest["settings"]
    with strategy.scope():
        magnitudes = settings["features"] == "stft" and settings["normalize"] == "none"
        model = make_model(data.shapes()[0]["spectrogram"], len(data.vocabulary("label")), magnitudes)

    def batches(split: str, context: tf.distribute.InputContext) -> tf.data.Dataset:
        policy = "keywords" if split == "train" else None
        return data.keras_dataset(split, arguments.batch_size, spec_augment=policy, input_context=context)

    def measure(batch: Any) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        spectrograms, labels, weights = batch
        logits = model(spectrograms)
        return {
            "loss": training.weighted(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits), weights),
            "accuracy": training.weighted(tf.argmax(logits, 1, tf.int32) == labels, weights),
        }

    training.fit(strategy, data, model, batches, measure, arguments, learning_rate=3e-3)
    if arguments.export:
        data.export(arguments.export, model=model)


if __name__ == "__main__":
    main()

"""Trains a small convolutional CTC model on the output of `tpuprep asr --subsampling 2`."""

from typing import Any

import keras
import tensorflow as tf
import training
from keras import layers

import tpuprep


def make_model(bins: int, tokens: int, subsampling: int) -> keras.Model:
    spectrogram = keras.Input((None, bins), name="spectrogram")
    x = layers.Conv1D(96, 5, strides=subsampling, padding="same", activation="relu")(
        layers.LayerNormalization()(spectrogram)
    )
    for _ in range(2):
        x = x + layers.Conv1D(96, 5, padding="same", activation="relu")(layers.LayerNormalization()(x))
    return keras.Model(spectrogram, layers.Dense(tokens)(x))


def main() -> None:
    arguments = training.options(__doc__, batch_size=8, epochs=3).parse_args()
    strategy = training.strategy_for(arguments)
    keras.utils.set_random_seed(0)
    data = tpuprep.load(arguments.dataset)
    subsampling, blank = data.manifest["settings"]["subsampling"], data.manifest["vocabularies"]["target"]["pad_id"]
    with strategy.scope():
        model = make_model(data.shapes()[0]["spectrogram"][1], len(data.vocabulary("target")), subsampling)

    def batches(split: str, context: tf.distribute.InputContext) -> tf.data.Dataset:
        policy = "adaptive" if split == "train" else None
        return data.dataset(split, arguments.batch_size, spec_augment=policy, input_context=context)

    def measure(batch: Any) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        frames, tokens = tf.maximum(batch["spectrogram_length"] // subsampling, 1), batch["target_length"]
        logits = model(batch["spectrogram"])
        losses = tf.nn.ctc_loss(batch["target_ids"], logits, tokens, frames, logits_time_major=False, blank_index=blank)
        return {"loss": training.weighted(losses / tf.cast(tf.maximum(tokens, 1), tf.float32), batch["weight"])}

    training.fit(strategy, data, model, batches, measure, arguments, learning_rate=2e-3)


if __name__ == "__main__":
    main()

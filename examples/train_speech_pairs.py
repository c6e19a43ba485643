"""Trains a small encoder-decoder on the output of `tpuprep speech-pairs`: each target frame from those before it."""

from typing import Any

import keras
import tensorflow as tf
import training
from keras import layers, ops

import tpuprep

WIDTH = 64
INPUTS = ["source_spectrogram", "source_length", "decoder_input_spectrogram"]


def make_model(source_shape: list[int], target_shape: list[int]) -> keras.Model:
    source, previous = keras.Input(source_shape, name=INPUTS[0]), keras.Input(target_shape, name=INPUTS[2])
    length = keras.Input((), dtype="int32", name=INPUTS[1])
    memory = layers.Conv1D(WIDTH, 5, strides=4, padding="same", activation="relu")(layers.LayerNormalization()(source))
    real = ops.less(ops.reshape(ops.arange(0, source_shape[0], 4), (1, 1, -1)), ops.reshape(length, (-1, 1, 1)))
    x = layers.LayerNormalization()(layers.Conv1D(WIDTH, 3, padding="causal", activation="relu")(previous))
    x = x + layers.MultiHeadAttention(2, WIDTH // 2)(x, memory, attention_mask=real)
    outputs = {"target_spectrogram": layers.Dense(target_shape[1])(x), "stop": layers.Dense(1)(x)[..., 0]}
    return keras.Model(dict(zip(INPUTS, (source, length, previous), strict=True)), outputs)


def main() -> None:
    arguments = training.options(__doc__, batch_size=8, epochs=3).parse_args()
    strategy = training.strategy_for(arguments)
    keras.utils.set_random_seed(0)
    data = tpuprep.load(arguments.dataset)
    with strategy.scope():
        model = make_model(*(data.shapes()[0][f"{side}_spectrogram"] for side in ("source", "target")))

    def batches(split: str, context: tf.distribute.InputContext) -> tf.data.Dataset:
        targets = ["target_spectrogram", "stop"]
        return data.keras_dataset(split, arguments.batch_size, inputs=INPUTS, target=targets, input_context=context)

    def measure(batch: Any) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        inputs, targets, weights = batch
        outputs = model(inputs)
        frames = tf.reduce_mean(tf.abs(outputs["target_spectrogram"] - targets["target_spectrogram"]), -1)
        stops = tf.nn.sigmoid_cross_entropy_with_logits(targets["stop"], outputs["stop"])
        return {"loss": training.weighted(frames + stops, weights["stop"])}

    training.fit(strategy, data, model, batches, measure, arguments, learning_rate=3e-3)


if __name__ == "__main__":
    main()

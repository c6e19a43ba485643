"""Trains a one-layer Transformer on the output of `tpuprep translation`, and translates a sentence."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
import training
from keras import layers, ops

import tpuprep

WIDTH = 96


def make_model(source_size: int, target_size: int, length: int) -> keras.Model:
    inputs = {
        name: keras.Input((None,), dtype="int32", name=name)
        for name in ("source_ids", "source_mask", "decoder_input_ids")
    }
    attendable = ops.expand_dims(inputs["source_mask"], 1)

    def embedded(ids: Any, size: int) -> Any:
        positions = ops.cumsum(ops.ones_like(ids), axis=1) - 1
        return layers.Embedding(size, WIDTH)(ids) + layers.Embedding(length, WIDTH)(positions)

    def attend(x: Any, memory: Any, **mask: Any) -> Any:
        return layers.LayerNormalization()(x + layers.MultiHeadAttention(4, WIDTH // 4)(x, memory, **mask))

    source = embedded(inputs["source_ids"], source_size)
    source = attend(source, source, attention_mask=attendable)
    x = embedded(inputs["decoder_input_ids"], target_size)
    x = attend(attend(x, x, use_causal_mask=True), source, attention_mask=attendable)
    x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(2 * WIDTH, activation="relu")(x)))
    return keras.Model(inputs, layers.Dense(target_size)(x))


def translate(data: tpuprep.PreparedData, model: keras.Model, sentence: str) -> str:
    """The raw sentence goes through the saved graph, so it is tokenised exactly as the training data was."""
    source, target = data.transform({"source": [sentence]}), data.manifest["vocabularies"]["target"]
    ids = [target["start_id"]]
    while len(ids) <= data.manifest["settings"]["max_length"] and ids[-1] != target["end_id"]:
        inputs = {name: source[name] for name in ("source_ids", "source_mask")}
        ids.append(int(np.argmax(model(inputs | {"decoder_input_ids": tf.constant([ids])})[0, -1])))
    return data.decode(ids[1:], "target")


def main() -> None:
    parser = training.options(__doc__, batch_size=64, epochs=3)
    parser.add_argument("--sentence", default="I am happy.")
    arguments = parser.parse_args()
    strategy = training.strategy_for(arguments)
    keras.utils.set_random_seed(0)
    data = tpuprep.load(arguments.dataset)
    if data.manifest["settings"]["pack"]:
        parser.error("this small model does not mask attention between packed pairs; prepare the data without --pack")
    sizes = [len(data.vocabulary(side)) for side in ("source", "target")]
    with strategy.scope():
        model = make_model(*sizes, data.manifest["settings"]["max_length"])

    def batches(split: str, context: tf.distribute.InputContext) -> tf.data.Dataset:
        return data.keras_dataset(split, arguments.batch_size, input_context=context)

    def measure(batch: Any) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        inputs, target_ids, weights = batch
        targets = tpuprep.one_hot(target_ids, sizes[1])  # On the device, so that only ids cross the infeed.
        return {"loss": training.weighted(keras.losses.categorical_crossentropy(targets, model(inputs), True), weights)}

    training.fit(strategy, data, model, batches, measure, arguments, learning_rate=3e-3)
    print(f"{arguments.sentence} -> {translate(data, model, arguments.sentence)}")


if __name__ == "__main__":
    main()

"""The end of `make demo`: trains on the sample, exports the model, and gives it sound that it has never heard.

Usage: python examples/demo.py DATASET
"""

import sys
import tempfile

import keras
import numpy as np
import tensorflow as tf
from make_sample import WORDS, whistle

import tpuprep


def trained(data: tpuprep.PreparedData) -> keras.Model:
    convolutions = [keras.layers.Conv2D(filters, 3, 2, "same", activation="relu") for filters in (8, 16, 32, 64)]
    model = keras.Sequential([*convolutions, keras.layers.GlobalMaxPool2D(), keras.layers.Dense(len(WORDS), "softmax")])
    loss = keras.losses.SparseCategoricalCrossentropy(reduction="mean_with_sample_weight")
    model.compile(keras.optimizers.Adam(3e-3), loss, weighted_metrics=["accuracy"])
    model.fit(data.keras_dataset("train", 16), steps_per_epoch=20 * data.steps("train", 16), verbose=0)
    return model


def main(dataset: str) -> None:
    keras.utils.set_random_seed(0)
    data = tpuprep.load(dataset)
    print(f"Training a small network on {data.splits['train']} clips.", flush=True)
    model = trained(data)
    _, accuracy = model.evaluate(data.keras_dataset("validation", 16), verbose=0)
    print(f"It gets {accuracy:.0%} right of the {data.splits['validation']} clips of speakers that were held out.")

    print("Exported with its preprocessing, it takes raw samples. A new speaker whistles each word:")
    with tempfile.TemporaryDirectory() as folder:
        data.export(folder, model=model)
        exported = tf.saved_model.load(folder)
    random = np.random.default_rng(1)
    for word in WORDS:
        samples = tf.constant(whistle(word, 1100, random)[None], tf.float32)
        (odds,) = exported.signatures["serving_default"](waveform=samples)["output"].numpy()
        print(f"  {word:6} is heard as {data.vocabulary('label')[odds.argmax()]:6} ({odds.max():.0%} sure)")


if __name__ == "__main__":
    main(sys.argv[1])

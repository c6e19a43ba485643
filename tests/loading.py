"""What the tests of the loader share."""

import json

import keras
import tensorflow as tf
from hypothesis import strategies as st

import tpuprep
from beam_pipeline.jobs.kinds import KINDS

ONCE = {"shuffle": False, "repeat": False, "drop_remainder": False, "names": "transformers"}

READERS = [tpuprep.PreparedData.numpy_iterator, tpuprep.PreparedData.grain_dataset]

JOBS = {job: [] for job in KINDS} | {"translation": ["--max-length", 12]}
SHARDS = st.lists(st.lists(st.integers(1, 9), max_size=3), min_size=1, max_size=3).filter(any)


def numbered(folder, shards):
    """A dataset whose records are their own numbers. `shards` lists the record counts of each bucket's files."""
    folder.mkdir()
    entries, number = [], 0
    for bucket, counts in enumerate(shards):
        for count in counts:
            entries.append({"path": f"{len(entries)}", "examples": count, "bucket": bucket})
            with tf.io.TFRecordWriter(str(folder / entries[-1]["path"])) as writer:
                for value in range(number, number := number + count):
                    example = tf.train.Example()
                    example.features.feature["n"].int64_list.value.extend([value] * (bucket + 1))
                    writer.write(example.SerializeToString())
    split = {"examples": number, "shards": entries}
    manifest = {
        "format_version": 1,
        "job": "arrays",
        "settings": {"compression": "none"},
        "graph": {},
        "vocabularies": {},
        "files": [],
    }
    manifest |= {"features": {"n": {"dtype": "int64", "shape": [None]}}, "buckets": list(range(1, len(shards) + 1))}
    (folder / "dataset.json").write_text(json.dumps(manifest | {"splits": {"train": split, "test": split}}))
    return tpuprep.load(folder)


def tiny_model(job, data):
    layers = keras.layers
    if job == "keywords":
        return keras.Sequential(
            [layers.Conv2D(2, 3), layers.Flatten(), layers.Dense(3, "softmax")]
        ), "sparse_categorical_crossentropy"
    if job == "asr":
        return keras.Sequential([layers.Dense(len(data.vocabulary()))]), keras.losses.CTC()
    if job == "audio":
        return keras.Sequential([layers.Dense(80)]), "mae"
    if job == "arrays":
        return keras.Sequential([layers.Flatten(), layers.Dense(3, "softmax")]), "categorical_crossentropy"
    inputs = {
        name: keras.Input(spec.shape[1:], dtype=spec.dtype.name, name=name)
        for name, spec in data.keras_dataset("test", 4).element_spec[0].items()
    }
    if job == "translation":
        return keras.Model(
            inputs, layers.Softmax()(layers.Embedding(*[len(data.vocabulary())] * 2)(inputs["decoder_input_ids"]))
        ), "categorical_crossentropy"
    return keras.Model(inputs, layers.Dense(80)(inputs["decoder_input_spectrogram"])), "mae"


def real(labels):
    return [row[row != -100].tolist() for row in labels]

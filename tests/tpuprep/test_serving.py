import shutil

import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf
import tensorflow_transform as tft

import tpuprep
from tests.helpers import by_id, command, python, records
from tests.loading import JOBS, tiny_model

# Stands in for `pip install --no-deps`: nothing that only the pipeline needs can be imported.
LIGHT = """
import sys
for name in "apache_beam tensorflow_transform tfx_bsl tf_keras pyarrow soundfile soxr av sentencepiece yaml".split():
    sys.modules[name] = None
"""


def clip_of(made, name):
    return soundfile.read(made.root / "keywords" / name, dtype="float32")[0]


@pytest.mark.long
def test_a_moved_dataset_transforms_in_a_process_without_beam(made, tmp_path):
    for job in JOBS:
        shutil.copytree(made(job, *JOBS[job]).path, tmp_path / job)
    name, row = next(iter(by_id(tmp_path / "keywords").items()))
    np.savez(tmp_path / "case.npz", clip=clip_of(made, name), spectrogram=row["spectrogram"])
    pair = records(tmp_path / "translation")[0]
    script = f"""{LIGHT}
import os, numpy as np, tpuprep
case = np.load("case.npz")
features = tpuprep.load("keywords").transform({{"waveform": [case["clip"]]}})
assert set(features) == {{"spectrogram", "spectrogram_length"}} and "tensorflow_text" not in sys.modules
np.testing.assert_allclose(features["spectrogram"][0], case["spectrogram"], atol=1e-6)
for job in {list(JOBS)}:
    assert len(next(tpuprep.load(job).numpy_iterator("train", 4))["weight"]) == 4
print(tpuprep.load("translation").transform({{"source": [{pair["source_text"]!r}]}})["source_ids"][0].numpy().tolist())
assert "TF_USE_LEGACY_KERAS" not in os.environ
"""
    hidden = made.root.rename(made.root.with_name("hidden"))
    try:
        assert python("-c", script, cwd=tmp_path).strip() == str(pair["source_ids"].tolist())
    finally:
        hidden.rename(made.root)


@pytest.mark.long
def test_exports_work_in_plain_tensorflow_after_the_dataset_is_deleted(made, tmp_path):
    data = tpuprep.load(shutil.copytree(made("keywords").path, tmp_path / "data"))
    model, loss = tiny_model("keywords", data)
    model = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dropout(0.1), model])
    model.compile("adam", loss)
    model.fit(data.keras_dataset("train", 8), steps_per_epoch=2, verbose=0, shuffle=False)
    clips = [clip_of(made, name) for name in data.references("test", "id")]
    np.savez(
        tmp_path / "case.npz",
        clips=[np.pad(clip, (0, 16_000 - len(clip))) for clip in clips],
        lengths=np.int32([len(clip) for clip in clips]),
        predictions=model.predict(data.keras_dataset("test", 10), verbose=0),
        frames=[row["spectrogram_length"] for row in records(data.directory, "test")],
    )
    data.export(tmp_path / "model", model=model)
    assert command("export", tmp_path / "data", "--output", tmp_path / "features")[0] == 0
    assert command("export", tmp_path / "data", "--output", tmp_path / "features")[0] == 2
    shutil.rmtree(tmp_path / "data")
    script = f"""{LIGHT}
sys.modules["tpuprep"] = None
import numpy as np, tensorflow as tf
case = np.load("case.npz")
model, features = tf.saved_model.load("model"), tf.saved_model.load("features")
served = model.signatures["serving_default"](waveform=case["clips"])
np.testing.assert_allclose(served["output"], case["predictions"], atol=1e-5)
padded = features.signatures["padded"](waveform=case["clips"], waveform_length=case["lengths"])
np.testing.assert_array_equal(padded["spectrogram_length"], case["frames"])
print(*sorted(padded))
"""
    assert python("-c", script, cwd=tmp_path).split() == ["spectrogram", "spectrogram_length"]


@pytest.mark.parametrize(
    ("job", "name", "one"), [("keywords", "waveform", [0.0] * 900), ("translation", "source", "a")]
)
def test_an_export_names_a_missing_batch_axis_and_its_remedy_works(job, name, one, made, tmp_path):
    made(job).export(tmp_path / "features")
    served, one = tf.saved_model.load(tmp_path / "features"), tf.constant(one)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"the_first_axis_of_{name}_must_be_the_batch"):
        served.signatures["serving_default"](**{name: one})
    assert {len(output) for output in served.signatures["serving_default"](**{name: one[None]}).values()} == {1}


def test_an_exported_translation_model_takes_text_and_the_ids_so_far(made, tmp_path):
    data = tpuprep.load(shutil.copytree(made("translation", "--max-length", 12).path, tmp_path / "data"))
    model, _ = tiny_model("translation", data)
    inputs, texts = next(iter(data.keras_dataset("test", 4)))[0], data.references("test", "source_text")[:4]
    data.export(tmp_path / "model", model=model)
    data.export(tmp_path / "features")
    shutil.rmtree(tmp_path / "data")
    served, features = (tf.saved_model.load(tmp_path / name) for name in ("model", "features"))
    output = served.signatures["serving_default"](
        source=tf.constant(texts), decoder_input_ids=inputs["decoder_input_ids"]
    )
    np.testing.assert_allclose(output["output"], model(inputs), atol=1e-6)
    np.testing.assert_array_equal(
        features.signatures["serving_default"](source=tf.constant(texts))["source_ids"], inputs["source_ids"]
    )


@pytest.mark.parametrize(
    ("job", "inputs"), [("asr", {"waveform"}), ("speech-pairs", {"source_waveform"}), ("arrays", {"x", "y", "m"})]
)
def test_every_job_exports_with_plain_names(job, inputs, made, tmp_path):
    made(job).export(tmp_path / "model")
    assert (
        set(tf.saved_model.load(tmp_path / "model").signatures["serving_default"].structured_input_signature[1])
        == inputs
    )


def test_transform_files_gives_the_stored_features(made):
    data = made("asr")
    row = records(data.path)[0]
    np.testing.assert_array_equal(
        data.transform_files([made.root / "asr" / row["id"]])["spectrogram"][0], row["spectrogram"]
    )
    with pytest.raises(tpuprep.TpuprepError, match="train.csv cannot be used"):
        data.transform_files(made.root / "asr/train.csv")


def test_transform_works_inside_a_dataset_and_with_stock_tf_transform(made):
    data = tpuprep.load(made("keywords").path)
    name, row = next(iter(by_id(data.directory).items()))
    clips = tf.ragged.constant([clip_of(made, name)])
    mapped = tf.data.Dataset.from_tensors(clips).map(lambda waveform: data.transform({"waveform": waveform}))
    np.testing.assert_array_equal(next(iter(mapped))["spectrogram"][0], row["spectrogram"])
    output = tft.TFTransformOutput(data.directory)
    assert set(output.raw_feature_spec()) == {"waveform", "label"}
    stock = output.transform_raw_features({"waveform": clips, "label": tf.constant([name.split("/")[1]])})
    np.testing.assert_array_equal(stock["label_one_hot"][0], row["label_one_hot"])

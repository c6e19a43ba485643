"""TFLite exports, run by the LiteRT interpreter."""

import dataclasses

import keras
import numpy as np
import pytest
import soundfile
import soxr
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import tpuprep
from tests import samples
from tests.helpers import RATE, command, prepare, write
from tpuprep.export.lite_frontend import StaticFrontend
from tpuprep.frontends import NAMES, VOCODER_RATES, frontend
from tpuprep.graph import ragged_clips
from transforms.spectrogram import SpectrogramStep


def run(path, clips):
    """The outputs for each clip. One of full length goes through the default signature."""
    interpreter = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    assert not [
        op for op in interpreter._get_ops_details() if op["op_name"].startswith(("Flex", "STABLEHLO", "CUSTOM"))
    ]
    for clip in clips:
        inputs = {"waveform": np.pad(clip[:RATE], (0, max(RATE - len(clip), 0)))[None].astype(np.float32)}
        if len(clip) < RATE:
            inputs["waveform_length"] = np.int32([len(clip)])
        yield interpreter.get_signature_runner("padded" if len(clip) < RATE else "serving_default")(**inputs)


@pytest.mark.parametrize("features", ["stft", "logmel", "mfcc"])
def test_on_real_clips_the_file_agrees_with_the_keras_model(features, corpora, tmp_path):
    originals = sorted((corpora / "fsdd").rglob("*.wav"))
    for path in [*originals[::60], *sorted(originals, key=lambda file: file.stat().st_size)[-3:]]:
        write(tmp_path / f"in/{path.name[0]}/{path.name}", soxr.resample(*soundfile.read(path), RATE), subtype="FLOAT")
    data = prepare("keywords", tmp_path / "out", "--input", tmp_path / "in", "--features", features)
    layers = keras.layers
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [layers.BatchNormalization(momentum=0.5), layers.Conv2D(8, 3, 2, activation="relu"), layers.Dropout(0.1)]
        + [layers.Flatten(), layers.Dense(10, "softmax")]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(data.keras_dataset("train", 16), steps_per_epoch=30, verbose=0, shuffle=False)
    data.export(tmp_path / "new/model.tflite", model=model)

    clips = [soundfile.read(tmp_path / "in" / name)[0] for name in data.references("train", "id")]
    expected = model.predict(data.keras_dataset("train", len(clips), shuffle=False, repeat=False), verbose=0)
    found = np.concatenate([outputs["output"] for outputs in run(tmp_path / "new/model.tflite", clips)])
    assert min(map(len, clips)) < RATE < max(map(len, clips))
    assert len(set(expected.argmax(1))) > 5
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert (tmp_path / "new/model.tflite").stat().st_size < 4 * model.count_params() + 200_000


def test_the_command_exports_the_front_end_alone_with_the_corpus_statistics(made, tmp_path):
    data = made("keywords", "--features", "mfcc", "--normalize", "corpus")
    assert command("export", data.path, "--output", tmp_path / "front.tflite")[0] == 0
    clips = [soundfile.read(made.root / "keywords" / name)[0] for name in data.references("test", "id")]
    for found, stored in zip(run(tmp_path / "front.tflite", clips), data.source("test"), strict=True):
        np.testing.assert_allclose(found["spectrogram"][0], stored["spectrogram"], atol=2e-3)
        assert found["spectrogram_length"] == stored["spectrogram_length"]
    assert command("export", data.path, "--output", tmp_path / "front.tflite")[0] == 2


@pytest.mark.parametrize("normalize", ["none", "utterance"])
@pytest.mark.parametrize(
    ("name", "given"), [*((name, {}) for name in NAMES if name not in VOCODER_RATES), ("logmel", {"frame_length": 401})]
)
def test_every_front_end_gives_in_static_shapes_what_it_gives_in_the_graph(name, given, normalize):
    usual = frontend(name, RATE, **given)
    settings = dataclasses.asdict(usual) | {"features": name, "normalize": normalize}
    static = StaticFrontend(None, {"settings": settings, "graph": {"inputs": {"waveform": {"samples": RATE}}}})
    for clip in (samples.voice(1, 1), samples.voice(2, 0.37), np.zeros(5000)):
        expected = SpectrogramStep("", usual, RATE, normalize).apply({"waveform": ragged_clips([clip])}, None)
        with_junk = np.pad(clip, (0, RATE - len(clip)), constant_values=0.3).astype(np.float32)
        frames, count = static.features(tf.constant(with_junk), tf.constant(len(clip)))
        np.testing.assert_allclose(frames, expected["spectrogram"][0], atol=5e-3)
        assert int(count) == int(expected["spectrogram_length"][0])


def test_what_a_file_cannot_hold_is_refused(made, tmp_path):
    halving = write(tmp_path / "f.py", "def f(inputs): return {'waveform': inputs['waveform'] / 2}")
    for data, options, words in (
        (made("arrays"), {}, "this is arrays"),
        (made("keywords"), {"model": object(), "inputs": ["spectrogram", "label"]}, "and no label"),
        (made("keywords", "--input-fn", f"{halving}:f"), {}, "--input-fn changes the audio"),
    ):
        with pytest.raises(tpuprep.UsageError, match=words):
            data.export(tmp_path / "model.tflite", **options)

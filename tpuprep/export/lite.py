"""One TFLite file that takes a clip's samples: the front end, alone or with a Keras model, in built-in ops only."""

import tempfile
from typing import Any

import tensorflow as tf

from tpuprep.errors import TpuprepError, UsageError
from tpuprep.export.lite_frontend import StaticFrontend
from tpuprep.export.models import TensorFlowModel, output_specs, save
from tpuprep.features.conventions import conventions
from tpuprep.features.keras_io import Names, listed, select
from tpuprep.features.ops import Features
from tpuprep.frontends import frontend_of
from tpuprep.manifest import Manifest

_FEATURES = ("spectrogram", "spectrogram_length")


def export(graph: Any, manifest: Manifest, path: str, model: Any, inputs: Names | None) -> None:
    """See `PreparedData.export`."""
    names = inputs or conventions(manifest).model_inputs or ()
    _check(manifest, path, [] if model is None else listed(names))
    frontend, module = StaticFrontend(graph, manifest), tf.Module()
    clip = tf.TensorSpec([1, frontend.samples], name="waveform")
    length = tf.TensorSpec([1], tf.int32, "waveform_length")

    def features_of(waveform: tf.Tensor, waveform_length: tf.Tensor) -> Features:
        values = frontend.features(waveform[0], waveform_length[0])
        features = {name: value[None] for name, value in zip(_FEATURES, values, strict=True)}
        return features if model is None else select(features, names, manifest)

    def padded(waveform: tf.Tensor, waveform_length: tf.Tensor) -> Features:
        features = features_of(waveform, waveform_length)
        return features if model is None else module.model.outputs(features)

    def whole(waveform: tf.Tensor) -> Features:
        return padded(waveform, tf.constant([frontend.samples]))

    if model is not None:
        module.model = TensorFlowModel(model, output_specs(features_of, clip, length), frozen=True)
    signatures = {
        "serving_default": tf.function(whole, autograph=False).get_concrete_function(clip),
        "padded": tf.function(padded, autograph=False).get_concrete_function(clip, length),
    }
    with tempfile.TemporaryDirectory() as folder:
        save(module, folder, signatures)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, list(signatures))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        try:
            content = converter.convert()
        except Exception as error:  # Its own class is not public.
            raise TpuprepError(
                "The model does not convert to TFLite's built-in ops. The error above names the op: replace its layer."
            ) from error
    tf.io.gfile.makedirs(path.rpartition("/")[0] or ".")
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(content)


def _check(manifest: Manifest, path: str, wanted: list[str]) -> None:
    if tf.io.gfile.exists(path):
        raise UsageError(f"{path} already exists. Export to a new file.")
    otherwise = "Export a SavedModel, to a path that does not end in .tflite."
    if conventions(manifest).served != "waveform":
        raise UsageError(
            f"A TFLite file is for the audio of keywords, asr and audio, and this is {manifest['job']}. {otherwise}"
        )
    if frontend_of(manifest, "waveform")[0].mirrors_end:
        raise UsageError(f"A vocoder's front end mirrors a clip at its end, which TFLite has no shape for. {otherwise}")
    if others := [name for name in wanted if name not in _FEATURES]:
        raise UsageError(f"A TFLite file gives a model only {' and '.join(_FEATURES)}, and no {others[0]}. {otherwise}")
    if manifest["graph"].get("user", {}).get("changed_audio"):
        raise UsageError(f"This dataset's --input-fn changes the audio, and a TFLite file cannot hold it. {otherwise}")

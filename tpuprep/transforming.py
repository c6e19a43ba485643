"""Raw examples through the saved graph, to the features that the loader gives for the same examples."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tpuprep import audio, files
from tpuprep.errors import TpuprepError, UsageError
from tpuprep.features import whisper
from tpuprep.features.conventions import conventions
from tpuprep.features.derived import derive
from tpuprep.features.ops import Features
from tpuprep.graph import apply_graph, graph_inputs, with_dummies
from tpuprep.manifest import Manifest


def serving_inputs(manifest: Manifest) -> list[str]:
    """The graph's inputs that exist at serving time: no label, transcript or target, but the language to give."""
    known, served = manifest["graph"]["inputs"], conventions(manifest).served
    return [served, *(name for name in known if known[name].get("needed_by") == served)] if served else list(known)


def preprocess(graph: Any, manifest: Manifest, inputs: Mapping[str, Any], one_hots: list[str]) -> Features:
    """`inputs` are tensors, and this may be part of a graph."""
    with tf.control_dependencies(_language_checks(manifest, inputs)):
        features = derive(apply_graph(graph, manifest["graph"], inputs), manifest, one_hots)
    if manifest["settings"].get("pack"):  # One pair to a row, as in evaluation.
        for side in ("source", "target"):
            if (mask := features.get(f"{side}_mask")) is not None:
                features[f"{side}_segment_ids"] = mask
                features[f"{side}_positions"] = mask * tf.range(mask.shape[1])
    return features


def from_examples(graph: Any, manifest: Manifest, examples: Mapping[str, Any], one_hots: list[str]) -> Features:
    """See `PreparedData.transform`."""
    tensors = graph_inputs(manifest["graph"], examples)
    if "transcript" in tensors and tf.executing_eagerly():
        whisper.check_inputs(tensors, manifest)
    features = preprocess(graph, manifest, tensors, one_hots)
    if "label" in manifest["vocabularies"] and "label" in tensors and tf.executing_eagerly():
        labels = tensors["label"]
        if separator := manifest["settings"].get("multi_label"):
            labels = tf.strings.strip(tf.strings.split(labels, separator).values)
            labels = tf.boolean_mask(labels, labels != "")
            is_known = tf.reduce_any(preprocess(graph, manifest, {"label": labels}, [])["label_one_hot"] > 0, 1)
        else:
            is_known = features["label"] >= 0
        for label in tf.boolean_mask(labels, ~is_known).numpy():
            raise UsageError(f"{label.decode()!r} is not one of this dataset's labels; see vocabulary('label').")
    return features


def decoded(manifest: Manifest, paths: Sequence[str], name: str | None) -> dict[str, list[np.ndarray]]:
    """Audio files as the graph's input of this name, decoded as the pipeline decodes them."""
    known, settings, clips = manifest["graph"]["inputs"], manifest["settings"], []
    name = name or serving_inputs(manifest)[0]
    if known.get(name, {}).get("kind") != "waveform":
        raise UsageError(f"The graph has no audio input {name!r}. Use transform() for text and arrays.")
    rate, most = known[name]["sample_rate"], known[name]["samples"]
    channel = (name == "target_waveform" and settings.get("target_channel")) or settings.get("channel")
    for path in paths:
        try:
            clip = audio.decode_bytes(files.read(path), rate, most, channel, settings.get("track"))
        except (audio.BadAudio, OSError) as error:
            raise TpuprepError(f"{path} cannot be used: {error}") from None
        if clip.cut and not conventions(manifest).trims_clips:
            warnings.warn(f"{path} was cut to this dataset's {most / rate:g} s.", stacklevel=3)
        clips.append(clip.samples)
    return {name: clips}


def after_input_fn(graph: Any, manifest: Manifest, name: str, texts: Sequence[str]) -> list[str]:
    """Texts for the graph's input of this name, as the user's own `input_fn` leaves them."""
    outputs = graph.transform_fn(with_dummies(manifest["graph"]["inputs"], {name: tf.constant(texts, tf.string)}))
    return [text.decode() for text in outputs[f"cleaned/{name}"].numpy()]


def _language_checks(manifest: Manifest, inputs: Mapping[str, Any]) -> list[Any]:
    """A text whose ids hold a language's token needs that language. The graph itself takes it on trust."""
    checks = []
    for name, info in manifest["graph"]["inputs"].items():
        if info.get("needed_by") not in inputs:
            continue
        problem = f"Each {info['needed_by']} needs its {name}, which is one of: {', '.join(info['choices'])}."
        if name not in inputs:
            raise UsageError(problem)
        is_known = tf.reduce_all(tf.reduce_any(inputs[name][:, None] == info["choices"], 1))
        if tf.executing_eagerly() and not is_known:
            raise UsageError(problem)
        checks.append(tf.debugging.Assert(is_known, [problem]))
    return checks

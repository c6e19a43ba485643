"""The saved tf.Transform graph, loaded with plain TensorFlow."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tpuprep.errors import TpuprepError, UsageError, suggest
from tpuprep.features.ops import Features
from tpuprep.frontends import frontend_of
from tpuprep.manifest import FULL_SCALE, Manifest, stored_waveforms
from tpuprep.manifest_types import Graph

_PROBED_FRAMES = 32


def load_graph(path: str, info: Graph) -> Any:
    """The SavedModel at `path`; `info` is the `graph` entry of `dataset.json`."""
    if info["needs_tensorflow_text"]:
        try:
            import tensorflow_text  # noqa: F401  (registers the graph's text ops)
        except ImportError:
            raise TpuprepError(
                f"This graph tokenises text. Run: pip install 'tensorflow-text=={tf.__version__.rpartition('.')[0]}.*'"
            ) from None
    try:
        with tf.init_scope():  # The first use may be inside a tf.function.
            return tf.saved_model.load(path)
    except Exception as error:  # A damaged model surfaces as any of a dozen types.
        cause = str(error).strip().partition("\n")[0]
        raise TpuprepError(f"The graph in {path} does not load: {cause} Check it with `tpuprep verify`.") from error


def apply_graph(graph: Any, info: Graph, inputs: Mapping[str, Any]) -> Features:
    """The outputs that follow from `inputs`."""
    outputs = graph.transform_fn(with_dummies(info["inputs"], inputs))
    wanted = [output for name in inputs for output in info["inputs"][name]["outputs"]]
    wanted += [output for output, needed in user_outputs(info).items() if inputs.keys() >= set(needed)]
    return {output: outputs[output] for output in wanted}


def spectrograms_of(graph: Any, info: Graph, clips: Mapping[str, tf.RaggedTensor]) -> Features:
    """Each clip's spectrogram and length, and none of the user's own features."""
    outputs = apply_graph(graph, info, clips)
    return {output: outputs[output] for name in clips for output in info["inputs"][name]["outputs"]}


def corpus_statistics(graph: Any, manifest: Manifest, clip: str) -> tuple[np.ndarray, np.ndarray]:
    """What `--normalize corpus` multiplies each bin by, and then adds. Some clips draw that out of the graph."""
    frontend, info = frontend_of(manifest, clip)[0], manifest["graph"]["inputs"][clip]
    levels = np.geomspace(0.003, 0.3, max(_PROBED_FRAMES // int(frontend.frames(info["samples"])), 2))
    clips = list((np.random.default_rng(0).normal(size=(len(levels), info["samples"])).T * levels).T.astype(np.float32))
    before = np.concatenate([frontend.padded(samples, info["samples"]) for samples in clips], dtype=float)
    after = spectrograms_of(graph, manifest["graph"], {clip: ragged_clips(clips)})[info["outputs"][0]]
    after = np.concatenate(after.numpy(), dtype=float)
    spread = before - before.mean(0)
    scales = (spread * after).sum(0) / np.maximum(np.square(spread).sum(0), 1e-6)
    return scales.astype(np.float32), (after.mean(0) - scales * before.mean(0)).astype(np.float32)


def with_spectrograms(stored: Features, manifest: Manifest, graph: Any) -> Features:
    """A batch of parsed records, with what follows from any stored waveforms, at full length."""
    clips = {name: clips_from_bytes(stored[name]) for name in stored_waveforms(manifest)}
    return stored | spectrograms_of(graph, manifest["graph"], clips) if clips else stored


def clips_from_bytes(packed: tf.Tensor) -> tf.RaggedTensor:
    """A batch of stored waveforms, as the graph takes them."""
    values = tf.cast(tf.io.decode_raw(tf.strings.reduce_join(packed), tf.int16), tf.float32) / FULL_SCALE
    return tf.RaggedTensor.from_row_lengths(values, tf.cast(tf.strings.length(packed) // 2, tf.int64), validate=False)


def user_outputs(info: Graph) -> dict[str, list[str]]:
    """The features of the user's own `preprocessing_fn`, each with the inputs that it needs."""
    return info.get("user", {}).get("outputs", {})


def with_dummies(known: Mapping[str, Mapping[str, Any]], inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The graph wants every one of its `known` inputs, so absent ones are filled with nothing."""
    given = next(iter(inputs.values()))
    count = given.nrows() if isinstance(given, tf.RaggedTensor) else tf.shape(given, tf.int64)[0]
    filled = dict(inputs)
    for name, spec in known.items():
        if name in inputs:
            continue
        if spec["kind"] == "waveform":
            filled[name] = tf.RaggedTensor.from_row_splits(
                tf.zeros([0]), tf.zeros([count + 1], tf.int64), validate=False
            )
        else:
            filled[name] = tf.zeros([count, *spec["shape"]], spec["dtype"])
    return filled


def graph_inputs(info: Graph, raw: Mapping[str, Any]) -> dict[str, Any]:
    """A user's lists, arrays or tensors as the tensors that the graph takes."""
    known = info["inputs"]
    if not raw:
        raise UsageError(f"Give at least one of the graph's inputs: {', '.join(known)}.")
    tensors = {}
    for name, value in raw.items():
        if name not in known:
            raise UsageError(f"The graph has no input {name!r}.{suggest(name, known)} It takes: {', '.join(known)}.")
        spec = known[name]
        if spec["kind"] == "waveform":
            tensors[name] = _waveforms(name, value)
            continue
        tensor = tf.convert_to_tensor(value, tf.string) if spec["dtype"] == "string" else tf.cast(value, spec["dtype"])
        if not tensor.shape.is_compatible_with([None, *spec["shape"]]):
            raise UsageError(f"{name} has shape {tensor.shape}, not {(None, *spec['shape'])}. Give a list of examples.")
        tensors[name] = tensor
    counts = {name: tensor.shape[0] for name, tensor in tensors.items() if tensor.shape[0] is not None}
    if len(set(counts.values())) > 1:
        raise UsageError(f"The inputs hold different numbers of examples: {counts}. Give the same number of each.")
    return tensors


def _waveforms(name: str, value: Any) -> tf.RaggedTensor:
    problem = UsageError(
        f"{name} must be a list of clips, each one channel of floats from -1 to 1 at the dataset's sample rate. "
        "Divide 16-bit samples by 32768, and wrap a single clip in a list."
    )
    if isinstance(value, tf.Tensor | tf.RaggedTensor):
        if value.shape.rank != 2 or not value.dtype.is_floating:
            raise problem
        ragged = value if isinstance(value, tf.RaggedTensor) else tf.RaggedTensor.from_tensor(value)
        return tf.cast(ragged, tf.float32).with_row_splits_dtype(tf.int64)
    clips = [np.asarray(clip) for clip in value]
    if not clips or any(clip.ndim != 1 or clip.dtype.kind != "f" for clip in clips):
        raise problem
    return ragged_clips(clips)


def ragged_clips(clips: list[np.ndarray]) -> tf.RaggedTensor:
    splits = np.cumsum([0, *map(len, clips)], dtype=np.int64)
    values = np.concatenate([np.zeros(0, np.float32), *clips], dtype=np.float32)
    return tf.RaggedTensor.from_row_splits(values, splits, validate=False)

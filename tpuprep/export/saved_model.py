"""A SavedModel that takes raw waveforms or text: the preprocessing alone, or with a Keras model behind it."""

from typing import Any

import tensorflow as tf

from tpuprep.errors import UsageError
from tpuprep.export.models import TensorFlowModel, output_specs, save
from tpuprep.features.conventions import conventions
from tpuprep.features.keras_io import Names, listed, select
from tpuprep.features.ops import Features
from tpuprep.graph import user_outputs
from tpuprep.manifest import Manifest
from tpuprep.transforming import preprocess, serving_inputs


def export(graph: Any, manifest: Manifest, directory: str, model: Any, inputs: Names | None) -> None:
    """See `PreparedData.export`."""
    if tf.io.gfile.exists(directory) and not (tf.io.gfile.isdir(directory) and not tf.io.gfile.listdir(directory)):
        raise UsageError(f"{directory} already exists and is not an empty folder. Export to a new one.")
    names = inputs or conventions(manifest).model_inputs
    if model is not None and names is None:
        raise UsageError("An arrays dataset has no default inputs. Name the model's with inputs=.")
    raw = _raw_inputs(manifest, None if model is None or names is None else listed(names))
    module = tf.Module()
    module.graph, more = graph, {}
    if model is not None and names is not None:
        served = _specs(graph, manifest, raw, None)
        # The caller supplies the model's inputs that raw input cannot give, such as the ids decoded so far.
        specs = _specs(graph, manifest, list(manifest["graph"]["inputs"]), names)
        named = {names: specs} if isinstance(names, str) else specs
        more = {name: tf.TensorSpec.from_spec(spec, name) for name, spec in named.items() if name not in served}
        module.model = TensorFlowModel(model, specs)

    def signature(raw: list[str], padded: bool) -> Any:
        known = manifest["graph"]["inputs"]
        audio = [name for name in raw if known[name]["kind"] == "waveform"]
        specs = {name: tf.TensorSpec([None, *known[name]["shape"]], known[name]["dtype"], name) for name in raw}
        specs |= {f"{name}_length": tf.TensorSpec([None], tf.int32, f"{name}_length") for name in audio if padded}

        def serve(**given: tf.Tensor) -> Features:
            tensors = {name: _with_batch_axis(given.pop(name), name) for name in raw}
            for name in audio:
                tensors[name] = tf.RaggedTensor.from_tensor(tensors[name], given.pop(f"{name}_length", None))
            features = given | preprocess(graph, manifest, tensors, [])
            if model is None or names is None:
                return features
            return module.model.outputs(select(features, names, manifest))

        return tf.function(serve, autograph=False).get_concrete_function(**specs, **more)

    signatures = {"serving_default": signature(raw, padded=False)}
    if any(manifest["graph"]["inputs"][name]["kind"] == "waveform" for name in raw):
        signatures["padded"] = signature(raw, padded=True)
    if model is None and (manifest["settings"].get("keep") or user_outputs(manifest["graph"])):
        signatures["all_inputs"] = signature(list(manifest["graph"]["inputs"]), padded=True)
    save(module, directory, signatures)


def _with_batch_axis(given: tf.Tensor, name: str) -> tf.Tensor:
    """TensorFlow holds no call against a signature's shapes, so a wrong rank would fail deep inside the graph."""
    return tf.ensure_shape(given, given.shape, name=f"the_first_axis_of_{name}_must_be_the_batch")


def _raw_inputs(manifest: Manifest, wanted: list[str] | None) -> list[str]:
    """What an export takes, for a model that wants these features: what is served, and the kept columns it needs."""
    known, served = manifest["graph"]["inputs"], serving_inputs(manifest)
    if wanted is None:
        return served
    needed = {name for name, info in known.items() if set(info["outputs"]) & set(wanted)}
    needed.update(name for output in wanted for name in user_outputs(manifest["graph"]).get(output, ()))
    kept = [text.partition(":")[0].strip() for text in manifest["settings"].get("keep", ())]
    return [name for name in (*served, *kept) if name in needed or (name in served and known[name]["kind"] != "array")]


def _specs(graph: Any, manifest: Manifest, inputs: list[str], names: Names | None) -> Any:
    """Of the features that follow from these inputs: all of them, or `names` as a model takes them."""
    specs = {}
    for name in inputs:
        info = manifest["graph"]["inputs"][name]
        kind = tf.RaggedTensorSpec if info["kind"] == "waveform" else tf.TensorSpec
        specs[name] = kind([None, *info["shape"]], tf.as_dtype(info["dtype"]))

    def features(tensors: Features) -> Any:
        every = preprocess(graph, manifest, tensors, [])
        return every if names is None else select(every, names, manifest)

    return output_specs(features, specs)

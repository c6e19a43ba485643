"""The graph, its schemas and its vocabularies, as files of the build."""

import dataclasses
import functools
import json
import tempfile
import threading
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow_transform.tf_metadata import dataset_metadata, metadata_io, schema_utils

from beam_pipeline import storage
from beam_pipeline.build import Build
from beam_pipeline.describe import file_entry
from beam_pipeline.jobs.base import Job
from beam_pipeline.packing import PACKING_FEATURES
from tpuprep.graph import load_graph
from tpuprep.manifest import GRAPH, TRAIN
from tpuprep.vocabulary import format_tokens
from transforms.recipe import graph_inputs
from transforms.sequences import SHARED

Features = dict[str, dict[str, Any]]
_LOADING = threading.Lock()


def input_schema(inputs: Features) -> Any:
    specs = {
        name: tf.io.RaggedFeature(tf.float32, value_key=name, row_splits_dtype=tf.int64)
        if info["kind"] == "waveform"
        else tf.io.FixedLenFeature(info["shape"], tf.as_dtype(info["dtype"]))
        for name, info in inputs.items()
    }
    return schema_utils.schema_from_feature_spec(specs)


def stored_features(job: Job, outputs: Features) -> Features:
    """What a record holds. A dimension that is its bucket's length is None."""
    features: Features = {name: {"dtype": "string", "shape": []} for name in job.texts()}
    for name in (name for info in graph_inputs(job.parts()).values() for name in info["outputs"]):
        features[name] = dict(outputs[name]) | ({"bool": True} if job.is_bool(name) else {})
        if job.buckets and name in job.bucketed_features():
            features[name]["shape"] = [None, *outputs[name]["shape"][1:]]
    if getattr(job.settings, "pack", False):
        features |= dict.fromkeys(PACKING_FEATURES, outputs["source_ids"])
    return features


def is_packed(job: Job, split: str) -> bool:
    return split == TRAIN and getattr(job.settings, "pack", False)


def save(build: Build, graph_folder: str, outputs: Features) -> dict[str, Any]:
    """Copies a saved graph into the build with all that goes beside it, and describes them."""
    job, inputs = build.job, graph_inputs(build.job.parts())
    features = stored_features(job, outputs)
    files = {
        GRAPH + entry.path.removeprefix(graph_folder): storage.read(entry.path) for entry in storage.walk(graph_folder)
    }

    specs = {
        name: tf.io.VarLenFeature(tf.as_dtype(feature["dtype"]))
        if None in feature["shape"]
        else tf.io.FixedLenFeature(feature["shape"], tf.as_dtype(feature["dtype"]))
        for name, feature in features.items()
    }
    schemas = {"metadata": input_schema(inputs), "transformed_metadata": schema_utils.schema_from_feature_spec(specs)}
    for name, schema in schemas.items():
        with tempfile.TemporaryDirectory() as folder:
            metadata_io.write_metadata(dataset_metadata.DatasetMetadata(schema), folder)
            files |= {
                f"{name}/{storage.name_of(entry.path)}": storage.read(entry.path) for entry in storage.walk(folder)
            }

    def counted(name: str) -> bytes:
        return files.get(f"{GRAPH}/assets/{name}") or files[f"{GRAPH}/assets/{SHARED}"]

    vocabularies: dict[str, dict[str, Any]] = {}
    if "label" in inputs and inputs["label"]["kind"] == "label":
        files["vocab/label.txt"] = format_tokens(labels) if (labels := job.fixed_labels()) else counted("label")
        vocabularies["label"] = {"tokenizer": "label", **dict.fromkeys(("pad_id", "unk_id", "start_id", "end_id"))}
    for name, tokenizer in job.tokenizers.items():
        files[f"vocab/{name}.txt"] = tokenizer.vocabulary or counted(name)
        info = {key: value for key, value in dataclasses.asdict(tokenizer).items() if key not in ("kind", "vocabulary")}
        vocabularies[name] = {"tokenizer": tokenizer.kind, **info}
        if tokenizer.model:
            vocabularies[name]["model"] = f"vocab/{name}.model"
            files[f"vocab/{name}.model"] = tokenizer.model
    for name, info in vocabularies.items():
        vocabularies[name] = {"path": f"vocab/{name}.txt", "size": files[f"vocab/{name}.txt"].count(b"\n"), **info}

    # An attempt that finds the record leaves the files alone: shards may already have been made from them.
    if storage.stat(build.graph_record):
        return json.loads(storage.read(build.graph_record))
    for path, content in files.items():
        storage.write(f"{build.folder}/{path}", content)
    record = {
        "graph": {"inputs": inputs, "outputs": outputs, "needs_tensorflow_text": bool(job.tokenizers)},
        "features": features,
        "vocabularies": vocabularies,
        "files": [file_entry(build.folder, path) for path in sorted(files)],
    }
    storage.write(build.graph_record, json.dumps(record).encode())
    return record


def load(build: Build, record: Mapping[str, Any]) -> Any:
    """The build's graph, loaded once in each process."""
    with _LOADING:
        return _loaded(build.folder, json.dumps([record["graph"], record["files"]]))


@functools.lru_cache(maxsize=1)
def _loaded(folder: str, record: str) -> Any:
    return load_from(folder, json.loads(record)[0])


def load_from(folder: str, info: Mapping[str, Any]) -> Any:
    """A remote graph is fetched through `storage`, with its retries. Tables are filled as it loads."""
    if not storage.is_remote(folder):
        return load_graph(f"{folder}/{GRAPH}", info)
    with tempfile.TemporaryDirectory() as local:
        for entry in storage.walk(f"{folder}/{GRAPH}"):
            storage.copy(entry.path, local + entry.path.removeprefix(folder))
        return load_graph(f"{local}/{GRAPH}", info)

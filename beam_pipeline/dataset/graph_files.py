"""The graph, its schemas and its vocabularies, as files of the build."""

import json
import tempfile
from collections.abc import Mapping
from typing import Any

import tensorflow as tf
from tensorflow_transform.tf_metadata import dataset_metadata, metadata_io, schema_utils

from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.output import file_entry
from beam_pipeline.files import storage
from beam_pipeline.files.manifests import cached_graph
from beam_pipeline.jobs.fitted import Features
from beam_pipeline.jobs.user.graph import feature_spec
from tpuprep.manifest import GRAPH
from tpuprep.manifest_types import GraphInput
from tpuprep.vocabulary import parse_tokens


def input_schema(inputs: Mapping[str, GraphInput]) -> Any:
    return schema_utils.schema_from_feature_spec(feature_spec(inputs))


def save(build: Build, graph_folder: str, outputs: Features) -> dict[str, Any]:
    """Copies a saved graph into the build with all that goes beside it, and describes them."""
    fitted, inputs = build.fitted, build.fitted.inputs
    features = fitted.stored_features(outputs)
    files = {GRAPH + path.removeprefix(graph_folder): storage.read(path) for path in storage.names_below(graph_folder)}

    specs = {
        name: tf.io.VarLenFeature(tf.as_dtype(feature["dtype"]))
        if None in feature["shape"]
        else tf.io.FixedLenFeature(feature["shape"], tf.as_dtype(feature["dtype"]))
        for name, feature in features.items()
        if "from" not in feature
    }
    schemas = {"metadata": input_schema(inputs), "transformed_metadata": schema_utils.schema_from_feature_spec(specs)}
    for name, schema in schemas.items():
        with tempfile.TemporaryDirectory() as folder:
            metadata_io.write_metadata(dataset_metadata.DatasetMetadata(schema), folder)
            files |= {
                f"{name}/{storage.name_of(entry.path)}": storage.read(entry.path) for entry in storage.walk(folder)
            }

    vocabularies: dict[str, dict[str, Any]] = {}
    for name, vocabulary in fitted.vocabularies.items():
        tokens = files[f"vocab/{name}.txt"] = vocabulary.tokens or files[f"{GRAPH}/assets/{vocabulary.asset}"]
        vocabularies[name] = {"path": f"vocab/{name}.txt", "size": tokens.count(b"\n"), **vocabulary.info}
        if vocabulary.model:
            vocabularies[name]["model"], files[f"vocab/{name}.model"] = f"vocab/{name}.model", vocabulary.model
        if vocabulary.files:
            vocabularies[name]["files"] = f"vocab/{name}"
            files |= {f"vocab/{name}/{file}": content for file, content in vocabulary.files.items()}
    files |= {path: content for encoder in fitted.encoders for path, content in encoder.files().items()}
    if model := build.job.model:
        kept = model.kept_files(parse_tokens(files["vocab/target.txt"]))
        files |= {f"{model.info['path']}/{file}": content for file, content in kept.items()}
    needs_text = fitted.user.has_text_ops or any(info["tokenizer"] != "label" for info in vocabularies.values())
    graph = {"inputs": inputs, "outputs": outputs, "needs_tensorflow_text": needs_text}

    # An attempt that finds the record leaves the files alone: shards may already have been made from them.
    if storage.stat(build.graph_record):
        return json.loads(storage.read(build.graph_record))
    for path, content in files.items():
        storage.write(f"{build.folder}/{path}", content)
    record = {
        "graph": graph | ({"user": fitted.user.to_json()} if fitted.user.is_used else {}),
        "features": features,
        "vocabularies": vocabularies,
        "files": [file_entry(build.folder, path) for path in sorted(files)],
    }
    storage.write(build.graph_record, json.dumps(record).encode())
    return record


def load(build: Build, record: Mapping[str, Any]) -> Any:
    return cached_graph(build.folder, record["graph"], record["files"])

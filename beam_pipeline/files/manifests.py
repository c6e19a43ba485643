"""Reading a dataset's `dataset.json` and its graph, through `storage` and its retries."""

import functools
import json
import tempfile
import threading
from typing import Any

from beam_pipeline.files import storage
from tpuprep.graph import load_graph
from tpuprep.manifest import GRAPH, MANIFEST, STAGING, Manifest, no_dataset, parse_manifest
from tpuprep.manifest_types import Graph

_LOADING = threading.Lock()


def read_manifest(directory: str) -> Manifest | None:
    path = f"{directory}/{MANIFEST}"
    return parse_manifest(storage.read(path), directory) if storage.stat(path) else None


def require_manifest(directory: str) -> Manifest:
    if (manifest := read_manifest(directory)) is None:
        raise no_dataset(directory, storage.is_folder(f"{directory}/{STAGING}"))
    return manifest


def read_graph(directory: str, info: Graph) -> Any:
    """`info` is the `graph` entry of `dataset.json`. Tables are filled as the graph loads, so a local copy can go."""
    if not storage.is_remote(directory):
        return load_graph(f"{directory}/{GRAPH}", info)
    with tempfile.TemporaryDirectory() as local:
        for entry in storage.walk(f"{directory}/{GRAPH}"):
            storage.copy(entry.path, local + entry.path.removeprefix(directory))
        return load_graph(f"{local}/{GRAPH}", info)


def cached_graph(directory: str, info: Graph, version: Any) -> Any:
    """The same, loaded once in each process for each `version`, which is any JSON that changes with its files.

    It runs on TensorFlow's default executor. The single-threaded one deadlocks when two threads tokenise with BERT.
    """
    with _LOADING:
        return _cached_graph(directory, json.dumps([info, version]))


@functools.lru_cache(maxsize=2)  # The build's, and that of a reused dataset.
def _cached_graph(directory: str, key: str) -> Any:
    return read_graph(directory, json.loads(key)[0])

"""Analysing: tf.Transform computes vocabularies and statistics, and the graph is saved into the build."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_transform.beam as tft_beam
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.tfxio import tf_example_record

from beam_pipeline import graph_files, storage
from beam_pipeline.build import Build
from beam_pipeline.jobs.base import Job
from beam_pipeline.rows import Rows, equal, kept
from beam_pipeline.stages import spill
from beam_pipeline.stages.analyzers import TransformAnalyzers
from beam_pipeline.stages.spill import Piece
from beam_pipeline.stages.steps import start, step
from tpuprep.manifest import GRAPH, TRAIN
from transforms.recipe import graph_inputs, preprocess

_TEXTS_AT_ONCE = 20_000
_SAMPLES_AT_ONCE = 2_000_000


def analyse(blocks: beam.PCollection, build: Build, sent: Any, temporary: str) -> beam.PCollection:
    """One element: the description of the graph, once its files are in the build. `sent` is the build, for workers."""
    if storage.stat(build.graph_record):  # A resumed run.
        return start(blocks.pipeline, "Analysed") | step("ReadGraph", _recall, sent)
    if build.job.earlier:
        return start(blocks.pipeline, "Reuse") | step("CopyGraph", _copy, sent)

    parts = build.job.parts()
    schema = graph_files.input_schema(graph_inputs(parts))
    config = tf_example_record.TFExampleBeamRecord("inmem", ["tpuprep"], schema).TensorAdapterConfig()
    batches = blocks | step("AnalysisBatches", _batches, sent, config.arrow_schema)
    with tft_beam.Context(temp_dir=temporary, force_tf_compat_v1=False):
        function = functools.partial(preprocess, parts, TransformAnalyzers())
        graph, metadata = (batches, config) | "Analyse" >> tft_beam.AnalyzeDataset(function)
    return graph | step("SaveGraph", _save, beam.pvalue.AsSingleton(metadata.deferred_metadata), sent)


def analysis_batches(rows: Rows, job: Job) -> Iterator[dict[str, pa.Array]]:
    inputs = graph_inputs(job.parts())
    analysed = [name for part in job.parts() for name in part.analysed()]
    rows = kept(rows)
    if "label" not in analysed:  # Labels alone come from every split.
        rows = rows.filter(equal(rows, "split", TRAIN))
    samples = sum(inputs[name].get("samples", 0) for name in analysed)
    size = max(_SAMPLES_AT_ONCE // samples, 4) if samples else _TEXTS_AT_ONCE
    for first in range(0, len(rows), size):
        yield job.for_analysis(rows.slice(first, size))


def _batches(piece: Piece, build: Build, schema: pa.Schema) -> Iterator[pa.RecordBatch]:
    if not any(part.analysed() for part in build.job.parts()):
        return
    for columns in analysis_batches(spill.load([piece]), build.job):
        count = len(next(iter(columns.values())))
        arrays = [columns[field.name] if field.name in columns else pa.nulls(count, field.type) for field in schema]
        yield pa.RecordBatch.from_arrays(arrays, schema=schema)
        build.workspace.report("analysed", count)


def _save(folder: str, metadata: Any, build: Build) -> Iterator[Mapping[str, Any]]:
    specs = schema_utils.schema_as_feature_spec(metadata.schema).feature_spec
    outputs = {name: {"dtype": spec.dtype.name, "shape": list(spec.shape)} for name, spec in specs.items()}
    yield graph_files.save(build, folder, outputs)


def _copy(_: bytes, build: Build) -> Iterator[Mapping[str, Any]]:
    earlier = build.job.earlier
    assert earlier is not None
    yield graph_files.save(build, f"{earlier.directory}/{GRAPH}", earlier.manifest["graph"]["outputs"])


def _recall(_: bytes, build: Build) -> Iterator[Mapping[str, Any]]:
    yield json.loads(storage.read(build.graph_record))

"""Analysing: tf.Transform computes vocabularies and statistics, and the graph is saved into the build."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import apache_beam as beam
import pyarrow as pa
import tensorflow_transform.beam as tft_beam
from apache_beam.pvalue import AsSingleton
from tensorflow_transform.tf_metadata import schema_utils
from tfx_bsl.tfxio import tf_example_record

from beam_pipeline.dataset import graph_files
from beam_pipeline.dataset.build import Build
from beam_pipeline.files import storage
from beam_pipeline.jobs.fitted import Features
from beam_pipeline.rows import spill
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.stages.analyzers import TransformAnalyzers
from beam_pipeline.stages.base import Task
from tpuprep.manifest import GRAPH


class AnalyseGraph(beam.PTransform):
    """Takes spilled rows, and gives one element: the description of the graph, once its files are in the build.

    `sent` is the build as a side input. `temporary` is a folder for tf.Transform that every worker sees.
    """

    def __init__(self, build: Build, sent: AsSingleton, temporary: str) -> None:
        super().__init__()
        self._build, self._sent, self._temporary = build, sent, temporary

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        fitted, sent = self._build.fitted, self._sent
        if storage.stat(self._build.graph_record):  # A resumed run.
            return rows.pipeline | beam.Impulse() | "ReadGraph" >> beam.ParDo(_ReadGraph(), sent)
        if fitted.job.earlier:
            return rows.pipeline | beam.Impulse() | "CopyGraph" >> beam.ParDo(_CopyGraph(), sent)
        schema = graph_files.input_schema(fitted.inputs)
        config = tf_example_record.TFExampleBeamRecord("inmem", ["tpuprep"], schema).TensorAdapterConfig()
        batches = rows | "LoadBatches" >> beam.ParDo(_LoadBatches(config.arrow_schema), sent)
        with tft_beam.Context(temp_dir=self._temporary, force_tf_compat_v1=False):
            graph, metadata = (batches, config) | tft_beam.AnalyzeDataset(fitted.preprocessing_fn(TransformAnalyzers()))
        return graph | "SaveGraph" >> beam.ParDo(_SaveGraph(), AsSingleton(metadata.deferred_metadata), sent)


class _LoadBatches(Task):
    def __init__(self, schema: pa.Schema) -> None:
        self._schema = schema

    def run(self, spilled: SpilledRows, build: Build) -> Iterator[pa.RecordBatch]:
        if build.fitted.analysed:
            for columns in build.fitted.analysis_batches(spill.load([spilled])):
                count = len(next(iter(columns.values())))
                arrays = [
                    columns[field.name] if field.name in columns else pa.nulls(count, field.type)
                    for field in self._schema
                ]
                yield pa.RecordBatch.from_arrays(arrays, schema=self._schema)
                build.workspace.report("analysed", count)


class _SaveGraph(Task):
    def run(self, folder: str, metadata: Any, build: Build) -> Iterator[Mapping[str, Any]]:
        specs = schema_utils.schema_as_feature_spec(metadata.schema).feature_spec
        outputs: Features = {
            name: {"dtype": spec.dtype.name, "shape": list(spec.shape)} for name, spec in specs.items()
        }
        yield graph_files.save(build, folder, outputs)


class _CopyGraph(Task):
    def run(self, _: bytes, build: Build) -> Iterator[Mapping[str, Any]]:
        earlier = build.job.earlier
        assert earlier is not None
        yield graph_files.save(build, f"{earlier.directory}/{GRAPH}", earlier.manifest["graph"]["outputs"])


class _ReadGraph(Task):
    def run(self, _: bytes, build: Build) -> Iterator[Mapping[str, Any]]:
        yield json.loads(storage.read(build.graph_record))

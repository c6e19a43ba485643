"""The pipeline's stages as transforms. A dataset takes two pipelines, since the graph needs the first one's survey.

with beam.Pipeline(options=options) as pipeline:
    pipeline | ReadCorpus(settings) | beam.Filter(keep) | IndexExamples(settings)
with beam.Pipeline(options=options) as pipeline:
    pipeline | WriteDataset(settings)
"""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beam_pipeline import archives, plan, storage
from beam_pipeline.build import Build
from beam_pipeline.jobs.base import Job
from beam_pipeline.output import existing_dataset
from beam_pipeline.readers.base import Reader
from beam_pipeline.rows import Row, Tally, conformed
from beam_pipeline.settings import Settings
from beam_pipeline.splits import check_split_name
from beam_pipeline.stages.analyse import analyse
from beam_pipeline.stages.commit import commit, finish_commit
from beam_pipeline.stages.index import index
from beam_pipeline.stages.read import Read, read_corpus, table_of
from beam_pipeline.stages.spill import Piece
from beam_pipeline.stages.steps import shared, spread, start, step
from beam_pipeline.stages.write import write_shards
from beam_pipeline.survey import Survey
from beam_pipeline.workspace import Workspace
from tpuprep.errors import TpuprepError, UsageError, suggest
from tpuprep.manifest import TRAIN


def write_dataset(pipeline: Any, build: Build, temporary: str) -> beam.PCollection:
    """Analyses, writes and commits. `temporary` is a folder for tf.Transform that every worker sees."""
    blocks = spread(start(pipeline, "Begin") | step("Blocks", _blocks, build.workspace), "SpreadBlocks")
    sent = shared(pipeline, "Build", build)
    graph = analyse(blocks, build, sent, temporary)
    return commit(write_shards(blocks, graph, sent), graph, sent)


def _blocks(_: bytes, workspace: Workspace) -> Iterator[tuple[int, Piece]]:
    yield from enumerate(Survey.load(workspace).pieces)


class _Stage(beam.PTransform):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def _open(self) -> tuple[Job, list[Reader], Workspace]:
        job = plan.make_job(self._settings)
        if not job.settings.output:
            raise UsageError("The settings have no output. Give the dataset's folder.")
        plan.check_paths(job.settings)
        for path in filter(archives.archive_in, plan.input_paths(job.settings)):
            raise UsageError(f"{path} is an archive. Unpack it first, or use beam_pipeline.run.")
        return job, plan.open_readers(job, {}), Workspace(job.settings.output, "own")


class ReadCorpus(_Stage):
    """The examples of `settings.input` as dicts, before `holdout`.

    Each has `id`, `split`, `location` and the job's fields: `audio` and `label`; `source` and `target`;
    `audio` and `transcript`; or `source_audio` and `target_audio`. One that cannot be used has a `reason`.
    """

    def expand(self, pipeline: Any) -> beam.PCollection:
        return read_corpus(pipeline, *self._open()) | step("Dicts", _dicts)


def _dicts(read: Read) -> Iterator[Row]:
    for row in read.rows.to_pylist():
        yield {name: value for name, value in row.items() if value is not None}


class IndexExamples(_Stage):
    """Takes dicts like `ReadCorpus`'s, and leaves their index under `settings.output` for `WriteDataset`.

    A dict of your own needs `id`, which must be unique, and the job's fields. `split` defaults to train.
    """

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        job, readers, workspace = self._open()
        finish_commit(workspace.output)
        if existing_dataset(workspace.output) and not job.settings.overwrite:
            raise TpuprepError(
                f"{workspace.output} already holds a dataset. Set overwrite=True, or use another output."
            )
        storage.remove_tree(workspace.scratch)
        reads = examples | beam.BatchElements(1000, 10_000) | step("Tables", _tables, job.schema())
        return index(reads, job, [reader.source.tag for reader in readers], workspace)


def _tables(examples: Sequence[Row], schema: pa.Schema) -> Iterator[Read]:
    rows = []
    for example in examples:
        for name in example.keys() - set(schema.names):
            raise TpuprepError(f"An example has the unknown field {name!r}.{suggest(name, schema.names)}")
        paths = [name for name in schema.names if name.endswith("audio")]
        for name in ["id"] + ([] if example.get("reason") else paths):
            if not example.get(name):
                raise TpuprepError(f"An example has no {name}: {example}. Give every example one.")
        row = {"split": TRAIN, "location": example["id"], "input": 0, **example}
        check_split_name(row["split"], row["location"])
        rows.append(row | {name: storage.absolute(row[name]) for name in paths if name in row})
    yield Read(conformed(table_of(rows, schema), schema), Tally(), 1.0)


class WriteDataset(_Stage):
    """Analyses, writes and commits what `IndexExamples` left. Its one output is the dataset's folder."""

    def expand(self, pipeline: Any) -> beam.PCollection:
        job, _, workspace = self._open()
        build = Build.begin(job, workspace, Survey.load(workspace))
        return write_dataset(pipeline, build, f"{workspace.scratch}/transform")

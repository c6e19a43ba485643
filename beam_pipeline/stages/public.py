"""The stages that a pipeline of the user's own can hold. A dataset takes two, since the graph needs the first's survey.

with beam.Pipeline(options=options) as pipeline:
    pipeline | ReadCorpus(settings) | beam.Filter(keep) | IndexExamples(settings)
with beam.Pipeline(options=options) as pipeline:
    pipeline | WriteDataset(settings)

Until a pipeline of these runs, nothing is removed, and nothing is written but tf.Transform's temporary files.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsSingleton

from beam_pipeline.dataset import resume
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.moves import finish_commit, is_interrupted
from beam_pipeline.dataset.output import existing_dataset
from beam_pipeline.dataset.survey import Survey
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import archives, storage
from beam_pipeline.jobs import inputs
from beam_pipeline.jobs.plan import Plan, plan
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.readers.rows import ReadRows, RowReading
from beam_pipeline.rows.table import OTHER_COLUMN, Row
from beam_pipeline.settings import Settings
from beam_pipeline.settings.splits import check_split_name
from beam_pipeline.stages.base import Task, WorkspaceTask
from beam_pipeline.stages.index import IndexRows
from beam_pipeline.stages.read import ReadInputs
from beam_pipeline.stages.write import WriteBuild
from tpuprep.errors import TpuprepError, UsageError, suggest
from tpuprep.manifest import TRAIN

# These describe a file as it was when it was listed, and the user's steps may change the file or the path.
_OF_THE_FILE = tuple(prefix + name for prefix in ("", "source_", "target_") for name in ("bytes", "version"))
_LEAST_WEIGHT = 1000


class _Stage(beam.PTransform):
    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings

    def _open(self) -> tuple[Plan, Workspace]:
        resolved = resolve(self._settings)
        if not resolved.settings.output:
            raise UsageError("The settings have no output. Give the dataset's folder.")
        for path in filter(archives.archive_in, inputs.archive_paths(resolved.settings)):
            raise UsageError(f"{path} is an archive. Unpack it first, or use beam_pipeline.run.")
        workspace = Workspace(resolved.settings.output, "own")
        return plan(resolved, scratch=workspace.scratch, copied=workspace.copied), workspace


class ReadCorpus(_Stage):
    """The examples of `settings.input` as dicts, after `row_fn` and before `holdout`.

    Each has `id`, `split`, `location`, the columns of `keep`, and the job's fields: `audio` and `label`; `source` and
    `target`; `audio` and `transcript`; or `source_audio` and `target_audio`. One that cannot be used has a `reason`.
    """

    def expand(self, start: Any) -> beam.PCollection:
        (job, readers), workspace = self._open()
        return start | ReadInputs(job.reading, readers, workspace) | "ToDicts" >> beam.ParDo(_ToDicts())


class _ToDicts(Task):
    def run(self, read: ReadRows) -> Iterator[Row]:
        columns = [name for name in read.rows.schema.names if name not in _OF_THE_FILE]
        # A kept column goes by its own name, unless that is one of ours.
        names = [
            name if name.removeprefix(OTHER_COLUMN) in columns else name.removeprefix(OTHER_COLUMN) for name in columns
        ]
        for row in read.rows.select(columns).rename_columns(names).to_pylist():
            yield {name: value for name, value in row.items() if value is not None}


class IndexExamples(_Stage):
    """Takes dicts like `ReadCorpus`'s, and leaves their index under `settings.output` for `WriteDataset`.

    A dict of your own needs `id`, which must be unique, and the job's fields. `split` defaults to train.
    A clip is a path, or the bytes of an audio file.
    """

    def expand(self, examples: beam.PCollection) -> beam.PCollection:
        (job, _), workspace = self._open()
        if not (is_interrupted(workspace.output) or self._settings.keeps_dataset()):
            _refuse_to_replace(workspace.output, self._settings.overwrite)
        prepare = _Prepare(self._settings.overwrite, self._settings.keeps_dataset(), workspace)
        prepared = AsSingleton(examples.pipeline | beam.Impulse() | "Prepare" >> beam.ParDo(prepare))
        return (
            examples
            | beam.BatchElements(_LEAST_WEIGHT, 10 * _LEAST_WEIGHT, element_size_fn=_weight)
            | "ToTables" >> beam.ParDo(_ToTables(job.reading, job.file_columns), prepared)
            | IndexRows(job, [], workspace)
        )


def _weight(example: Row) -> int:
    """One for an example, and one more for each few kB of audio that it holds."""
    return 1 + sum(len(value) for value in example.values() if isinstance(value, bytes)) // 4000


def _shown(example: Row) -> Row:
    return {name: f"{len(value):,} bytes" if isinstance(value, bytes) else value for name, value in example.items()}


def _refuse_to_replace(output: str, overwrite: bool) -> None:
    if existing_dataset(output) and not overwrite:
        raise TpuprepError(f"{output} already holds a dataset. Set overwrite, append or update, or use another output.")


class _Prepare(WorkspaceTask):
    """Finishes a commit that was interrupted, and clears what an earlier index has left."""

    def __init__(self, overwrite: bool, keeps_dataset: bool, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._overwrite, self._keeps_dataset = overwrite, keeps_dataset

    def run(self, _: bytes) -> Iterator[bool]:
        output = self.workspace.output
        if finish_commit(output) and self._keeps_dataset:
            raise TpuprepError(f"An interrupted commit in {output} is now finished. Build and run the pipeline again.")
        _refuse_to_replace(output, self._overwrite or self._keeps_dataset)
        storage.remove_tree(self.workspace.scratch)
        yield True


class _ToTables(Task):
    def __init__(self, reading: RowReading, file_columns: Sequence[str]) -> None:
        self._reading, self._file_columns = reading, file_columns

    def run(self, examples: Sequence[Row], _: bool) -> Iterator[ReadRows]:
        known = {form for name in self._reading.schema.names for form in (name, name.removeprefix(OTHER_COLUMN))}
        rows = []
        for example in examples:
            for name in example.keys() - known:
                raise TpuprepError(f"An example has the unknown field {name!r}.{suggest(name, known)}")
            for name in ["id", *([] if example.get("reason") else self._file_columns)]:
                if not example.get(name):
                    raise TpuprepError(f"An example has no {name}: {_shown(example)}. Give every example one.")
            row: Row = {"split": TRAIN, "location": example["id"], "input": 0}
            row |= {name: value for name, value in example.items() if name not in _OF_THE_FILE}
            check_split_name(row["split"], row["location"])
            rows.append(
                row
                | {name: storage.absolute(row[name]) for name in self._file_columns if isinstance(row.get(name), str)}
            )
        for table, _done in self._reading.tables_of(rows):
            yield ReadRows(self._reading.finished(table), collections.Counter(), 1.0)


class WriteDataset(_Stage):
    """Analyses, writes and commits what `IndexExamples` left. Its one output is the dataset's folder."""

    def expand(self, start: Any) -> beam.PCollection:
        (job, _), workspace = self._open()
        survey = Survey.load(workspace)
        build = Build.begin(job, workspace, survey)
        return start | WriteBuild(resume.past_mended_rejects(build, survey), f"{workspace.scratch}/transform")

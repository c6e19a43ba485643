"""Scoring: from the tables of a catalog's rows to the same tables with their scores and findings."""

import collections
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsIter, AsSingleton, TaggedOutput

from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.models import calibration, scoring
from beam_pipeline.models.choice import ModelChoice
from beam_pipeline.models.scoring import Scoring
from beam_pipeline.models.tasks import ModelTask
from beam_pipeline.rows import spill
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.stages.base import COUNTS, Broadcast, Numbered, Spread, Sum, Task, WorkspaceTask
from beam_pipeline.stages.inference import RunModel

_TABLES = "tables"


class ScoreTables(beam.PTransform):
    """It leaves its outcome where `scored_tables` finds it."""

    def __init__(self, tables: Sequence[SpilledRows], model: ModelChoice, how: Scoring, workspace: Workspace) -> None:
        super().__init__()
        self._tables, self._model, self._how, self._workspace = list(tables), model, how, workspace

    def expand(self, start: Any) -> beam.PCollection:
        workspace, how = self._workspace, AsSingleton(start | "How" >> Broadcast(self._how, self._workspace.shared))
        tables = start | "Tables" >> Broadcast(self._tables, workspace.shared) | Numbered()
        pieces, numbered = tables | "Cut" >> beam.ParDo(_Cut(workspace), how).with_outputs(_TABLES, main="pieces")
        results = pieces | "Share" >> Spread() | beam.ParDo(_MakeTask(), how) | RunModel(self._model, workspace)
        join = beam.ParDo(_Join(workspace), how).with_outputs(COUNTS, main=_TABLES)
        scored, counts = (numbered, results) | beam.Flatten() | beam.GroupByKey() | "Join" >> join
        cuts = counts | beam.CombineGlobally(Sum(collections.Counter)) | beam.ParDo(_Calibrate(), how)
        judged = scored | "Judge" >> beam.ParDo(_Judge(workspace), AsSingleton(cuts))
        return cuts | "End" >> beam.ParDo(_End(workspace), AsIter(judged))


def scored_tables(workspace: Workspace) -> tuple[list[SpilledRows], dict[str, Any]]:
    """The tables, and the calibration of each language."""
    tables, languages = json.loads(storage.read(_outcome_path(workspace)))
    return [SpilledRows(*place) for place in tables], languages


def _outcome_path(workspace: Workspace) -> str:
    return f"{workspace.scratch}/scored.json"


class _Cut(WorkspaceTask):
    def run(self, numbered: tuple[int, SpilledRows], how: Scoring) -> Iterator[Any]:
        yield TaggedOutput(_TABLES, numbered)
        for task, piece in self.workspace.scatter(*how.in_tasks(spill.load([numbered[1]]))):
            yield f"{numbered[0]}/{task}", (numbered[0], piece)


class _MakeTask(Task):
    def run(self, piece: tuple[int, SpilledRows], how: Scoring) -> Iterator[ModelTask]:
        yield how.task_for(*piece)


class _Join(WorkspaceTask):
    def run(self, group: tuple[int, Iterable[SpilledRows | str]], how: Scoring) -> Iterator[Any]:
        parts = list(group[1])
        rows = spill.load(part for part in parts if not isinstance(part, str))
        rows = scoring.with_scores(rows, (part for part in parts if isinstance(part, str)), how)
        yield spill.save(rows, self.workspace.new_file("scored"))
        yield TaggedOutput(COUNTS, scoring.tally(rows))


class _Calibrate(Task):
    def run(self, tally: calibration.Tally, how: Scoring) -> Iterator[dict[str, Any]]:
        yield calibration.calibrate(tally, is_speech=bool(how.clips))


class _Judge(WorkspaceTask):
    def run(self, table: SpilledRows, languages: dict[str, Any]) -> Iterator[SpilledRows]:
        yield spill.save(scoring.with_verdicts(spill.load([table]), languages), self.workspace.new_file("judged"))


class _End(WorkspaceTask):
    def run(self, languages: dict[str, Any], tables: Iterable[SpilledRows]) -> Iterator[int]:
        storage.write(_outcome_path(self.workspace), json.dumps([[table[:3] for table in tables], languages]).encode())
        yield 0

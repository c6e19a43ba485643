"""One pass of indexing. It applies its steps, and then takes the tally or makes the shuffle that the next one needs."""

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.pvalue import AsDict, TaggedOutput

from beam_pipeline.dataset import retries
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.steps.base import (
    ComparingStep,
    Corpus,
    GroupedStep,
    Step,
    TallyingStep,
    applied,
    in_passes,
    is_seen,
    parted,
)
from beam_pipeline.readers.rows import ReadRows
from beam_pipeline.rows import spill
from beam_pipeline.rows.counts import Census
from beam_pipeline.rows.spill import SpilledRows
from beam_pipeline.rows.table import Rows, conformed, in_input_order, is_held
from beam_pipeline.stages.base import COUNTS, Sum, WorkspaceTask
from beam_pipeline.stages.regroup import Regroup, Route, in_groups

_TALLIES = "tallies"

Passes = Sequence[Sequence[Step]]
Group = tuple[str, Iterable[SpilledRows]]


def run_pass(
    start: beam.PCollection, number: int, passes: Passes, known: list[Any], workspace: Workspace
) -> tuple[beam.PCollection, beam.PCollection]:
    """Gives the rows for the next pass and, from the first pass, the counts for the census.

    `known` are the side inputs: the job, the census, and the tallies so far. It gains the one that is taken here.
    """
    name, following = f"Pass{number + 1}", _next_step(passes, number)
    apply = beam.ParDo(_Apply(number, workspace), *known).with_outputs(COUNTS, _TALLIES, main="rows")
    rows, counts, tallied = start | f"{name}({', '.join(type(step).__name__ for step in passes[number])})" >> apply
    if isinstance(following, GroupedStep):
        rows |= f"{name}Shuffle" >> Regroup(workspace)
    if isinstance(following, TallyingStep):
        totals = tallied | f"{name}Tally" >> beam.CombinePerKey(Sum())
        known.append(AsDict(totals | f"{name}Conclude" >> beam.ParDo(_Conclude(number, workspace), known[0])))
    return rows, counts


def _next_step(passes: Passes, number: int) -> Step | None:
    return next((step for steps in passes[number + 1 : number + 2] for step in steps), None)


class _InPass(WorkspaceTask):
    def __init__(self, number: int, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.number = number


class _Apply(_InPass):
    def run(
        self, given: ReadRows | SpilledRows | Group, job: Job, census: Census, *tallies: Mapping[str, Any]
    ) -> Iterator[Any]:
        passes, corpus, spilled = in_passes(job.steps), Corpus.of(census, tallies, job.keeps_held), None
        if isinstance(given, ReadRows):
            yield TaggedOutput(COUNTS, Census(subsets=given.subsets))
            if not len(rows := given.rows):
                return
        elif isinstance(given, SpilledRows):
            rows = spill.load([spilled := given])
        elif Route.of(given[0]).kind:  # A table that had no need to meet any other.
            rows = spill.load([spilled := next(iter(given[1]))])
        else:
            rows = in_input_order(spill.load(given[1]))

        before, count = rows, int((~is_held(rows)).sum())
        for step in passes[self.number]:
            resumed = functools.partial(retries.applied, step, job=job, workspace=self.workspace)
            rows = applied(step, rows, corpus, resumed if step.is_costly else None)
        if not spilled and any(isinstance(step, ComparingStep) for step in passes[self.number]):
            self.workspace.report("checked", count)
        for some in parted(rows):
            if job.changed and some is not before:  # Held rows have no arrays, and are given no room for them.
                some = conformed(some, pa.schema(job.catalog.held_columns) if is_held(some[:1]).any() else job.schema)
            yield from self._onward(some, spilled if some is before else None, job, corpus)

    def _onward(self, rows: Rows, spilled: SpilledRows | None, job: Job, corpus: Corpus) -> Iterator[Any]:
        if not self.number:
            yield TaggedOutput(COUNTS, job.census(rows))
        following = _next_step(in_passes(job.steps), self.number)
        if following and is_seen(rows, following, corpus):
            if isinstance(following, TallyingStep):
                yield from (TaggedOutput(_TALLIES, named) for named in following.tally(rows, corpus).items())
            if isinstance(following, GroupedStep) and (keys := following.keys(rows, corpus)) is not None:
                total = corpus.census.rows.total() + corpus.census.held.total() * following.sees_held(corpus)
                yield from in_groups(rows, keys, job, total, self.workspace)
                return
        spilled = spilled or spill.save(rows, self.workspace.new_file(f"pass-{self.number + 1}"))
        yield (Route(spilled.path, 0).key, spilled) if isinstance(following, GroupedStep) else spilled


class _Conclude(_InPass):
    def run(self, named: tuple[str, Any], job: Job) -> Iterator[tuple[str, Any]]:
        step = _next_step(in_passes(job.steps), self.number)
        assert isinstance(step, TallyingStep)
        yield named[0], step.conclude(*named, is_sample=False)

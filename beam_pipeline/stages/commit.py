"""Committing. On a disk, one worker does it. In a bucket each file takes a request, so all the workers share those."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import apache_beam as beam
from apache_beam.pvalue import AsDict, AsIter, AsSingleton

from beam_pipeline.dataset import commit, staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.findings import Listed
from beam_pipeline.dataset.moves import CommitPlan, move_files
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.dataset.written import Catalogued, CountsKey, Written
from beam_pipeline.files import storage
from beam_pipeline.files.ahead import batched
from beam_pipeline.rows.counts import ShardCounts
from beam_pipeline.stages.base import Spread, Task, WorkspaceTask

FILES_AT_ONCE = 500

Changes = dict[str, str | None]


class Commit(beam.PTransform):
    """Takes the description of the graph, and gives the dataset's folder. The others are side inputs."""

    def __init__(
        self, shards: AsIter, counts: AsDict, listed: AsSingleton, build: AsSingleton, workspace: Workspace
    ) -> None:
        super().__init__()
        self._written, self._build, self._workspace = (shards, counts, listed), build, workspace

    def expand(self, graph: beam.PCollection) -> beam.PCollection:
        workspace = self._workspace
        ready = graph | "Plan" >> beam.ParDo(_Plan(), *self._written, self._build)
        if storage.is_remote(workspace.output):
            ready = ready | "Move" >> _Shared(_Begin(workspace)) | "Clear" >> _Shared(_Publish(workspace))
        return ready | "End" >> beam.ParDo(_End(), self._build)


class _Shared(beam.PTransform):
    """Takes one element, shares out the changes that a step then lists, and gives one element once all are made."""

    def __init__(self, listing: "_Listing") -> None:
        super().__init__()
        self._listing = listing

    def expand(self, ready: beam.PCollection) -> beam.PCollection:
        changed = ready | beam.ParDo(self._listing) | Spread() | beam.ParDo(_Change(self._listing.workspace))
        return changed | beam.combiners.Count.Globally()


class _Plan(Task):
    def run(
        self,
        graph: Mapping[str, Any],
        shards: Iterable[Catalogued],
        counts: Mapping[CountsKey, ShardCounts],
        listed: Listed,
        build: Build,
    ) -> Iterator[int]:
        in_order = sorted(shards, key=lambda shard: shard.receipt.place)
        commit.plan_commit(graph, Written(in_order, counts, listed), build)
        yield 0


class _Listing(WorkspaceTask):
    def changes(self, output: str) -> Iterable[tuple[str, str | None]]:
        raise NotImplementedError

    def run(self, _: int) -> Iterator[tuple[int, Changes]]:
        yield from enumerate(map(dict, batched(self.changes(self.workspace.output), FILES_AT_ONCE)))


class _Begin(_Listing):
    def changes(self, output: str) -> Iterable[tuple[str, str | None]]:
        if (plan := CommitPlan.load(output)) is None:
            return ()
        plan.begin()
        return plan.changes.items()


class _Publish(_Listing):
    def changes(self, output: str) -> Iterable[tuple[str, None]]:
        if plan := CommitPlan.load(output):
            plan.publish()
            plan.close()
        return ((path.removeprefix(f"{output}/"), None) for path in staging.all_files(output))


class _Change(WorkspaceTask):
    def run(self, changes: Changes) -> Iterator[int]:
        move_files(self.workspace.output, changes)
        yield len(changes)


class _End(Task):
    def run(self, _: int, build: Build) -> Iterator[str]:
        commit.end_commit(build)
        yield build.workspace.output

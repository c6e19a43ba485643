"""`remove`, `subset` and `export --format parquet`: the pipelines of a run, over a dataset's catalog."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from beam_pipeline import driver
from beam_pipeline.dataset import changes, exported, staging
from beam_pipeline.dataset.build import Build
from beam_pipeline.dataset.output import existing_dataset
from beam_pipeline.dataset.workspace import Workspace
from beam_pipeline.files import storage
from beam_pipeline.files.manifests import require_manifest
from beam_pipeline.jobs.base import LeakCheck
from beam_pipeline.jobs.batches import batches_of
from beam_pipeline.jobs.job import Job
from beam_pipeline.jobs.of_dataset import job_of, reading_settings_of, settings_of, with_first_steps
from beam_pipeline.jobs.resolved import resolve
from beam_pipeline.jobs.reuse import Change
from beam_pipeline.jobs.steps.base import Step
from beam_pipeline.jobs.steps.digests import DigestFiles, TakePaths
from beam_pipeline.jobs.steps.removal import ChooseRows, DrawExamples, traces_of_removed
from beam_pipeline.readers.base import Reader
from beam_pipeline.rows.scores import WRONG_TRANSCRIPT, WRONG_TRANSLATION
from beam_pipeline.rows.selection import Selection
from beam_pipeline.runners.base import Runner, Watcher
from beam_pipeline.runners.choice import choose_runner
from beam_pipeline.stages.export import ExportParquet
from tpuprep.errors import TpuprepError, UsageError, counted, suggest
from tpuprep.manifest import TRAIN, Manifest, require_catalog, stored_waveforms

_STILL_DERIVED = (
    "The vocabulary and any corpus statistics in the graph still derive from the removed examples too. "
    "If they must not, correct the corpus and make the dataset again with --overwrite."
)


class Launch(NamedTuple):
    """How the pipelines are run. `fork` is as for `driver.watched_run`."""

    beam_args: Sequence[str]
    local_workers: int | None
    watcher: Watcher
    fork: bool


def remove(directory: str, selection: Selection, only_plans: bool, launch: Launch) -> Manifest | None:
    """Gives the manifest of the dataset, if that has changed."""
    say = launch.watcher.say
    with opened(directory, directory, "remove", launch) as (job, workspace, runner, interrupted):
        _check(selection, job)
        if interrupted:
            say("The interrupted commit is finished. If that was another command's, run this one again.")
            return require_manifest(directory)
        traces = traces_of_removed(job.catalog, bool(job.settings.get("both_directions")))
        job = with_first_steps(job, [ChooseRows(job.catalog, selection, keeps_selected=False), *traces])
        survey = driver.index(job, [], workspace, runner)
        if not changes.touches_catalog(survey.changes):
            staging.clear_all(directory)
            if selection.findings:
                say("No example has such a finding. Nothing has changed.")
                return None
            raise TpuprepError(
                f"Nothing in {directory} is selected, so nothing is removed. Try the --where with `tpuprep inspect`."
            )
        for line in ("This would remove:" if only_plans else "Removing:", *changes.plan_of_removal(survey.changes)):
            say(line)
        build = Build.begin(job, workspace, survey)
        if only_plans:
            staging.clear_all(directory)
            say("Nothing was written.")
            return None
        manifest = driver.write(build, survey, runner, launch.watcher)
        say(_STILL_DERIVED)
        return manifest


def subset(
    directory: str,
    output: str,
    where: str | None,
    hours: float | None,
    examples: int | None,
    seed: int | None,
    overwrite: bool,
    launch: Launch,
) -> Manifest | None:
    _check_apart(directory, output)
    with opened(directory, output, "subset", launch) as (job, workspace, runner, interrupted):
        if existing_dataset(output) and not overwrite:
            done = "An interrupted commit is finished, so " * interrupted
            raise TpuprepError(f"{done}{output} already holds a dataset. Pass --overwrite, or use another --output.")
        _check(selection := Selection(where), job)
        if hours and not job.clips:
            raise UsageError(f"{directory} has no audio, so it has no hours. Use --examples.")
        steps: list[Step] = [ChooseRows(job.catalog, selection, keeps_selected=True)]
        if budget := hours * 3600 if hours else examples:
            steps.append(DrawExamples(budget, job.clips[0] if hours else None, job.seed if seed is None else seed))
        job = with_first_steps(job, steps)
        survey = driver.index(job, [], workspace, runner)
        if budget and not survey.changes.gone[TRAIN]:
            launch.watcher.say(f"Warning: {TRAIN} has no more than was asked for, so the subset has all of it.")
        return driver.write(Build.begin(job, workspace, survey), survey, runner, launch.watcher)


def export(directory: str, output: str, launch: Launch) -> None:
    _check_apart(directory, output)
    with opened(directory, output, "export", launch) as (job, workspace, runner, _):
        exported.prepare(output)
        runner.callback(staging.clear_all, output)
        readers, steps = ways_to_audio(job, workspace, runner)
        job = dataclasses.replace(job, steps=tuple(steps), leak_check=LeakCheck(), inspection=None)
        survey = driver.index(job, readers, workspace, runner)
        total = survey.held_counts.examples.total()
        runner.run("export", ExportParquet(job, survey, workspace), workspace, total)
        exported.publish(job, survey, workspace)
        launch.watcher.say(f"{output} has {counted(total, 'example')}. Open it with datasets.load_dataset({output!r}).")


def ways_to_audio(
    job: Job, workspace: Workspace, runner: Runner, moved_to: str | None = None
) -> tuple[list[Reader], list[Step]]:
    """Clips that lie in no file can be had only by reading the corpus again, in which they are known by their bytes."""
    assert job.earlier is not None
    directory, manifest, readers, steps = job.earlier.directory, job.earlier.manifest, list[Reader](), list[Step]()
    if manifest["catalog"]["clips_without_files"] and not stored_waveforms(manifest):
        for batch in batches_of(manifest).values():
            resolved = resolve(reading_settings_of(directory, manifest, batch, moved_to))
            readers += driver.open_corpus(resolved, workspace, runner).readers
        for clip in job.clips:
            steps += [DigestFiles(job.catalog.identity, clip, updates=True), TakePaths(job.catalog.identity, clip)]
    return readers, steps


@contextlib.contextmanager
def opened(
    directory: str, output: str, change: Change, launch: Launch
) -> Iterator[tuple[Job, Workspace, Runner, bool]]:
    """The last that it gives is whether an interrupted commit had to be finished in `output`."""
    require_catalog(manifest := require_manifest(directory), directory)
    of_run = settings_of(output, manifest, local_workers=launch.local_workers, reuse_transform=directory)
    with (
        choose_runner(of_run, launch.beam_args, launch.watcher, launch.fork, change == "score") as runner,
        driver.working_in(output, runner) as (workspace, interrupted),
    ):
        runner.clean_up(workspace)
        settings = settings_of(directory, require_manifest(directory))  # As it is under the lock.
        yield job_of(settings, change, workspace.scratch, workspace.copied), workspace, runner, interrupted


def _check(selection: Selection, job: Job) -> None:
    """Finds what is wrong with it before any pipeline runs."""
    selection.of(job.catalog.table_of(pa.schema(job.catalog.held_columns).empty_table()))
    kinds = [name for name, kind in job.inspection.kinds.items() if not kind.of_corpus] if job.inspection else []
    if {WRONG_TRANSCRIPT, WRONG_TRANSLATION} & {*selection.findings} & {*kinds} and "scores" not in (job.changed or {}):
        raise UsageError(
            "That finding comes from a model, and none has judged this dataset. Run `tpuprep score` first."
        )
    for name in (name for name in selection.findings if name not in kinds):
        raise UsageError(
            f"--findings has {name!r}, which no example of {job.name} can have.{suggest(name, kinds)} "
            + (f"Give any of: {', '.join(kinds)}." if kinds else "Use --where or --ids.")
        )


def _check_apart(directory: str, output: str) -> None:
    ours, theirs = (f"{path if storage.is_remote(path) else os.path.realpath(path)}/" for path in (directory, output))
    if ours.startswith(theirs) or theirs.startswith(ours):
        raise UsageError(f"--output {output} overlaps the dataset {directory}, which stays as it is. Write elsewhere.")
